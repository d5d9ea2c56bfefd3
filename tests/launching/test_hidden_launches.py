"""A call whose launches were hidden says what hid them."""

import pytest
import torch
import triton
import triton.language as tl
from helpers import cuda

import vecadd
from vecadd.launching.capture import captured
from vecadd.launching.routing import Route

X = (torch.ones(4),)


def fill(x):
    tl.store(x + tl.arange(0, 4), 2.0)


@pytest.fixture
def interpreted(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        return triton.jit(fill)[(1,)]


def launch(x):
    cuda("if (i < n) c[i] = a[i];", "float")[1, 4](x, x, x, 4)


def hidden_in(run, home="cpu"):
    with captured(route := Route(lambda _: None, home=home)):
        run(torch.ones(4, device="cuda"))
    return route.hidden


@pytest.mark.parametrize("tool", [vecadd.trace, vecadd.predict])
def test_the_interpreter_is_named(tool, interpreted, recorded):
    with pytest.raises(ValueError, match=r"no Triton kernel.*fill.*TRITON_INTERPRET"):
        tool(lambda x: interpreted(x), inputs=X)
    with pytest.raises(ValueError, match=r"some kernels.*TRITON_INTERPRET"):
        tool(lambda x: (launch(x), interpreted(x)), inputs=X)


def test_the_interpreter_is_not_given_tensors_without_memory(interpreted):
    assert hidden_in(interpreted, "meta").interpreted == {"fill"}


@pytest.mark.parametrize("tool", [vecadd.trace, vecadd.predict])
def test_a_compiled_function_is_named(tool, recorded):
    with pytest.raises(ValueError, match=r"no Triton kernel.*torch.compile"):
        tool(torch.compile(lambda x: x + 1), inputs=X)


def test_only_what_ran_is_blamed(interpreted, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert not hidden_in(torch.relu).explanation()
    assert not hidden_in(torch.compiler.disable(lambda x: x + 1)).explanation()
    assert not hidden_in(torch.compile(launch)).explanation(launched=True)

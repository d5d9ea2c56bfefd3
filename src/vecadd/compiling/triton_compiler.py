"""Compiles a Triton function with no GPU, as a real launch would specialise it."""

import inspect
import os
import re
import shutil
import sysconfig
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch

from vecadd.compiling.binary import Binary, names
from vecadd.compiling.errors import CompileError, ToolchainError, require_linux

_POINTERS = {
    torch.float16: "*fp16",
    torch.bfloat16: "*bf16",
    torch.float32: "*fp32",
    torch.float64: "*fp64",
}


def validate(function: Any, inputs: int) -> None:
    """Raise unless `function` is a Triton kernel of `(*inputs, out, n, BLOCK)`."""
    require_linux()
    import triton

    if not isinstance(function, triton.JITFunction):
        raise TypeError(
            f"jit_function is a {type(function).__name__}, but must be a function "
            "whose only decorator is @triton.jit"
        )
    params, k = function.params, inputs + 2
    constant = [p.is_constexpr for p in params[: k + 1]] == [False] * k + [True]
    if not constant or not all(
        p.is_constexpr and p.has_default for p in params[k + 1 :]
    ):
        given = (p.name + ": tl.constexpr" * p.is_constexpr for p in params)
        raise CompileError(
            f"{function.__name__} takes ({', '.join(given)}), but its parameters must "
            f"be, under any names,\n  def kernel({', '.join(names(inputs + 1))}, n, "
            "BLOCK: tl.constexpr)\n"
            "and any more must be constexpr, with defaults."
        )


def require_launcher() -> None:
    """Raise unless Triton can build the C module that launches a kernel on a GPU."""
    named = os.environ.get("CC")
    if not any(map(shutil.which, [named] if named else ["gcc", "clang"])):
        raise ToolchainError(
            "Triton builds its launcher with a C compiler, and "
            + (f"CC names {named}, which is not found" if named else "there is none")
            + ". Install gcc, or name a compiler in CC."
        )
    # Debian's own scheme names a folder that does not have the headers.
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        raise ToolchainError(
            "Triton builds its launcher with Python's headers, and Python.h is "
            "missing. Install them: on Debian and Ubuntu, python3-dev."
        )


def build(
    function: Any,
    dtype: torch.dtype,
    n: int,
    addresses: Sequence[int],
    block: int,
    num_warps: int,
    arch: int,
) -> Binary:
    """The variant that Triton would run for these arguments.

    It specialises on which arguments are multiples of 16, on whether `n` needs 64
    bits, and on an `n` of 1, which becomes a constant.
    """
    multiples = tuple(
        value % 16 == 0
        and not (p.do_not_specialize or p.do_not_specialize_on_alignment)
        for p, value in zip(function.params, (*addresses, n), strict=False)
    )
    size, *constants = function.params[len(addresses) :]
    length = size.annotation_type or ("i32" if n < 2**31 else "i64")
    if n == 1 and not size.do_not_specialize:
        length = "constexpr"
    types = (
        *[_POINTERS[dtype]] * len(addresses),
        length,
        *["constexpr"] * len(constants),
    )
    return _build(function, types, multiples, block, num_warps, arch)


@cache
def _build(
    function: Any,
    types: tuple[str, ...],
    multiples: tuple[bool, ...],
    block: int,
    num_warps: int,
    arch: int,
) -> Binary:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, CompilationError

    signature = dict(zip(function.arg_names, types, strict=True))
    size, tile, *rest = function.params[len(multiples) - 1 :]
    constants = {tile.name: block} | {p.name: p.default for p in rest}
    constants |= {size.name: 1} if signature[size.name] == "constexpr" else {}
    hints = {(i,): [["tt.divisibility", 16]] for i, m in enumerate(multiples) if m}
    source = ASTSource(function, signature, constants, hints)
    try:
        compiled = triton.compile(
            source, GPUTarget("cuda", arch, 32), {"num_warps": num_warps}
        )
    except CompilationError as error:
        raise CompileError(_explain(function, error)) from None
    text = "".join(inspect.findsource(function.fn)[0])  # PTX counts the file's lines
    ptx, cubin = compiled.asm["ptx"], compiled.asm["cubin"]
    name, shared = compiled.metadata.name, compiled.metadata.shared
    return Binary(text, name, ptx, cubin, 2**63 - 1, shared)


def _explain(function: Any, error: Any) -> str:
    """Triton's message, with its line counted from the top of the file."""
    lines, first = inspect.getsourcelines(function.fn)
    first += next(k for k, line in enumerate(lines) if line.lstrip().startswith("def "))
    line = first + getattr(error.node, "lineno", 1) - 1
    message = re.sub(r"^at \d+:\d+:\n?", "", str(error))
    cause = f"\n{error.__cause__}" if error.__cause__ else ""
    return f"{function.__name__} does not compile, at line {line}:\n{message}{cause}"

"""Chapter 18's kernels, beside eager PyTorch and torch.compile."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import silu

from vecadd.compiling import python_source
from vecadd.compiling.source_file import read_source
from vecadd.compiling.triton_compiler import require_launcher
from vecadd.display import Row
from vecadd.experiments.experiment import Experiment
from vecadd.kernels.transformer import eager, silu_and_mul
from vecadd.kernels.transformer.float8 import to_float8
from vecadd.timing.calls import Runs, race_calls
from vecadd.timing.compiler_peers import (
    COMPILERS,
    STOCK,
    compiled_anew,
    tuned,
)
from vecadd.timing.device import current_card
from vecadd.timing.memory import fit, random_operands

HIDDEN, INNER, EPS = 4096, 14336, 1e-6


def _outline(module: str) -> str:
    path = Path(eager.__file__).with_name(f"{module}.py")
    tree = python_source.parse(read_source(path))
    return json.dumps(python_source.outline(tree))


# Only Linux has Triton, so these modules are imported late. An
# experiment names their code, so a change makes its record stale.
NORM = _outline("norm"), _outline("norm_backward")
TRITON = *NORM, _outline("norm_operator"), _outline("adamw")

_State = tuple[Any, Any, Any, Any, Any, Any]


def tokens() -> int:
    """16,384, or fewer where a check in float64 would not fit."""
    return fit(4 * 16384 * HIDDEN, torch.float64) // (4 * HIDDEN)


def normal(
    count: int, *shape: int, dtype: torch.dtype = torch.float16
) -> list[Tensor]:
    n = torch.Size(shape).numel()
    return [x.view(shape) for x in random_operands(n, dtype, count)]


def versions(
    reference: Any, ours: Callable[..., Any]
) -> dict[str, Any]:
    return {
        "eager": reference,
        STOCK: compiled_anew(reference),
        "torch.compile": compiled_anew(reference),
        "ours": ours,
    }


def case(
    name: str,
    runs: Runs,
    arguments: tuple[Any, ...],
    shape: tuple[int, int],
    bytes_each: int,
) -> list[Row]:
    """Each is credited with the bytes that the work needs."""
    rows, cols = shape
    moved = rows * cols * bytes_each
    work = {"case": name, "rows": rows, "cols": cols, "bytes": moved}
    for name in (name for name in runs if name in COMPILERS):
        tuned(name, runs[name], arguments)
    timed = race_calls(runs, arguments, runs["eager"], moved)
    return [work | row for row in timed]


def gate_rows(rows: int) -> list[Row]:
    runs = versions(eager.silu_and_mul, silu_and_mul)
    (x,) = normal(1, rows, 2 * INNER)
    return case("gate", runs, (x,), (rows, INNER), 6)


def norm_rows(rows: int) -> list[Row]:
    from vecadd.kernels.transformer.norm import forward
    from vecadd.kernels.transformer.norm_operator import add_norm

    x, residual, dy, dh = normal(4, rows, HIDDEN)
    (w,), shape = normal(1, HIDDEN), (rows, HIDDEN)
    runs = versions(eager.add_norm, forward)
    found = case("norm", runs, (x, residual, w, EPS), shape, 8)
    runs = {
        name: partial(eager.both_passes, function)
        for name, function in versions(
            eager.add_norm, add_norm
        ).items()
    }
    arguments = x, residual, w, dy, dh
    return found + case("norm + backward", runs, arguments, shape, 16)


def fused_adamw(
    w: Tensor, g: Tensor, m: Tensor, v: Tensor, step: int
) -> None:
    """What torch.optim.AdamW(fused=True) calls in its step."""
    from torch.optim.adamw import adamw

    done = torch.full((), step - 1.0, device=w.device)
    state: _State = [w], [g], [m], [v], [], [done]
    options: dict[str, Any] = {"lr": 1e-3, "weight_decay": 1e-2}
    options |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
    adamw(
        *state, fused=True, amsgrad=False, maximize=False, **options
    )


def adamw_rows(rows: int) -> list[Row]:
    from vecadd.kernels.transformer.adamw import adamw

    w, g, m, v = normal(4, rows, INNER, dtype=torch.float32)
    runs = versions(eager.adamw, adamw) | {"fused=True": fused_adamw}
    arguments = w, g, m, v * v + 0.1, 10
    return case("AdamW", runs, arguments, (rows, INNER), 28)


def float8_rows(rows: int) -> list[Row]:
    runs = versions(eager.to_float8, to_float8)
    if current_card().arch < 89:  # Triton has no E4M3 there
        del runs["torch.compile"], runs[STOCK]
    (x,) = normal(1, rows, HIDDEN)
    scale = torch.full((1,), 128.0, device=x.device)
    return case("float8 cast", runs, (x, scale), (rows, HIDDEN), 3)


@Experiment
def transformer_kernels() -> list[Row]:
    """Check each kernel of chapter 18, and time it in a CUDA graph
    beside eager PyTorch and torch.compile. The norm and the cast have
    16,384 rows of 4,096, and the gate and AdamW 4,096 of 14,336.
    """
    require_launcher()
    assert TRITON
    rows = tokens()
    return [
        *gate_rows(rows // 4),
        *norm_rows(rows),
        *adamw_rows(rows // 4),
        *float8_rows(rows),
    ]


@Experiment
def gate_layouts() -> list[Row]:
    """Time eager PyTorch's two kernels on the halves of each row, and
    on two contiguous arrays of the same size.
    """

    def apart(x: Tensor) -> Tensor:
        gate, up = x.view(2, -1, INNER)
        return silu(gate) * up

    (x,) = normal(1, tokens() // 4, 2 * INNER)
    runs = {"halves of rows": eager.silu_and_mul, "two arrays": apart}
    # These are the ten bytes an element that the two really move.
    return race_calls(runs, (x,), None, 10 * x.numel() // 2)


@Experiment
def weight_gradient() -> list[Row]:
    """Time the norm's backward pass, with the sum of its parts, on
    more and more programs.
    """
    require_launcher()
    assert NORM
    from vecadd.kernels.transformer.norm_backward import backward

    dy, dh, h = normal(3, tokens(), HIDDEN)
    arguments = dy, dh, h, *normal(1, HIDDEN), EPS
    counts = [2**k for k in range(5, 15) if 2**k <= len(h)]
    runs = {f"{k}": partial(backward, programs=k) for k in counts}
    rows = race_calls(runs, arguments, None, 8 * h.numel())
    return [
        {"programs": k, "rows": len(h), "cols": HIDDEN} | row
        for k, row in zip(counts, rows, strict=True)
    ]

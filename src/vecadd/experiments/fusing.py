"""One kernel in the place of four."""

from collections.abc import Callable

import torch
from torch import Tensor

from vecadd.compiling.triton_compiler import require_launcher
from vecadd.display import Row
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.kernels import (
    LAYER,
    fused,
    layer,
    triton_fused,
)
from vecadd.timing.memory import largest, random_operands
from vecadd.timing.race import race


def fusions() -> dict[str, Callable[..., Tensor]]:
    """The three ways to run the layer as one kernel."""
    require_launcher()
    compiled = torch.compile(layer, dynamic=False)
    return {
        "fused": fused,
        "triton_fused": triton_fused,
        "torch.compile": lambda *x, out=None: compiled(*x),
    }


@Experiment
def fusion() -> list[Row]:
    """Time the layer in eager PyTorch, and fused in three ways."""
    return race(fusions(), largest() // 4, operation=LAYER)


@Experiment
def fused_rounding() -> list[Row]:
    """Compare each result with that of float64, rounded once."""
    inputs = random_operands(largest() // 4, count=3)
    exact = layer(*(x.double() for x in inputs))
    eager, rows = layer(*inputs), []
    for name, function in ({"eager": layer} | fusions()).items():
        result = function(*inputs)
        best = (result == exact.half()).float().mean()
        same = (result == eager).float().mean()
        error = (result - exact).abs()
        rows.append(
            {"kernel": name, "n": len(result)}
            | {"share_best_possible": float(best)}
            | {"share_same_as_eager": float(same)}
            | {"worst_error": float(error.max())}
        )
    return rows

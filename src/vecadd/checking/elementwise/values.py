"""Inputs that expose wrong arithmetic, and the usual cause of each wrong result."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import torch

from vecadd.kinds.operation import Operation, is_exact
from vecadd.simulator.numbers import DTYPES, Array

NUMPY = {
    torch.float16: DTYPES["f16"],
    torch.bfloat16: DTYPES["bf16"],
    torch.float32: DTYPES["f32"],
    torch.float64: DTYPES["f64"],
}
# A prime, so that an index that is off by a power of two meets other values.
_PERIOD = 8191


@cache
def ordinary(dtype: np.dtype[Any], inputs: int = 2) -> tuple[Array, ...]:
    """Normal random numbers, to be repeated along each input."""
    return tuple(np.random.default_rng(0).normal(size=(inputs, _PERIOD)).astype(dtype))


@cache
def awkward(dtype: np.dtype[Any], inputs: int = 2) -> tuple[Array, ...]:
    """Each pair of zeros, subnormals, ties, extremes and NaN; then any bits at all.

    Inputs after the second get the same values, in a shuffled order.
    """
    info = ml_dtypes.finfo(dtype)
    eps, tiny, least = map(float, (info.eps, info.tiny, info.smallest_subnormal))
    edges = [0, 1, 1 + eps, eps / 2, 1.5 * eps, least, 3 * least, tiny - least, tiny]
    edges += [float(info.max), np.inf, np.nan]
    values = np.array([x for edge in edges for x in (edge, -edge)], float)
    values[1] = -0.0
    values = values.astype(dtype)
    generator = np.random.default_rng(1)
    count = (_PERIOD - len(values) ** 2) * dtype.itemsize
    noise = generator.integers(256, size=(inputs, count), dtype=np.uint8)
    firsts = [values.repeat(len(values)), np.tile(values, len(values))]
    firsts += [generator.permutation(firsts[0]) for _ in range(inputs - 2)]
    return tuple(
        np.concatenate([first, rest.view(dtype)])
        for first, rest in zip(firsts, noise, strict=False)
    )


def tensor(x: Array) -> torch.Tensor:
    """A copy."""
    dtype = next(key for key, value in NUMPY.items() if value == x.dtype)
    return torch.from_numpy(x.copy().view(np.uint8)).view(dtype)


def array(x: torch.Tensor) -> Array:
    """The other way."""
    return x.reshape(-1).clone().view(torch.uint8).numpy().view(NUMPY[x.dtype])


def why_not(operation: Operation, inputs: Sequence[Any], right: Any, got: Any) -> str:
    """The usual cause of getting `got` for any operation but an add."""
    numbers = [float(v) for v in (*inputs, right)]
    if np.isnan(numbers[:-1]).any() and not np.isnan(float(got)):
        return (
            "A NaN is lost. PyTorch keeps one, but fmaxf and tl.maximum drop it, and "
            "any comparison with it is false."
        )
    if any(0 < abs(x) < float(ml_dtypes.finfo(got.dtype).tiny) for x in numbers):
        return "A subnormal number is involved, and fast functions take those for zero."
    if not np.isfinite([*numbers, float(got)]).all():
        return "An infinity or a NaN is involved. Look for a step that overflows."
    if abs(float(got) - numbers[-1]) > 0.05 * max(map(abs, numbers)):
        return "Either the formula differs, or the accesses do not use the same index."
    if is_exact(operation):
        return (
            "It is off only in its last digits, as when steps are rounded otherwise "
            "than in PyTorch. If that will do, give the operation an rtol and an atol."
        )
    return (
        f"That is outside rtol={operation.rtol:g} and atol={operation.atol:g}. "
        "Either the formula differs a little, or a step is rounded too coarsely."
    )


def why_wrong(x: Any, y: Any, got: Any) -> str:
    """The usual cause of getting `got` for `x + y`, which are NumPy scalars."""
    info = ml_dtypes.finfo(x.dtype)
    with np.errstate(all="ignore"):
        right = x + y
        slips = {"a + a": x + x, "b + b": y + y, "a - b": x - y, "b - a": y - x}
        slips |= {"a * b": x * y, "a alone": x, "b alone": y}
    sizes = [abs(float(v)) for v in (x, y, right)]
    if right == 0 and got == 0:
        return (
            "Only the sign of the zero is wrong. That comes of adding a third term "
            "of 0, as in a sum that starts from 0, or of treating zeros "
            "as a special case."
        )
    if any(0 < size < float(info.tiny) for size in sizes):
        return (
            "A subnormal number is involved, so something flushes those "
            "to zero or scales them."
        )
    if not np.isfinite([float(v) for v in (x, y, right)]).all() or np.isinf(got):
        return (
            "This is at the edge of the type's range. Clamping, or an intermediate "
            "value that overflows, gives such results."
        )
    if abs(float(got) - float(right)) <= 2 * float(info.eps) * max(sizes):
        return (
            "It is off only in its last digits, so it was rounded twice, or not to "
            "nearest. Add once, and convert with the _rn functions or plain casts."
        )
    for name, value in slips.items():
        if value == got:
            return f"That is {name}: look for a wrong name or a wrong operator."
    return (
        "Either the operation is not a plain floating-point add, or the loads and "
        "the store do not use the same index."
    )

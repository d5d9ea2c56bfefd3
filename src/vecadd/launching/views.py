"""Whether tensors share memory: exactly, so that interleaved views are not refused."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_MAX_WORK = 10**6  # the exact question is NP-hard; past this, assume an overlap


def span(x: Tensor) -> int:
    """The elements from the first of `x` to its last, those in between included."""
    steps = zip(x.shape, x.stride(), strict=True)
    return x.numel() and 1 + sum((size - 1) * stride for size, stride in steps)


def same_view(x: Tensor, y: Tensor) -> bool:
    """Whether each element of `x` is the same element of `y`, of equal shape."""
    return x.data_ptr() == y.data_ptr() and all(
        size == 1 or p == q
        for size, p, q in zip(x.shape, x.stride(), y.stride(), strict=True)
    )


def overlap(x: Tensor, y: Tensor) -> bool:
    """Whether `x` and `y` have a byte in common."""
    if x.is_contiguous() and y.is_contiguous():
        return -y.nbytes < y.data_ptr() - x.data_ptr() < x.nbytes
    return _share(_layout(x), _layout(y))


def overlaps_itself(x: Tensor) -> bool:
    """Whether two elements of `x` lie at one address."""
    if x.is_contiguous():
        return False
    # Two such elements differ first along some axis, and only their distance
    # matters: so compare the first slice along each axis with the later ones.
    rest = _layout(x)
    while rest.ndim:
        if _share(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def _layout(x: Tensor) -> NDArray[Any]:
    """An array with the addresses of `x`, for NumPy to reason about, never to read."""
    size = x.element_size()
    interface = {
        "version": 3,
        "shape": tuple(x.shape),
        "strides": tuple(size * stride for stride in x.stride()),
        "typestr": f"<u{size}",
        "data": (x.data_ptr(), True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share(x: NDArray[Any], y: NDArray[Any]) -> bool:
    try:
        return np.shares_memory(x, y, max_work=_MAX_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True

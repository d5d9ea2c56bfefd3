"""Of the values at which a kernel is wrong, finds those that are nearest to 1."""

from collections.abc import Callable

import numpy as np

from vecadd.simulator.numbers import Array

Values = tuple[Array, ...]  # an array for each input
_MOST = 2048  # values in one call


def mildest(failing: Values, wrong_among: Callable[[Values], Array]) -> Values:
    """One element of each. `wrong_among` says which elements of such inputs fail."""
    k = int(sum(map(_harshness, failing)).argmin())  # type: ignore[union-attr]
    best = [x[k : k + 1] for x in failing]
    for j in range(len(best)):
        ladder = _round_numbers(best[j].dtype)
        ladder = ladder[_harshness(ladder) <= _harshness(best[j])][:_MOST]
        if len(ladder):
            tried = (
                ladder if i == j else x.repeat(len(ladder)) for i, x in enumerate(best)
            )
            if (wrong := wrong_among(tuple(tried))).any():
                best[j] = ladder[wrong][:1]
    return tuple(best)


def _harshness(x: Array) -> Array:
    """How many doublings or halvings each is from 1. Zero is tame, and NaN is not."""
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        distance = np.where(wide == 0, 0.5, np.abs(np.log2(np.abs(wide))))
    return np.nan_to_num(distance, nan=2000, posinf=1500)


def _round_numbers(dtype: np.dtype[np.generic]) -> Array:
    """Those of one or two digits, the mildest first."""
    sizes = (np.arange(10, 100) * 10.0 ** np.arange(-9, 9)[:, None]).ravel()
    with np.errstate(all="ignore"):
        numbers = np.stack([sizes, -sizes], axis=1).ravel().astype(dtype)
    return numbers[np.argsort(_harshness(numbers), kind="stable")]

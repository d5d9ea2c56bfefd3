"""The sizes at which any kernel is tried, when the reader names none."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

from vecadd.launching.workload import Sizes

# Round the ends of packs, warps and the usual blocks. The essential ones are tried
# however slow the kernel is.
_ALONE = (
    *(1, 2, 3, 5, 8, 17, 31, 32, 33, 64, 100, 127, 128, 129, 255, 256, 257, 511, 513),
    *(768, 1000, 1023, 1024, 1025, 2047, 2048, 2051, 3001, 4096, 4099),
)
_LAST = (7, 33, 128, 257, 1025, 4099)
# More for the last size, unless each would be compiled for, as Triton's often are.
_SPARE = (2, 8, 32, 100, 255, 520, 1000, 1024, 2056, 4096)
_OTHER = (2, 8, 17, 32, 33, 130, 257, 1025)
_ESSENTIAL = {1, 2, 3, 5, 8, 33, 128, 257, 1025}


def awkward(names: Sequence[str]) -> Iterator[Sizes]:
    """Each size in turn, from small to large, with the others small; then all together.

    Host code may take only round sizes, or only even ones. So the others are round in
    some of the sets, and no two are equal, since that would hide a swap.
    """
    if len(names) == 1:
        yield from ({names[0]: n} for n in _ALONE)
        return

    def sizes(values: Sequence[int], **changed: int) -> Sizes:
        """The last of the values is for the last size."""
        *others, last = names
        return dict(zip(others, cycle(values[:-1]))) | {last: values[-1]} | changed

    yield sizes((1, 1))
    for n in _LAST:
        yield sizes((3, 2, 5, n))
    two = len(names) == 2
    even = 128 if two else 16
    for name in names[:-1]:
        for k, n in enumerate(_OTHER):
            yield sizes((2, 3, even if k % 2 or n in _ESSENTIAL else 7), **{name: n})
    yield sizes((67, 35) if two else (3, 5, 7, 35))
    yield sizes((64, 128) if two else (2, 16, 4, 64))
    yield sizes((131, 264) if two else (5, 9, 3, 136))
    yield sizes((128, 128) if two else (4, 32, 8, 128))
    for n in _SPARE:
        yield sizes((5, 3, 2, n))


def is_essential(sizes: Sizes) -> bool:
    """Whether those are to be tried whatever they cost."""
    return max(sizes.values()) in _ESSENTIAL


def is_spare(sizes: Sizes) -> bool:
    """Whether those only add another length of row."""
    return len(sizes) > 1 and list(sizes.values())[-1] in _SPARE


def roundness(sizes: Sizes) -> tuple[int, int, int]:
    """Orders sizes by how well they stand for a real call, where tails count little."""
    *others, last = sizes.values() or [1]
    return math.gcd(last, 128), math.gcd(*others, 32), last


def is_degenerate(sizes: Sizes) -> bool:
    """Whether there are rows, and they have just an element or two."""
    return len(sizes) > 1 and list(sizes.values())[-1] <= 2

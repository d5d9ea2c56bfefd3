"""The sizes at which any kernel is tried, when the reader names none."""

import math
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from itertools import cycle
from typing import NamedTuple

from vecadd.display.report import Finding
from vecadd.launching.workload import Sizes

# These lie round the ends of packs, warps and the usual blocks.
_ALONE = (
    *(1, 2, 3, 5, 8, 17, 31, 32, 33, 64, 100, 127, 128, 129, 255, 256, 257, 511, 513),
    *(768, 1000, 1023, 1024, 1025, 2047, 2048, 2051, 3001, 4096, 4099),
)
_LAST = (7, 33, 128, 257, 1025, 4099)
_SPARE = (2, 8, 32, 100, 255, 520, 1000, 1024, 2056, 4096)  # more for the last size
_OTHER = (2, 8, 17, 32, 33, 130, 257, 1025)
_ESSENTIAL = {1, 2, 3, 5, 8, 33, 128, 257, 1025}


class Priority(IntEnum):
    """How readily a search may skip some sizes."""

    SPARE = 0  # if each would be compiled for, as Triton's often are
    NORMAL = 1  # once the budget is spent
    ESSENTIAL = 2  # only if smaller ones were very slow
    REQUIRED = 3  # only if smaller ones did not finish


class Candidate(NamedTuple):
    """Some sizes to try."""

    sizes: Sizes
    priority: Priority


def awkward(names: Sequence[str]) -> Iterator[Candidate]:
    """The usual candidates, for sizes with those names."""
    for sizes in _awkward(names):
        values, priority = list(sizes.values()), Priority.NORMAL
        if len(values) > 1 and values[-1] in _SPARE:
            priority = Priority.SPARE
        if max(values) in _ESSENTIAL:
            priority = Priority.ESSENTIAL
        yield Candidate(sizes, priority)


def _awkward(names: Sequence[str]) -> Iterator[Sizes]:
    """Grow each size in turn with the others small, and then all together.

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


def roundness(sizes: Sizes) -> tuple[int, int, int]:
    """A sort key that is largest for the sizes most like those of a real call."""
    *others, last = sizes.values() or [1]
    return math.gcd(last, 128), math.gcd(*others, 32), last


def is_degenerate(sizes: Sizes) -> bool:
    """Whether there are rows, and they have just an element or two."""
    return len(sizes) > 1 and list(sizes.values())[-1] <= 2


def onset(
    probe: Callable[[int], Finding | None], passing: int, finding: Finding, name: str
) -> Finding:
    """Bisects for the first value of a size, above `passing`, that fails `probe`."""
    failing = finding.sizes[name]
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if found := probe(middle):
            failing, finding = middle, found
        else:
            passing = middle
    return finding

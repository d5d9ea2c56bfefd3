"""The calls in which a reader's host code meets long arrays that hold real values."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from vecadd.checking.diagnosis import diagnose, has_error
from vecadd.checking.growth import largest_array, some_blocks
from vecadd.checking.trial import Setup, Trial
from vecadd.launching.launch import Launch
from vecadd.launching.workload import Sizes

_WHOLE, _WHOLE_WORK = 2**20, 2**25  # elements, and instructions over all threads


def long_calls(
    typical: Trial,
    setup: Callable[[Sizes], Setup],
    run: Callable[[Setup, int], Trial],
    roomy: bool,
) -> Iterator[tuple[Setup, int]]:
    """Each, and the steps that it may take. Only the first size of `typical` grows.

    The longest that is quick runs whole. Of longer ones a few blocks run, if that
    gives right results on a short one. With time that is not `roomy`, they are shorter.
    """
    sizes, elements = typical.setup.sizes, largest_array(typical)
    name = next(iter(sizes))
    steps = 3_000 + 4 * max(each.journal.time for each in typical.runs)
    work = sum(each.journal.census.total() for each in typical.runs)

    def grown(factor: int) -> Setup:
        return setup(sizes | {name: sizes[name] * factor})

    def elements_at(factor: int) -> int:
        with suppress(Exception):  # the reader's code may need values, or refuse
            return largest_array(run(replace(grown(factor), home="meta"), 0))
        return elements * factor**2

    def factor_for(most: int) -> int:
        """A power of two. An array may grow as the square of a size."""
        factor = 2 ** max(0, (most // max(elements, 1)).bit_length() - 1)
        while factor > 1 and elements_at(factor) > most:
            factor //= 2
        return factor

    whole = factor_for(
        min(_WHOLE, elements * _WHOLE_WORK // max(work, 1) // (1 if roomy else 4))
    )
    if whole > 1:
        yield grown(whole), 4 * steps
    if not (typical.setup.reference and _can_be_sampled(typical, run, steps)):
        return
    longest = factor_for(2**24 if roomy else 2**22)
    for factor in (longest // 32 * 3, longest):
        if factor > whole:
            yield replace(grown(factor), blocks=some_blocks, sampled=True), steps


def _can_be_sampled(
    typical: Trial, run: Callable[[Setup, int], Trial], steps: int
) -> bool:
    """Whether each block's stores are results, and owe nothing to the other blocks."""
    first, *others = typical.runs
    if (
        others
        or first.launch.grid.size < 2
        or any(x.atomic for x, _ in first.log if x.space == "global")
    ):
        return False
    launched = {x.untyped_storage() for x in first.launch.tensors.values()}
    if any(
        o.argument is None and o.actual.untyped_storage() not in launched
        for o in typical.outputs
    ):
        return False

    def last(launch: Launch) -> list[int]:
        return [launch.grid.size - 1]

    with suppress(Exception):  # the host code may look at the results
        trial = run(replace(typical.setup, blocks=last, sampled=True), steps)
        return not has_error(diagnose(trial))
    return False

"""Finds what breaks only on huge arrays, by running a few of the launch's blocks."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from vecadd import simulator
from vecadd.checking.diagnosis import at_element, diagnose, located, unwritten
from vecadd.checking.search import Search, bisect
from vecadd.checking.trial import Case, Trial
from vecadd.display.report import Finding
from vecadd.kinds.kernel import MAX_GRID

# Where 16-bit integers, floats, 32-bit byte offsets and 32-bit indices run out.
_POWERS = (15, 16, 24, 28, 29, 30, 31, 32)
_STEPS = 3_000
# With this many threads a loop reaches 2³² in a few hundred turns, and yet its
# stride is far from overflowing.
_MANY_THREADS = 2**23
_MANY_STEPS = 15_000
_WHY = (
    "An index has outgrown its type. Use long long, and cast before multiplying: "
    "(long long)blockIdx.x * blockDim.x, or in Triton tl.program_id(0).to(tl.int64)."
)


class _TooLong(Exception):
    """The chosen blocks loop for longer than the simulator can follow."""


def sweep_large(search: Search) -> None:
    """Try lengths past each power of two, up to what the length's type can hold."""
    limit = search.plan(16).binary.max_length
    margin = 2 * search.per_block + 16 * 3
    lengths = [
        2**p + margin + odd for p in _POWERS for odd in ((0, 9) if p > 30 else (9,))
    ]
    if search.fixed_grid:  # an unrolled loop has a case for each of several turns
        turn = search.plan(2**32).grid * search.per_block
        turns = (k * turn + 3 for k in (1, 2, 3, 4, 5, 7, 8, 15, 16))
        lengths = sorted({*lengths, *(n for n in turns if n < lengths[-1])})
    if limit < 2**33:
        lengths = [n for n in lengths if n <= limit // 2 + 2 * margin]
        what = (
            f"the length parameter holds at most {limit:,}, so longer "
            "tensors are refused"
        )
        why = "Make it a long long, and the indices too."
        search.keep(Finding("warning", "index-overflow", what, why))

    passing, prober = max(search.clean), _Prober(search, grid=None)
    for n in (n for n in lengths if n > passing):
        try:
            finding = prober.probe(n)
        except _TooLong:
            search.unchecked.append(
                f"Lengths above {passing:,}: the loop is too long to follow that far, "
                "so it is neither proved right nor endless there."
            )
            # An overflow in where a block starts shows in its first few turns.
            with suppress(_TooLong):
                if finding := prober.probe(lengths[-1]):
                    return search.keep(prober.narrow(passing, finding))
            return _sweep_on_a_larger_grid(search, lengths[-1])
        if finding:
            return search.keep(prober.narrow(passing, finding))
        passing = n
    if not prober.tiled and not search.fixed_grid:
        search.unchecked.append(
            f"That every element is written at lengths above {max(search.clean):,}: "
            "the blocks do not each keep to their own stretch of the array."
        )


def _sweep_on_a_larger_grid(search: Search, n: int) -> None:
    """A loop that suits any grid overflows at the same index on all of them."""
    others = [
        Case(5 * search.per_block + 3, search.ordinary, grid=g) for g in (2, 3, 7)
    ]
    if not search.fixed_grid or any(diagnose(search.attempt(case)) for case in others):
        return
    threads = search.plan(n).block
    try:
        finding = _Prober(search, grid=_MANY_THREADS // threads).probe(n)
    except _TooLong:
        return
    if finding:
        what = f"on a grid enlarged so that the loop gets that far, {finding.what}"
        search.keep(replace(finding, kind="index-overflow", what=what, why=_WHY))


class _Prober:
    """Runs the first and last blocks, and judges them by how small launches went."""

    def __init__(self, search: Search, grid: int | None) -> None:
        self._search, self._grid = search, grid
        self.tiled = self._once = False
        if typical := search.typical:
            index, threads, _ = typical.stored()
            # A counter could hand out the work in any order at all.
            steady = not any(access.atomic for access, _ in typical.log)
            own = index // search.per_block == threads // typical.launch.block
            self.tiled = bool(steady and own.all() and not search.fixed_grid)
            self._once = len(np.unique(index)) == len(index)

    def probe(self, n: int) -> Finding | None:
        """What goes wrong at this length."""
        search = self._search
        if not search.fixed_grid and n > MAX_GRID * search.per_block:
            return None  # the launcher refuses it
        grid = self._grid or search.plan(n).grid
        blocks = (0,) if self._grid else tuple({b % grid for b in (0, 1, -3, -2, -1)})
        case = Case(n, search.ordinary, blocks=blocks, grid=self._grid)
        trial = search.attempt(case, _MANY_STEPS if self._grid else _STEPS)
        if isinstance(trial.error, simulator.LimitExceeded):
            if repeated := self._repeated(trial):
                return repeated
            raise _TooLong
        errors = [finding for finding in diagnose(trial) if finding.severity == "error"]
        return errors[0] if errors else self._missing(trial)

    def narrow(self, passing: int, finding: Finding) -> Finding:
        """The finding at the length where it starts, as an overflow if it is one."""

        def probe(n: int) -> Finding | None:
            try:
                return self.probe(n)
            except _TooLong:
                return None

        finding = bisect(probe, passing, finding)
        n, reach = finding.length or 0, 2 * self._search.per_block + 32
        # A fixed grid has thresholds of its own, which may be powers of two too.
        at_a_power = any(abs(n - 2**p) <= reach for p in _POWERS)
        if n < 2**28 and (self._search.fixed_grid or not at_a_power):
            return finding
        return replace(finding, kind="index-overflow", why=_WHY)

    def _repeated(self, trial: Trial) -> Finding | None:
        """A loop that comes back to an element has wrapped round."""
        index, threads, lines = trial.stored()
        first = np.unique(index, return_index=True)[1]
        if not self._once or len(first) == len(index):
            return None
        k = np.setdiff1d(np.arange(len(index)), first)[0]
        what = f"the loop comes back to element {index[k]:,}"
        finding = at_element(
            trial.case, "endless", what, "", int(index[k]), "written again"
        )
        return located(finding, trial, int(threads[k]), int(lines[k]))

    def _missing(self, trial: Trial) -> Finding | None:
        case, per_block = trial.case, self._search.per_block
        index, threads, _ = trial.stored()
        if self.tiled:
            owned = (
                np.array(case.blocks)[:, None] * per_block + np.arange(per_block)
            ).ravel()
            missing = np.setdiff1d(owned[owned < case.n], index)
            return unwritten(trial, missing) if len(missing) else None
        if not self._search.fixed_grid:
            return None
        # No block has more to do than these, and all together they fall short.
        most = np.unique(threads // trial.launch.block, return_counts=True)[1].max(
            initial=0
        )
        if (reach := int(most) * trial.launch.grid) >= case.n:
            return None
        what = (
            f"the {trial.launch.grid:,} blocks stop after {reach:,} "
            f"elements, so element {reach:,} is never written"
        )
        why = (
            "A grid of a fixed size needs a loop that goes on to the end of the array."
        )
        finding = unwritten(trial, np.array([reach]))
        return replace(finding, what=what, why=why)

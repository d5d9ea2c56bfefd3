"""Finds what breaks only on huge arrays, by running a few of the launch's blocks."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vecadd import simulator
from vecadd.checking.diagnosis import diagnose
from vecadd.checking.elementwise import values
from vecadd.checking.elementwise.stretch import Stretch
from vecadd.checking.findings import bisect
from vecadd.checking.growth import OUTGROWN
from vecadd.checking.hints import show
from vecadd.checking.judge import wrong_elements
from vecadd.checking.results import Element, unwritten
from vecadd.checking.trial import Trial
from vecadd.display.report import Finding
from vecadd.kinds.kernel import preset_of
from vecadd.kinds.preset import Preset
from vecadd.launching.launch import MAX_GRID
from vecadd.simulator.memory import Sparse

if TYPE_CHECKING:
    from vecadd.checking.elementwise.lengths import LengthSearch

# Where 16-bit integers, floats, 32-bit byte offsets and 32-bit indices run out.
_POWERS = (15, 16, 24, 28, 29, 30, 31, 32)
_STEPS = 3_000
# With this many threads a loop reaches 2³² in a few hundred turns, and yet its
# stride is far from overflowing.
_MANY_THREADS = 2**23
_MANY_STEPS = 15_000


class _TooLong(Exception):
    """The chosen blocks loop for longer than the simulator can follow."""


def sweep_large(search: "LengthSearch") -> None:
    """Try lengths past each power of two, up to what the length's type can hold."""
    limit = search.preset.max_length(search.dtype)
    margin = 2 * search.per_block + 16 * 3
    lengths = [
        2**p + margin + odd for p in _POWERS for odd in ((0, 9) if p > 30 else (9,))
    ]
    if search.preset.fixed:  # an unrolled loop has a case for each of several turns
        turn = (
            search.preset.launch(min(limit, 2**32), search.dtype).grid.size
            * search.per_block
        )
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

    passing, prober = max(search.clean), _Prober(search)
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
    if not prober.tiled and not search.preset.fixed:
        search.unchecked.append(
            f"That every element is written at lengths above {max(search.clean):,}: "
            "the blocks do not each keep to their own stretch of the array."
        )


def _sweep_on_a_larger_grid(search: "LengthSearch", n: int) -> None:
    """A loop that suits any grid overflows at the same index on all of them."""
    if not search.preset.fixed:
        return

    def on(grid: int) -> Preset:
        return preset_of(search.kernel.replace(grid=grid))

    case = search.case(5 * search.per_block + 3)
    if any(diagnose(search.attempt(replace(case, preset=on(g)))) for g in (2, 3, 7)):
        return
    threads = search.preset.launch(16, search.dtype).block.size
    try:
        finding = _Prober(search, on(_MANY_THREADS // threads)).probe(n)
    except _TooLong:
        return
    if finding:
        what = f"on a grid enlarged so that the loop gets that far, {finding.what}"
        search.keep(replace(finding, kind="index-overflow", what=what, why=OUTGROWN))


class _Prober:
    """Runs the first and last blocks, and judges them by how small launches went."""

    def __init__(self, search: "LengthSearch", enlarged: Preset | None = None) -> None:
        self._search, self._enlarged = search, enlarged
        self.tiled = self._once = False
        if typical := search.typical:
            [run], (index, threads, *_) = typical.runs, typical.stored(typical.returned)
            # A counter could hand out the work in any order at all.
            steady = not any(access.atomic for access, _ in run.log)
            own = index // search.per_block == threads // run.launch.block.size
            self.tiled = bool(steady and own.all() and not search.preset.fixed)
            self._once = len(np.unique(index)) == len(index)

    def probe(self, n: int) -> Finding | None:
        """What goes wrong at this length."""
        search = self._search
        if not search.preset.fixed and n > MAX_GRID.x * search.per_block:
            return None  # the launcher refuses it
        grid = search.preset.launch(n, search.dtype).grid.size
        blocks = [0] if self._enlarged else list({b % grid for b in (0, 1, -3, -2, -1)})
        case = Stretch(
            self._enlarged or search.preset, n, search.ordinary, blocks=blocks
        )
        trial = search.run(case.setup, _MANY_STEPS if self._enlarged else _STEPS)
        if isinstance(trial.error, simulator.LimitExceeded):
            if repeated := self._repeated(trial):
                return repeated
            raise _TooLong
        errors = [finding for finding in diagnose(trial) if finding.severity == "error"]
        return (
            errors[0] if errors else _wrong(case, trial) or self._missing(case, trial)
        )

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
        if n < 2**28 and (self._search.preset.fixed or not at_a_power):
            return finding
        return replace(finding, kind="index-overflow", why=OUTGROWN)

    def _repeated(self, trial: Trial) -> Finding | None:
        """A loop that comes back to an element has wrapped round."""
        out = list(trial.runs[0].launch.tensors.values())[-1]
        index = trial.stored(out).elements
        first = np.unique(index, return_index=True)[1]
        if not self._once or len(first) == len(index):
            return None
        k = int(np.setdiff1d(np.arange(len(index)), first)[0])
        element, what = (
            Element(trial, out, (int(index[k]),)),
            "comes round again for {}",
        )
        return element.placed("endless", what, "", "written again", k)

    def _missing(self, case: Stretch, trial: Trial) -> Finding | None:
        per_block, launch = self._search.per_block, trial.runs[0].launch
        index, threads, *_ = trial.stored(trial.returned)
        if self.tiled:
            starts = np.array(case.blocks)[:, None] * per_block
            owned = (starts + np.arange(per_block)).ravel()
            if not len(missing := np.setdiff1d(owned[owned < case.n], index)):
                return None
            return unwritten(
                Element(trial, trial.returned, (int(missing[0]),)), len(missing)
            )
        if not self._search.preset.fixed:
            return None
        # No block has more to do than these, and all together they fall short.
        counts = np.unique(threads // launch.block.size, return_counts=True)[1]
        if (reach := int(counts.max(initial=0)) * launch.grid.size) >= case.n:
            return None
        what = (
            f"the {launch.grid.size:,} blocks stop after {reach:,} "
            f"elements, so element {reach:,} is never written"
        )
        why = (
            "A grid of a fixed size needs a loop that goes on to the end of the array."
        )
        finding = unwritten(Element(trial, trial.returned, (reach,)), 1)
        return replace(finding, what=what, why=why)


def _wrong(case: Stretch, trial: Trial) -> Finding | None:
    """The first of the few elements that were stored, if it is not the reference's."""
    out = trial.returned
    if not len(index := np.unique(trial.stored(out).elements)):
        return None
    [buffer] = (b for b, x in trial.runs[0].buffers.items() if x is out)
    assert isinstance(buffer, Sparse)
    places = index[:, None] * out.itemsize + np.arange(out.itemsize)
    got = buffer.bytes_at(places).view(case.pattern[0].dtype).ravel()
    inputs = list(map(values.tensor, case.inputs(index)))
    if not (
        wrong := wrong_elements(case.preset.operation, values.tensor(got), inputs)
    ).any():
        return None
    k = int(wrong.numpy().argmax())
    right, why, _ = case.explain(int(index[k]), got[k])
    what = f"should be {right}, but is {show(values.tensor(got[k : k + 1]))}"
    element = Element(trial, out, (int(index[k]),))
    return element.finding("wrong-result", what, why, "the wrong one")

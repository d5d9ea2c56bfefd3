"""Grows each size in turn with real values, and follows the hints in the code."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import cycle

from vecadd.checking.examiner import Examiner
from vecadd.checking.exploring.accepted_sizes import AcceptedSizes
from vecadd.checking.exploring.hints import kernel_hints
from vecadd.checking.trial import Setup, Trial
from vecadd.launching.launch import DoesNotFit
from vecadd.launching.workload import Sizes
from vecadd.sanitizer.findings import errors_among

# Two widths of real models that are not powers of two, a size past the grid's limit in
# y and z, and one past a million.
_RUNGS = 200, 1536, 11_008, 70_003, 1_100_003
_MOST_ELEMENTS, _MOST_IN_REFERENCE = 2**22, 2**25
# These budgets are in steps of the simulator, of which it takes about 300,000 a second.
_FOR_A_RUNG, _FOR_ALL_RUNGS = 120_000, 480_000
_FOR_A_HINT, _FOR_ALL_HINTS = 240_000, 600_000
_CALLING, _COMPILING = 2_000, 60_000  # what these cost besides


class Exploration:
    """Tries further sizes, once the small ones have gone right.

    `host_hints` are the constants in the host code. Sizes that a card would refuse to
    launch are left to the overflow hunt, which states the limit.
    """

    def __init__(
        self, examiner: Examiner, accepted: AcceptedSizes, host_hints: list[int]
    ) -> None:
        assert examiner.typical is not None
        self._examiner, self._accepted, self._hints = examiner, accepted, host_hints
        self._typical, self._names = (
            examiner.typical,
            list(examiner.typical.setup.sizes),
        )
        *others, last = self._names
        small = dict(zip(others, cycle((2, 3)))) | {last: 16}
        self._small = accepted.nearest(small, self._typical.setup.sizes)
        self._costs: dict[str, dict[int, tuple[int, int]]] = {
            k: {} for k in self._names
        }
        self._tried, self._left = list(examiner.clean), 0

    def climb(self) -> None:
        """Make each size long in turn, with the others small, while that is quick."""
        for name in reversed(self._names):
            self._left = _FOR_ALL_RUNGS // min(len(self._names), 3)
            for size in _RUNGS[: -1 if name == self._names[0] else None]:
                if not self._try(name, size, _FOR_A_RUNG):
                    self._try_the_longest(name, size)
                    break

    def _try_the_longest(self, name: str, too_long: int) -> None:
        size, longest = too_long // 2 | 1, max(self._costs[name], default=too_long)
        while size > 2 * longest and not self._try(name, size, _FOR_A_RUNG):
            size = size // 2 | 1

    def follow_hints(self) -> None:
        """Try the sizes near each constant, until no open goal has one left."""
        coverage, followed = self._examiner.coverage, set[int]()
        self._left = _FOR_ALL_HINTS // 2
        for hint in reversed(self._hints):
            self._try_each((hint, hint + 1, 5 * hint // 2 + 3))
        self._left += _FOR_ALL_HINTS // 2
        while self._left > 0 and not self._examiner.findings.failed:
            hints = kernel_hints(coverage, self._typical)
            if not (hint := next((n for n in hints if n not in followed), 0)):
                return
            followed.add(hint)
            self._try_each((hint, hint + 1, 2 * hint, 5 * hint // 2 + 3))

    def _try_each(self, values: Iterable[int]) -> None:
        for size in values:
            for name in reversed(self._names):
                if not any(sizes[name] == size for sizes in self._tried):
                    self._try(name, size, _FOR_A_HINT)

    def _try(self, name: str, size: int, most: int) -> bool:
        """Try a size, unless it may cost over `most`. Return whether it went right."""
        examiner, problem = self._examiner, self._examiner.problem
        sizes = self._small | {name: size}
        if examiner.findings.failed or not self._can_afford(name, sizes, most):
            return False
        if examiner.runner.refusals.notes():
            sizes = self._accepted.nearest(sizes, self._small)
            if sizes[name] > size and not self._can_afford(name, sizes, 2 * most):
                return False
        if sizes in self._tried and self._costs[name]:
            return True
        self._tried.append(sizes)
        setup = replace(problem.setup(sizes), axis=name, is_large=True)
        known = len(examiner.runner.binaries)
        trial = self._run(setup, 3 * most)
        self._left -= _CALLING + _COMPILING * (len(examiner.runner.binaries) - known)
        if trial:
            cost = trial.cost + trial.reference_work.cost
            self._costs[name][sizes[name]] = cost, trial.reference_work.largest
            self._left -= cost
        return trial is not None

    def _run(self, setup: Setup, steps: int) -> Trial | None:
        examiner = self._examiner
        if (examined := examiner.examine(setup, steps)) is None:
            for finding in examiner.runner.refusals.errors():
                examiner.findings.keep(finding)
            return None
        trial, findings = examined
        if isinstance(trial.error, DoesNotFit):
            return None
        smaller = (n for n in self._costs[setup.grown] if n < setup.size)
        examiner.keep(trial, findings, max(smaller, default=1), steps)
        return None if errors_among(findings) else trial

    def _can_afford(self, name: str, sizes: Sizes, most: int) -> bool:
        cost, in_reference = self._estimate(name, sizes[name])
        if cost > min(most, self._left) or in_reference > _MOST_IN_REFERENCE:
            return False
        if sizes[name] <= _RUNGS[0]:
            return True
        with suppress(Exception):
            elements = self._examiner.problem.workload.elements(sizes)
            return elements <= max(_MOST_ELEMENTS, 2 * self._typical.largest_array)
        return sizes[name] < _RUNGS[2]  # `inputs` refuses it, and may take one nearby

    def _estimate(self, name: str, size: int) -> tuple[float, float]:
        """Extrapolate a call's cost, and the largest tensor of its reference."""
        if not (known := self._costs[name]):
            typical = self._typical
            growth = max(1, size / max(1, typical.setup.sizes[name]))
            return (typical.cost * growth if size > _RUNGS[0] else 0), 0
        last = min((n for n in known if n >= size), default=max(known))
        earlier = max((n for n in known if 2 * n <= last), default=None)

        def extrapolated(k: int) -> float:
            power = 1.0
            if earlier:
                ratio = max(1, known[last][k]) / max(1, known[earlier][k])
                power = min(3, max(1, math.log(ratio, last / earlier)))
            return float(known[last][k] * max(1, size / last) ** power)

        return extrapolated(0), extrapolated(1)

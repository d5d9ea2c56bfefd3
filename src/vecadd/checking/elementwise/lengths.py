"""Runs a kernel on the cases that expose bugs, and keeps one finding for each cause."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from vecadd.checking import values
from vecadd.checking.diagnosis import diagnose, output_errors
from vecadd.checking.trial import Case, Trial, attempt
from vecadd.compiling.binary import Plan, names
from vecadd.display.report import Finding
from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.kernel import Kernel

# A launch that takes more steps than this, and more for each element, is endless.
_ENDLESS_STEPS, _STEPS_AN_ELEMENT = 30_000, 200
_BUDGET = 60_000  # steps for the sweep of lengths, which is about two seconds
_MOST_ELEMENTS = 2**19  # in a launch that runs all its blocks
_WIDEST = 16  # bytes in one access
# What goes wrong after one of these is, as a rule, its doing.
_EXPLAINS = {
    "race": ("wrong-result", "unwritten"),
    "input-modified": ("wrong-result", "unwritten", "race"),
}


class Search:
    """The state of one check on the simulator."""

    def __init__(self, kernel: Kernel, dtype: torch.dtype) -> None:
        self.kernel, self.dtype = kernel, dtype
        kinds = values.NUMPY[dtype], kernel.operation.inputs
        self.ordinary, self.awkward = values.ordinary(*kinds), values.awkward(*kinds)
        self.per_block = kernel._per_block
        self.found: dict[tuple[str, str], Finding] = {}
        self.unchecked: list[str] = []
        self.clean: list[int] = []  # the lengths at which nothing went wrong
        self.typical: Trial | None = None  # a clean trial of whole blocks

    @property
    def findings(self) -> list[Finding]:
        """What has been found, less the likely consequences of other findings."""
        errors = {kind for severity, kind in self.found if severity == "error"}
        hidden = {kind for cause in errors for kind in _EXPLAINS.get(cause, ())}
        return [
            finding
            for (severity, kind), finding in self.found.items()
            if kind not in hidden
            and (severity == "error" or not errors or kind != "race")
        ]

    @property
    def failed(self) -> bool:
        """Whether there is an error so far."""
        return any(severity == "error" for severity, _ in self.found)

    def keep(self, finding: Finding) -> None:
        """Note a finding, unless one of its kind came first."""
        self.found.setdefault((finding.severity, finding.kind), finding)

    def plan(self, n: int) -> Plan:
        """The kernel's launch on `n` aligned elements."""
        return self.kernel._plan(self.dtype, n, self.kernel._aligned)

    def attempt(self, case: Case, max_steps: int | None = None) -> Trial:
        """Run one case."""
        steps = max_steps or _ENDLESS_STEPS + _STEPS_AN_ELEMENT * min(case.n, 1000)
        return attempt(self.kernel, self.dtype, case, steps)

    def lengths(self) -> list[int]:
        """Every tail, at the start and round the ends of warps and blocks."""
        plan = self.plan(16 * self.per_block)
        each = max(1, self.per_block // plan.block)
        reach = min(max(each, 8), 32)
        lengths = set(range(1, 2 * reach + 3))
        lengths |= set(range(self.per_block - reach, self.per_block + reach + 2))
        edges = [
            32,
            256,
            32 * each,
            plan.block,
            *(k * self.per_block for k in (2, 3, 4, 8)),
        ]
        if self.fixed_grid:  # where a loop goes round again
            edges += [k * plan.grid * self.per_block for k in (1, 2)]
        lengths |= {edge + d for edge in edges for d in (-1, 0, 1)}
        lengths |= {5 * self.per_block // 2 + 3, 4 * self.per_block + 13}
        return sorted(n for n in lengths if 0 < n <= _MOST_ELEMENTS)

    def few_of(self, lengths: list[int]) -> list[int]:
        """Those of `lengths` that are worth trying at each offset."""
        wanted = [2 * self.per_block]
        if isinstance(self.kernel, CudaKernel):  # Triton would compile for each one
            wanted += [1, 3, 8, 17, self.per_block + 5]
        return sorted({min(lengths, key=lambda n: abs(n - k)) for k in wanted})

    @property
    def fixed_grid(self) -> bool:
        """Whether the grid stays the same as the arrays grow."""
        return getattr(self.kernel, "grid", None) is not None

    def sweep_lengths(self) -> None:
        """Ordinary numbers, at each length in turn."""
        spent = previous = skipped = 0
        # However slow the kernel, it meets a second block, whole and in part.
        essential = self.per_block + 1, 2 * self.per_block, 5 * self.per_block // 2 + 3
        for n in self.lengths():
            if spent > _BUDGET and n not in essential:
                skipped = skipped or n
                continue
            trial = self.attempt(Case(n, self.ordinary))
            spent += trial.steps
            findings = diagnose(trial)
            for finding in findings:
                if (finding.severity, finding.kind) not in self.found:
                    self.keep(self._shortest(finding, trial.case, previous))
            if any(finding.kind == "endless" for finding in findings):
                return
            if all(finding.severity != "error" for finding in findings):
                self.clean.append(n)
                if n % self.per_block == 0 and (
                    n <= 8 * self.per_block or not self.typical
                ):
                    self.typical = trial
            previous = n
        if skipped:
            self.unchecked.append(
                f"Most tails from {skipped:,} elements on, which take the simulator "
                "too many steps."
            )

    def sweep_values(self) -> None:
        """Awkward numbers, through the main path and through the tail."""
        pattern = self.awkward
        longest = max(self.clean)
        n = 8192 if longest >= 2048 else longest
        cases = [Case(n, pattern)]
        # Only a few elements go through a tail, so it gets the likeliest pairs in turn:
        # signed zeros, a tie and a near one, subnormals, an overflow, infinities, NaN.
        likeliest = (25, 26, 54, 78, 250, 300, 450, 500, 501, 528)
        tail = max(n for n in self.clean if n == self.clean[0] or (n % 2 and n < 8))
        cases += [Case(tail, tuple(x[k : k + 1] for x in pattern)) for k in likeliest]
        for case in cases:
            trial = self.attempt(case)
            for finding in diagnose(trial):
                if finding.severity == "error" and (
                    finding.kind != "endless" or case.n <= longest
                ):
                    self.keep(self._alone(finding, case))
                    return

    def sweep_offsets(self) -> None:
        """Each pointer, and then several, as far off a boundary as is allowed."""
        item = self.dtype.itemsize
        step = self.kernel._alignment(self.dtype) // item
        shifts = range(step, max(_WIDEST // item, step) + 1, step)
        lengths, count = self.few_of(self.clean), len(self.ordinary) + 1
        for shift in shifts:
            choices = sorted(
                product((0, shift), repeat=count), key=lambda o: (sum(o), o[::-1])
            )
            # Pairs are tried only once, and not where each would be compiled for.
            pairs = shift == step and isinstance(self.kernel, CudaKernel)
            moved = (1, 2, count) if pairs else (1, count)
            for offsets in (o for o in choices if sum(o) // shift in moved):
                cases = (Case(n, self.ordinary, offsets) for n in lengths)
                if failure := self._first_error(cases):
                    shorter = (Case(n, self.ordinary, offsets) for n in self.clean)
                    finding = self._first_error(shorter) or failure
                    views = Case(1, self.ordinary, offsets).views
                    self.keep(replace(finding, what=f"on {views}, {finding.what}"))
                    return

    def try_in_place(self) -> None:
        """The output is each input in turn, as the operand rules allow."""
        n = max(n for n in self.clean if n <= max(self.clean[0], 3 * self.per_block))
        for array in names(len(self.ordinary)) if self.kernel._allows_aliasing else "":
            trial = self.attempt(Case(n, self.ordinary, in_place=array))
            for finding in [] if trial.error else output_errors(trial)[:1]:
                why = (
                    "The kernel is right only while its output is apart from its "
                    "inputs. Load all that a thread needs before storing, or declare "
                    "the pointers __restrict__, and such calls will go through a copy."
                )
                what = f"when out is {array}, {finding.what}"
                self.keep(
                    replace(
                        finding, severity="warning", kind="in-place", what=what, why=why
                    )
                )

    def _first_error(self, cases: Iterable[Case]) -> Finding | None:
        findings = (f for case in cases for f in diagnose(self.attempt(case)))
        return next((f for f in findings if f.severity == "error"), None)

    def _shortest(self, finding: Finding, case: Case, passing: int) -> Finding:
        def probe(n: int) -> Finding | None:
            findings = diagnose(self.attempt(replace(case, n=n)))
            same = (
                f
                for f in findings
                if (f.severity, f.kind) == (finding.severity, finding.kind)
            )
            return next(same, None)

        return bisect(probe, passing, finding)

    def _alone(self, finding: Finding, case: Case) -> Finding:
        """The same failure at the shortest length that its pair of values shows at."""
        if finding.kind != "wrong-result" or finding.byte is None:
            return finding
        pair = case.inputs(np.array([finding.byte // self.dtype.itemsize]))
        return (
            self._first_error(Case(n, pair) for n in self.clean if n < case.n)
            or finding
        )


def bisect(
    probe: Callable[[int], Finding | None], passing: int, finding: Finding
) -> Finding:
    """The finding at the length, above `passing`, where `probe` starts to give one."""
    failing = finding.length or 0
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if found := probe(middle):
            failing, finding = middle, found
        else:
            passing = middle
    return finding

"""A reader's host code, and the marks that judge the kernels that it launches."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple

from torch import Tensor

from vecadd.checking.problem import Problem
from vecadd.checking.reference import Reference
from vecadd.checking.verdict import solve
from vecadd.compiling.errors import CompileError, ToolchainError
from vecadd.display import describe
from vecadd.display.report import Report
from vecadd.exercises.grade import Point, checker_points, raised
from vecadd.exercises.launches import count_accesses, dry_run, sector_use
from vecadd.exercises.torch_work import torch_work
from vecadd.exercises.work_sharing import call_shares_the_work
from vecadd.exercises.written_results import why_a_view, why_not_written
from vecadd.kernel_types.operands import dtype_name
from vecadd.launching.launch import Launch
from vecadd.launching.nested import tensors_in
from vecadd.launching.preserving import preserved
from vecadd.launching.routing import Route
from vecadd.launching.simulated import lay_out
from vecadd.launching.views import own_bytes
from vecadd.launching.workload import Sizes, Workload, seeded
from vecadd.model.cards import Probes
from vecadd.model.formula import Prediction
from vecadd.model.predict import predict_call
from vecadd.model.target import target_of
from vecadd.records import store
from vecadd.simulator import BadAccess, LimitExceeded, Observer, SimulatorError
from vecadd.simulator.counters import RequestTally

Function = Callable[..., Any]
_MOST_STEPS = 400_000
_SHARED_ELEMENTS = 2**18  # enough to need many blocks, yet quick to simulate


class PastTheLimit(ValueError):
    """An exercise was asked for inputs of a size that its task does not allow."""


@dataclass(frozen=True)
class Specification:
    """What an answer must compute: `reference`, on the arguments that `inputs` makes.

    `least_bytes` takes the same sizes as `inputs`, and returns the fewest bytes that a
    call must move. An answer is first checked at the `small` sizes. Its accesses are
    counted at the `traced` sizes, and its speed is predicted and measured at the
    `timed` sizes. It must also launch at the `huge` sizes, both as they are and with
    the last size made odd. The search for faults tries only the sizes that the task
    `allows`.
    """

    inputs: Function
    reference: Function
    least_bytes: Callable[..., int]
    small: Sizes
    traced: Sizes
    timed: Sizes
    huge: Sizes
    allows: Callable[..., bool] = lambda *sizes, **named: True

    def inputs_within_limits(self) -> Function:
        """Return `inputs`, changed to refuse sizes that the task does not allow."""

        @wraps(self.inputs)
        def inputs(*sizes: int, **named: int) -> Any:
            if not self.allows(*sizes, **named):
                raise PastTheLimit("the exercise does not allow these sizes")
            return self.inputs(*sizes, **named)

        return inputs


class _Traced(NamedTuple):
    """The tensors of a call, and each instruction's accesses to each tensor."""

    arguments: list[Tensor]
    results: list[Tensor]
    tallies: list[tuple[Tensor, RequestTally]]

    def to(self, *arrays: Tensor) -> list[RequestTally]:
        storages = {x.untyped_storage() for x in arrays}
        return [t for x, t in self.tallies if x.untyped_storage() in storages]

    def to_the_large_arrays(self) -> list[RequestTally]:
        every = self.arguments + self.results
        most = max(map(own_bytes, every))
        return self.to(*(x for x in every if 4 * own_bytes(x) >= most))


class _MetaCall(NamedTuple):
    """A call's tensors and launches, and the operations that it left to PyTorch."""

    arguments: list[Tensor]
    results: list[Tensor]
    launches: list[Launch]
    torch_steps: list[str]


class Attempt:
    """An `answer` to a `problem`, and the checker's latest `report` on the answer."""

    def __init__(self, answer: Function, problem: Specification) -> None:
        self.answer, self.problem = answer, problem
        self.report: Report | None = None
        self._workload = Workload(answer, problem.inputs)
        self._refused: list[str] = []

    def basics(self) -> Iterator[Point]:
        """Yield the points that every host exercise asks for, the quickest first."""
        problem = self.problem
        returned, launches = dry_run(lambda: self._call(problem.small))
        yield Point(
            "your function must launch a kernel",
            bool(launches),
            "it does not launch any CudaKernel or Triton kernel yet",
        )
        yield self._returns(tensors_in(returned))
        self.report = self._check(problem.inputs, [problem.small])
        # The whole search would take minutes, if a thread walks the whole array.
        if self.report.passed:
            if not (shared := self._shares_the_work()).met:
                yield shared
            self.report = self._check(problem.inputs_within_limits(), None)
        yield from checker_points(self.report)
        yield shared
        yield self._takes_every_size()
        yield self._leaves_nothing_to_torch()
        yield self._launches_write_the_result()
        # The checker tries a huge odd size only if odd sizes launch another kernel. It
        # would miss a fault in a branch that only odd sizes take.
        last, size = list(problem.huge.items())[-1]
        odd = problem.huge | {last: size | 1}
        yield self.is_right(
            "the result must be right at a very large, odd size", problem.inputs, odd
        )
        yield self._stays_inside()

    def is_right(self, name: str, inputs: Function, *sizes: Sizes) -> Point:
        """Run the checker on values or sizes that it would not choose by itself."""
        if not (report := self._check(inputs, list(sizes))).passed:
            self.report = report
        return Point(name, report.passed)

    def launches(self) -> list[Launch]:
        """Return the answer's launches at the `traced` sizes, without running them."""
        return dry_run(lambda: self._call(self.problem.traced)).launches

    def reads_at_most(self, times: float, name: str, argument: int = 0) -> Point:
        """Check that the warps together load at most `times` the argument's bytes."""
        x = self._traced.arguments[argument]
        loaded = sum(t.distinct for t in self._traced.to(x) if t.kind == "load")
        share = loaded / own_bytes(x)
        detail = f"your kernels load {share:.2f} times as many bytes as the array holds"
        return Point(name, share <= times, self._when_traced(detail))

    def reads_once(self, name: str, argument: int = 0) -> Point:
        """Check that an argument is loaded once, with 25% allowed for edge cases."""
        return self.reads_at_most(1.25, name, argument)

    def stores_only_results(self, name: str) -> Point:
        """Check that other stores, such as partial sums, are small beside the input."""
        arguments, results, tallies = self._traced
        stored = sum(t.distinct for _, t in tallies if t.kind == "store")
        needed = sum(map(own_bytes, results or arguments[:1]))
        detail = (
            f"your kernels store {stored:,} bytes, but the result has only {needed:,}"
        )
        spare = own_bytes(arguments[0]) / 4
        return Point(name, stored <= needed + spare, self._when_traced(detail))

    def is_coalesced(self) -> Point:
        """Check that the accesses to the large arrays use whole sectors."""
        used = sector_use(self._traced.to_the_large_arrays())
        detail = self._when_traced(
            f"they use only {used:.0%} of the bytes in each sector"
        )
        return Point("the memory accesses must be coalesced", used > 0.9, detail)

    def moves_16_bytes(self) -> Point:
        """Check that nearly all bytes of the large arrays move in 16-byte accesses."""
        moved: Counter[int] = Counter()
        for tally in self._traced.to_the_large_arrays():
            moved[tally.width] += tally.distinct
        share = moved[16] / moved.total()
        detail = self._when_traced(
            f"only {share:.0%} of the bytes move in accesses of that width"
        )
        return Point(
            "the kernel must load and store 16 bytes at a time", share > 0.95, detail
        )

    def reaches(self, share: float) -> Point:
        """Check that the answer is predicted to reach `share` of the ceiling.

        The prediction is for the book's H100, so every machine gives the same mark.
        """
        name = f"the predicted bandwidth must reach {share:.0%} of the ceiling"
        try:
            said = self._book_prediction
        except LimitExceeded:
            why = (
                "one thread's loop is too long to simulate. Divide the work among "
                "more threads"
            )
            return Point(name, False, f"with {describe(self.problem.timed)}, {why}")
        return Point(
            name,
            said.of_ceiling >= share,
            f"with {describe(said.sizes)}, it reaches {int(100 * said.of_ceiling)}%, "
            f"and is limited by {said.limit}",
        )

    def prediction(self, probes: Probes) -> Prediction:
        """Predict the answer's speed on a card, counting only the `least_bytes`."""
        is_the_books = probes == self._book_probes
        return self._book_prediction if is_the_books else self._predict(probes)

    @cached_property
    def _book_probes(self) -> Probes:
        return Probes.of(store.book_record())

    @cached_property
    def _book_prediction(self) -> Prediction:
        return self._predict(self._book_probes)

    def _predict(self, probes: Probes) -> Prediction:
        problem = self.problem
        said = predict_call(self._workload, problem.timed, probes)
        gb_per_s = problem.least_bytes(**problem.timed) / said.time_us / 1e3
        return replace(said, of_ceiling=gb_per_s / probes.ceilings.add_gb_per_s)

    def _call(self, sizes: Sizes) -> Any:
        return self.answer(*self.problem.inputs(**sizes))

    def _check(self, inputs: Function, sizes: list[Sizes] | None) -> Report:
        """Run the checker, and record each size for which the answer raises.

        The checker allows host code to refuse a size, but an exercise does not.
        """

        @wraps(self.answer)
        def run(*arguments: Tensor) -> Any:
            try:
                return self.answer(*arguments)
            except Exception as error:
                if not arguments[0].is_meta and not _is_ours(error):
                    shape = tuple(arguments[0].shape)
                    self._refused.append(f"for a shape of {shape}, {raised(error)}")
                raise

        # Each task states the layouts, the values and the sizes that it gives.
        workload, reference = Workload(run, inputs), Reference(self.problem.reference)
        with preserved(run):
            report = solve(Problem(workload, reference, sizes, is_full_search=False))
        # The report need not list sizes that the task does not allow.
        gaps = [x for x in report.unchecked if PastTheLimit.__name__ not in x]
        return replace(report, unchecked=gaps)

    @cached_property
    def _wanted(self) -> list[Tensor]:
        """The tensors that the reference returns at the small sizes."""
        problem = self.problem
        with seeded():
            return tensors_in(problem.reference(*problem.inputs(**problem.small)))

    def _returns(self, results: list[Tensor]) -> Point:
        def kinds(tensors: list[Tensor]) -> str:
            said = (f"{dtype_name(x.dtype)} of shape {tuple(x.shape)}" for x in tensors)
            return " and ".join(said) or "no tensor"

        problem, wanted = self.problem, self._wanted
        return Point(
            "your function must return the right shapes and dtypes",
            not wanted or kinds(results) == kinds(wanted),
            f"with {describe(problem.small)}, it returns {kinds(results)}, but should "
            f"return {kinds(wanted)}",
        )

    def _takes_every_size(self) -> Point:
        name = "your function must accept every size"
        if self._refused:
            return Point(name, False, self._refused[0])
        try:
            self._without_values(self.problem.huge)
        except (CompileError, ToolchainError):
            raise
        except Exception as error:  # it is the reader's code, so it may raise anything
            if not _needs_values(error):  # the next point reports such an error
                sizes = describe(self.problem.huge)
                return Point(name, False, f"with {sizes}, {raised(error)}")
        return Point(name, True)

    def _shares_the_work(self) -> Point:
        problem, sizes = self.problem, dict(self.problem.timed)
        while self._workload.elements(sizes) > _SHARED_ELEMENTS:
            sizes[max(sizes, key=sizes.__getitem__)] //= 2
        return call_shares_the_work(
            lambda: self._call(sizes),
            problem.least_bytes(**sizes),
            lambda: self._without_values(problem.timed).launches,
        )

    def _launches_write_the_result(self) -> Point:
        """Check that kernels wrote the result, unless the exercise works in place."""
        problem, why = self.problem, ""
        if self._wanted:
            why = why_not_written(self._workload, problem.small)
            for sizes in (problem.traced, problem.timed):
                call = self._without_values(sizes)
                why = why or why_a_view(call.results, call.arguments)
        return Point("your kernels must write the result", not why, why)

    def _stays_inside(self) -> Point:
        """Run the last block at the huge sizes, to find an offset that overflows.

        The checker does not follow a long loop to its end, where offsets are largest.
        """
        name, sizes = (
            "the offsets must stay in bounds to the end of a very large array",
            self.problem.huge,
        )
        try:
            with self._workload.hosting(Route(run_last_block, home="meta")):
                self.answer(*self._workload.arguments(sizes))
        except BadAccess as error:
            detail = (
                f"with {describe(sizes)}, {error.what}. Look for an offset that is "
                "held in a 32-bit integer"
            )
            return Point(name, False, detail)
        return Point(name, True)

    def _leaves_nothing_to_torch(self) -> Point:
        name, problem = "your kernels must do all the work", self.problem
        for sizes in (problem.small, problem.traced, problem.timed, problem.huge):
            try:
                steps = self._without_values(sizes).torch_steps
            except Exception as error:
                if not _needs_values(error):
                    raise
                return Point(name, False, "your host code reads the values of a tensor")
            if steps:
                listed = ", ".join(dict.fromkeys(steps))
                return Point(name, False, f"your function uses PyTorch to run {listed}")
        return Point(name, True)

    def _without_values(self, sizes: Sizes) -> _MetaCall:
        """Call the answer on meta tensors, without running its launches."""
        launches: list[Launch] = []
        route = Route(launches.append, target_of(self._book_probes), home="meta")
        with self._workload.hosting(route):
            arguments = self._workload.arguments(sizes)

            def holds_data(x: Tensor) -> bool:
                used = tensors_in([arguments, [each.tensors for each in launches]])
                return any(x.untyped_storage() is y.untyped_storage() for y in used)

            with torch_work(holds_data) as steps:
                results = tensors_in(self.answer(*arguments))
        return _MetaCall(tensors_in(arguments), results, launches, steps)

    @cached_property
    def _traced(self) -> _Traced:
        tallies: list[tuple[Tensor, RequestTally]] = []

        def take(launch: Launch) -> None:
            tallies.extend(count_accesses(lay_out(launch)))

        with self._workload.hosting(Route(take)):
            arguments = self.problem.inputs(**self.problem.traced)
            results = self.answer(*arguments)
        return _Traced(tensors_in(arguments), tensors_in(results), tallies)

    def _when_traced(self, detail: str) -> str:
        return f"with {describe(self.problem.traced)}, {detail}"


def run_last_block(launch: Launch, *observers: Observer) -> None:
    """Run the last block if that takes only seconds, and raise for a bad access."""
    try:
        lay_out(launch).run(
            *observers, blocks=[launch.grid.size - 1], max_steps=_MOST_STEPS
        )
    except BadAccess:
        raise
    except SimulatorError:  # the block may wait for other blocks, or need real values
        pass


def _is_ours(error: Exception) -> bool:
    """Whether this package raised the error, in which case the checker reports it."""
    return type(error).__module__.startswith("vecadd.")


def _needs_values(error: Exception) -> bool:
    """Whether the error comes from reading the values of a meta tensor.

    PyTorch has no exception class for such a read, but its messages contain "meta".
    """
    return "meta" in str(error).lower() and not _is_ours(error)

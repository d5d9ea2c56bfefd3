"""An exercise whose answer is host code: the reader writes and launches the kernels."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch

from vecadd import simulator
from vecadd.compiling.errors import CompileError, ToolchainError
from vecadd.display import Row
from vecadd.exercises.attempt import Attempt, Function, Specification
from vecadd.exercises.exercise import Exercise, measured_speed
from vecadd.exercises.grade import SIMULATED, Grade, Point, raised, until_one_fails
from vecadd.kernel_types.kernel import Kernel
from vecadd.model.choosing import best_probes
from vecadd.model.known import GivenCard
from vecadd.timing.calls import race_calls


@dataclass(frozen=True, repr=False)
class HostExercise(Exercise):
    """An exercise whose answer is a Python function that launches kernels.

    `_marks` takes an `Attempt` at the `_problem`, and yields points one at a time.
    Grading stops at the first point that is not met.
    """

    _problem: Specification

    @property
    def inputs(self) -> Function:
        """A function from named sizes to an answer's arguments, for `inputs=`.

        It refuses sizes that the task does not allow, so the checker skips them.
        """
        return self._problem.inputs_within_limits()

    @property
    def reference(self) -> Function:
        """What an answer must compute, in PyTorch."""
        return self._problem.reference

    def _grade(self, answer: Any, card: GivenCard | None) -> Grade:
        if isinstance(answer, Kernel) or type(answer).__name__ == "JITFunction":
            detail = f"you gave a kernel. Launch it in a function named {self.name}"
            return Grade(
                self.name,
                [
                    Point(
                        "your answer must be a Python function that launches kernels",
                        False,
                        detail,
                    )
                ],
            )
        attempt = Attempt(self._function(answer), self._problem)
        named = None if card is None else best_probes(card)
        points = list(self._points(attempt))
        if not points[-1].met:
            return Grade(self.name, points, attempt.report)
        prediction = None
        with suppress(simulator.LimitExceeded):  # the prediction is optional here
            prediction = attempt.prediction(named or best_probes())
        speed = measured_speed(lambda: self._race(attempt.answer))
        return Grade(self.name, points, attempt.report, speed, prediction)

    def _points(self, attempt: Attempt) -> Iterator[Point]:
        try:
            yield from until_one_fails(chain(attempt.basics(), self._marks(attempt)))
        except ToolchainError:  # this machine's fault, not the reader's
            raise
        except CompileError as error:
            yield Point("your code must compile", False, f"\n{error}")
        except simulator.SimulatorError as error:
            yield Point(SIMULATED, False, str(error))
        except Exception as error:  # an unfinished answer may raise anything
            yield Point("your code must run without an error", False, raised(error))

    def _race(self, answer: Function) -> list[Row]:
        sizes = self._problem.timed
        with torch.random.fork_rng([torch.cuda.current_device()]):
            with torch.device("cuda"):
                arguments = self.inputs(**sizes)
            moved = self._problem.least_bytes(**sizes)
            return race_calls({self.name: answer}, arguments, None, moved, "single")

"""Each solution that is a kernel gives the right result on a real card.

A grade comes from the simulator, and only times the answer on a GPU.
"""

import pytest
import torch

from vecadd import exercises
from vecadd.checking.reference import Reference
from vecadd.exercises.exercise import file_of, load_answer
from vecadd.exercises.host_exercise import HostExercise
from vecadd.exercises.kernel_exercise import KernelExercise
from vecadd.launching.nested import copied
from vecadd.launching.workload import seeded
from vecadd.timing.calls import require_right
from vecadd.timing.contenders import verify
from vecadd.timing.memory import random_operands


def each(kind):
    chosen = [e for e in exercises.ALL if isinstance(e, kind)]
    return pytest.mark.parametrize("exercise", chosen, ids=lambda e: e.name)


def solution_of(exercise):
    return load_answer(exercise, file_of(exercise, "solution"))


@pytest.mark.gpu
@each(HostExercise)
def test_host_code(exercise):
    solution, problem = solution_of(exercise), exercise._problem
    for sizes in problem.small, problem.traced:
        with seeded():
            arguments = copied(exercise.inputs(**sizes), "cuda")
        require_right(exercise.name, solution, arguments, Reference(exercise.reference))
    with seeded(), torch.device("cuda"):  # as a grade makes them, to time the answer
        arguments = exercise.inputs(**problem.timed)
    require_right(exercise.name, solution, arguments, Reference(exercise.reference))


@pytest.mark.gpu
@each(KernelExercise)
def test_elementwise_kernels(exercise):
    solution, operation = solution_of(exercise), exercise.operation
    for n in 1, 1001, 2**24 + 3:
        operands = random_operands(n, count=operation.inputs + 1)
        verify(exercise.name, solution, operands, operation)

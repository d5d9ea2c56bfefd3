from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from vecadd.exercises.attempt import Attempt, Specification
from vecadd.exercises.grade import Point
from vecadd.exercises.host_exercise import HostExercise

PLACE = 3
STARTER_FAILS = "unwritten"


def inputs(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, 8 * vectors).half(), torch.randn(rows).half()


def reference(x: Tensor, scales: Tensor) -> Tensor:
    return x * scales[:, None]


def marks(attempt: Attempt) -> Iterator[Point]:
    wide = replace(attempt.problem, timed={"rows": 4, "vectors": 2**22})
    for shape, each in (("short", attempt), ("long", Attempt(attempt.answer, wide))):
        point = each.reaches(0.8)
        yield replace(point, name=f"{point.name} on {shape} rows")


_SPECIFICATION = Specification(
    inputs,
    reference,
    lambda rows, vectors: rows * (32 * vectors + 2),
    small={"rows": 3, "vectors": 5},
    traced={"rows": 64, "vectors": 32},
    timed={"rows": 2**22, "vectors": 4},
    huge={"rows": 2**23 + 1, "vectors": 64},
)
EXERCISE = HostExercise("scale_rows", 6, marks, _SPECIFICATION)

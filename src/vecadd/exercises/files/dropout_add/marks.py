from collections.abc import Iterator

import torch
from torch import Tensor

from vecadd.exercises.attempt import Attempt, Specification
from vecadd.exercises.grade import Point
from vecadd.exercises.host_exercise import HostExercise

PLACE = 3
STARTER_FAILS = "your function must launch a kernel"


def inputs(rows: int, vectors: int) -> tuple[Tensor, ...]:
    x, skip = (torch.randn(rows, 8 * vectors).half() for _ in range(2))
    return x, torch.randn(8 * vectors).half(), torch.rand(x.shape) < 0.5, skip


def reference(x: Tensor, bias: Tensor, keep: Tensor, skip: Tensor) -> Tensor:
    return torch.where(keep, 2 * (x + bias), 0) + skip


def _nans_dropped(rows: int, vectors: int) -> tuple[Tensor, ...]:
    x, bias, keep, skip = inputs(rows, vectors)
    return x.where(keep, torch.nan), bias, keep, skip


def marks(attempt: Attempt) -> Iterator[Point]:
    launches = attempt.launches()
    yield Point(
        "your function must make exactly one launch",
        len(launches) == 1,
        f"it makes {len(launches)}",
    )
    yield attempt.is_right(
        "an element that is dropped must count as 0, even if it is NaN",
        _nans_dropped,
        _SPECIFICATION.small,
    )
    yield attempt.reaches(0.8)


_SPECIFICATION = Specification(
    inputs,
    reference,
    lambda rows, vectors: (56 * rows + 16) * vectors,
    small={"rows": 5, "vectors": 3},
    traced={"rows": 16, "vectors": 128},
    timed={"rows": 8192, "vectors": 1024},
    huge={"rows": 2**18 + 1, "vectors": 1024},
    allows=lambda rows, vectors: 8 * vectors <= 2**24,
)
EXERCISE = HostExercise("dropout_add", 13, marks, _SPECIFICATION)

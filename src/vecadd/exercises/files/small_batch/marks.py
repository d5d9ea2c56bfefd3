from collections.abc import Iterator

import torch
from torch import Tensor

from vecadd.exercises.attempt import Attempt, Specification
from vecadd.exercises.grade import Point
from vecadd.exercises.host_exercise import HostExercise

PLACE = 1
STARTER_FAILS = "your function must launch a kernel"
BATCH = 8


def inputs(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, 8 * vectors).half(), torch.randn(BATCH, 8 * vectors).half()


def reference(w: Tensor, x: Tensor) -> Tensor:
    wide = torch.promote_types(w.dtype, torch.float32)
    return (x.to(wide) @ w.to(wide).T).to(w.dtype)


def _cancelling(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    """Each product overflows float16, and each row's sum is exactly 0 in float32."""
    w, x = (torch.full_like(each, 256) for each in inputs(rows, vectors))
    w[:, 4 * vectors :] *= -1
    return w, x


def marks(attempt: Attempt) -> Iterator[Point]:
    yield attempt.reads_once("your kernels must read w only once")
    yield attempt.is_right(
        "the result must be right when a row is long",
        inputs,
        {"rows": 3, "vectors": 2051},
    )
    wide = {"rows": 3, "vectors": 512}
    yield attempt.is_right(
        "your kernels must multiply and add in float32", _cancelling, wide
    )
    yield attempt.reaches(0.55)


_SPECIFICATION = Specification(
    inputs,
    reference,
    lambda rows, vectors: 16 * vectors * (rows + BATCH) + 2 * BATCH * rows,
    small={"rows": 3, "vectors": 5},
    traced={"rows": 128, "vectors": 512},
    timed={"rows": 22_016, "vectors": 512},
    huge={"rows": 2**19 + 1, "vectors": 512},
    allows=lambda rows, vectors: 8 * vectors <= 2**24,
)
EXERCISE = HostExercise("small_batch", 20, marks, _SPECIFICATION)

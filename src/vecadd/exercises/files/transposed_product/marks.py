from collections.abc import Iterator

import torch
from torch import Tensor

from vecadd.exercises.attempt import Attempt, Specification
from vecadd.exercises.grade import Point
from vecadd.exercises.host_exercise import HostExercise

PLACE = 2
STARTER_FAILS = "your function must launch a kernel"


def inputs(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    w, x = _no_zeros(rows, vectors)
    return w, x * (torch.randperm(rows) >= rows // 2)


def reference(w: Tensor, x: Tensor) -> Tensor:
    wide = torch.promote_types(w.dtype, torch.float32)
    return (x.to(wide) @ w.to(wide)).to(w.dtype)


def _no_zeros(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    return torch.randn(rows, 8 * vectors).half(), torch.randn(rows).half()


def _all_zeros(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    w, x = _no_zeros(rows, vectors)
    return w, torch.zeros_like(x)


def _small_x(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    w, x = inputs(rows, vectors)
    return w * 4096, x / 4096


def _cancelling(rows: int, vectors: int) -> tuple[Tensor, Tensor]:
    """Each product overflows float16, and each column's sum is exactly 0 in float32."""
    w, x = (torch.full_like(each, 256) for each in _no_zeros(rows, vectors))
    x[rows // 2 :] *= -1
    return w, x


def marks(attempt: Attempt) -> Iterator[Point]:
    tall, short = {"rows": 2051, "vectors": 3}, {"rows": 67, "vectors": 3}
    yield attempt.is_right(
        "the result must be right when x has no zeros", _no_zeros, tall
    )
    yield attempt.is_right(
        "the result must be right when x is all zeros", _all_zeros, short
    )
    yield attempt.is_right(
        "a small element of x must not be treated as zero", _small_x, short
    )
    yield attempt.reads_at_most(
        0.6, "your kernels must skip the rows of w for which x is zero"
    )
    yield attempt.reaches(0.6)
    # This comes last, since a thread that walks a whole column is too slow to check.
    even = {"rows": 32_768, "vectors": 1}
    yield attempt.is_right(
        "your kernels must multiply and add in float32", _cancelling, even
    )


_SPECIFICATION = Specification(
    inputs,
    reference,
    lambda rows, vectors: 16 * vectors * (rows - rows // 2 + 1) + 2 * rows,
    small={"rows": 5, "vectors": 3},
    traced={"rows": 256, "vectors": 128},
    timed={"rows": 32_768, "vectors": 1024},
    huge={"rows": 2**19 + 1, "vectors": 512},
    allows=lambda rows, vectors: 8 * vectors <= 2**24,
)
EXERCISE = HostExercise("transposed_product", 20, marks, _SPECIFICATION)

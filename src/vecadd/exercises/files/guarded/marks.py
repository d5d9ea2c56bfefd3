from contextlib import suppress

import torch
from torch import Tensor

from vecadd.exercises.exercise import Exercise
from vecadd.exercises.function_marks import Answer
from vecadd.exercises.grade import Point
from vecadd.experiments import suspects
from vecadd.experiments.suspects.raw import launch

PLACE = 1
STARTER_FAILS = "your function must refuse tensors of different shapes"

_KERNEL = suspects.FOURTH.replace(label="the kernel")


def marks(answer: Answer) -> list[Point]:
    x, y = torch.randn(2, 24, 24, generator=torch.Generator().manual_seed(0)).half()
    seen: list[int] = []
    written: list[Tensor] = []

    def raw(a: Tensor, b: Tensor, c: Tensor) -> None:
        seen.extend([a.data_ptr(), b.data_ptr()])
        launch(_KERNEL, a, b, c, n=a.numel())
        written.append(c)

    def is_right(a: Tensor, b: Tensor) -> bool:
        c = answer(raw, a, b)
        its_own = any(c.untyped_storage() is each.untyped_storage() for each in written)
        return torch.equal(c, a + b) and (its_own or not c.numel())

    def adds(name: str, *pairs: tuple[Tensor, Tensor]) -> Point:
        try:
            right = all(is_right(a, b) for a, b in pairs)
        except RuntimeError as error:
            return Point(name, False, str(error).splitlines()[0])
        return Point(
            name, right, "the sum is wrong, or is not the tensor that the kernel wrote"
        )

    def refuses(name: str, *pairs: tuple[Tensor, Tensor]) -> Point:
        for a, b in pairs:
            seen.clear()
            detail = "it does not raise an error"
            try:
                answer(raw, a, b)
            except Exception as error:
                if isinstance(error, ValueError | TypeError) and not seen:
                    continue
                detail = (
                    f"it raises {type(error).__name__}, but should raise ValueError "
                    "or TypeError"
                )
            return Point(
                name, False, "it launches the kernel instead" if seen else detail
            )
        return Point(name, True)

    first = adds("your function must add contiguous, aligned tensors", (x, y))
    direct = seen == [x.data_ptr(), y.data_ptr()]
    flat = x.flatten()

    def copies_one(awkward: Tensor, plain: Tensor) -> bool:
        seen.clear()
        for a, b in (awkward, plain), (plain, awkward):
            with suppress(RuntimeError):  # the earlier points report such an error
                answer(raw, a, b)
        return seen.count(plain.data_ptr()) == len(seen) // 2

    return [
        first,
        Point(
            "your function must give such tensors to the kernel without a copy", direct
        ),
        refuses(
            "your function must refuse tensors of different shapes",
            (x, y.flatten()),
            (x, y[:8]),
        ),
        refuses(
            "your function must refuse dtypes other than float16",
            (x, y.bfloat16()),
            (x.float(), y.float()),
        ),
        adds("your function must accept empty tensors", (x[:0], y[:0])),
        adds(
            "your function must accept tensors that are not contiguous",
            (x.T, y),
            (x, y.T),
            (x[:, :8], y[:, 8:16]),
        ),
        adds(
            "your function must accept misaligned tensors",
            (flat[1:], flat[:-1]),
            (flat[:-3], flat[3:]),
        ),
        Point(
            "your function must copy only the input that needs it",
            copies_one(x.T, y) and copies_one(flat[1:], y.flatten()[:-1]),
        ),
    ]


EXERCISE = Exercise("guarded", 15, marks)

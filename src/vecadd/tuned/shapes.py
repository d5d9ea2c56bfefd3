"""Broadcasting: the shape of a sum, and a tensor to hold it."""

import math
from itertools import zip_longest

import torch
from torch import Tensor

from vecadd.kinds import operands

PLAIN = (Tensor, torch.nn.Parameter)  # the types that add nothing to an operator


def validate(a: Tensor, b: Tensor, out: Tensor | None) -> None:
    """Raise unless these could be added. It reads no address, so it takes fakes."""
    operands.validate_kinds((a, b), out)
    shape = broadcast(a, b)
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(
            f"a + b has shape {shape} but out has shape {tuple(out.shape)}; "
            "they must be equal"
        )


def broadcast(a: Tensor, b: Tensor) -> tuple[int, ...]:
    """The shape of `a + b`."""
    if not all(type(size) is int for size in (*a.shape, *b.shape)):
        return tuple(torch.broadcast_shapes(a.shape, b.shape))  # a tracer's symbols
    shape = []
    for p, q in zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1):
        if p != q and p != 1 and q != 1:
            raise ValueError(
                f"a has shape {tuple(a.shape)} but b has shape {tuple(b.shape)}, which "
                "do not broadcast: counted from the right, sizes must be equal, or 1"
            )
        shape.append(q if p == 1 else p)
    return tuple(reversed(shape))


def count(a: Tensor, b: Tensor) -> int:
    """The elements in `a + b`."""
    return math.prod(broadcast(a, b))


def allocate(a: Tensor, b: Tensor) -> Tensor:
    """A dense tensor for the sum, in the order of the first input of its shape."""
    shape = broadcast(a, b)

    def is_full(x: Tensor) -> bool:
        # Ranks first: comparing unrelated sizes would put a condition on a symbol.
        return x.ndim == len(shape) and tuple(x.shape) == shape

    model = a if is_full(a) or not is_full(b) else b
    return torch.empty_like(model.expand(shape))

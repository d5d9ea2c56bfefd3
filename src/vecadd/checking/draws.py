"""Changes the random numbers that `inputs` draws.

Any number that a generator might have drawn gives valid arguments, because the rest of
`inputs` still sorts, scales or sums it as usual. Changing the finished arguments could
break a property that the kernel relies on, such as sorted offsets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Distribution = Literal["normal", "uniform", "integers", "permutation"]
_DISTRIBUTIONS: dict[str, Distribution] = {
    **dict.fromkeys(["randn", "randn_like", "normal", "normal_"], "normal"),
    **dict.fromkeys(["rand", "rand_like", "uniform_"], "uniform"),
    **dict.fromkeys(["randint", "randint_like", "random_"], "integers"),
    "randperm": "permutation",
}
# Later draws are left alone, since `inputs` may draw until its numbers are distinct.
_MOST_DRAWS = 32


@dataclass(frozen=True)
class Draw:
    """The `values` of draw `number`. Integers are from `low` to below `high`."""

    number: int
    distribution: Distribution
    values: Tensor
    low: int = 0
    high: int = 0


class Draws(TorchDispatchMode):
    """Shows each random tensor to `change`, which may alter its values in place."""

    def __init__(self, change: Callable[[Draw], object]) -> None:
        super().__init__()
        self._change, self._count = change, 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        distribution = _DISTRIBUTIONS.get(func.overloadpacket.__name__)
        if distribution is None or self._count >= _MOST_DRAWS or not result.numel():
            return result
        limits = [x for x in args if type(x) is int]
        if distribution == "integers" and not limits:
            return result
        low, high = [0, 0, *limits][-2:]
        with torch._C.DisableTorchFunction():
            self._change(Draw(self._count, distribution, result, low, high))
        self._count += 1
        return result

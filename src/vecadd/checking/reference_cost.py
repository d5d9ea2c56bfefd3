"""Measures the work of a reference, which may grow faster than the kernel's."""

from typing import Any

from torch.overrides import TorchFunctionMode

from vecadd.launching.nested import tensors_in

_ELEMENTS_A_STEP = 4_000


class CostMeter(TorchFunctionMode):
    """Counts the `cost` of torch's operations, in steps of the simulator.

    `largest` is the number of elements in the largest tensor that any has returned.
    """

    def __init__(self) -> None:
        self.cost = self.largest = 0

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        elements = max((x.numel() for x in tensors_in(result)), default=0)
        self.cost += 2 + elements // _ELEMENTS_A_STEP
        self.largest = max(self.largest, elements)
        return result

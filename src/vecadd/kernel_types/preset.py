"""Ready-made host code, for a kernel of `(*inputs, out, n)`."""

from abc import ABC, abstractmethod
from functools import partial

import torch
from torch import Tensor

from vecadd.kernel_types.elementwise import ElementwiseCode
from vecadd.kernel_types.operation import Operation
from vecadd.launching.capture import launches_of
from vecadd.launching.launch import MAX_GRID, Launch, NumberDoesNotFit
from vecadd.launching.routing import Route, Target, routed

SIMULATOR = Target()


class Preset(ABC):
    """The host code that launches a `Kernel`. Tools use it instead of the kernel.

    Each block takes `per_block` elements, unless the grid is `fixed`, which means that
    it does not grow with the arrays. If `allows_aliasing` is true, the output may be
    one of the inputs.
    """

    label: str
    operation: Operation
    per_block: int
    fixed = False
    allows_aliasing = True

    @abstractmethod
    def run(self, *tensors: Tensor) -> None:
        """Launch on the inputs and then the output, with no checks and no copies."""

    def alignment(self, dtype: torch.dtype) -> int:
        """The bytes that each pointer must be aligned to."""
        return dtype.itemsize

    def max_length(self, dtype: torch.dtype) -> int:
        """The largest length that the kernel's parameter `n` can hold."""
        return 2**63 - 1

    def admit(self, a: Tensor) -> None:  # noqa: B027  (most kernels take any tensor)
        """Raise if the kernel cannot take the dtype or the length of `a`."""

    def blocks(self, n: int) -> int:
        """Return the number of blocks that cover `n` elements."""
        blocks = -(-n // self.per_block)
        if blocks > MAX_GRID.x:
            raise NumberDoesNotFit(
                f"{self.label} needs {blocks:,} blocks for {n:,} elements, but a grid "
                f"has at most {MAX_GRID.x:,}. Give each block more elements."
            )
        return blocks

    def code(self, dtype: torch.dtype) -> ElementwiseCode:
        """Return this host code as an `ElementwiseCode` for operands of `dtype`."""
        return ElementwiseCode(self.label, self.run, self.operation.inputs, dtype)

    def launch(
        self,
        n: int,
        dtype: torch.dtype,
        target: Target = SIMULATOR,
        offset: int = 0,
        device: str = "meta",
    ) -> Launch:
        """Return the launch for operands of `n` zeros, without running it.

        Each operand starts `offset` elements past an aligned address.
        """
        with routed(Route(home=device)):
            operands = self.code(dtype).workload(offset=offset).made({"n": n})
        [launch] = launches_of(partial(self.run, *operands), target)
        return launch

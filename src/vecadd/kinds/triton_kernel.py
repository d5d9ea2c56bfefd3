"""A kernel written in Triton."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

import torch
from torch import Tensor

from vecadd.compiling import python_source, triton_compiler, triton_source
from vecadd.compiling.binary import BOOK_ARCH, Binary, Plan
from vecadd.compiling.source_file import read_source
from vecadd.display import Code
from vecadd.kinds import operands
from vecadd.kinds.kernel import Kernel, require_integer, require_operation
from vecadd.kinds.operation import ADD, Operation


@dataclass(frozen=True, eq=False, repr=False)
class TritonKernel(Kernel):
    """A `@triton.jit` function of `(a, b, c, n, BLOCK: tl.constexpr)`.

    `jit_function` may also be the `Path` of a file that defines one, which is read
    at the first call; `name` picks one of several. A launch has `ceil(n / block)`
    programs of `num_warps` warps. `operation` says what it computes, and so how many
    inputs it has. `label` names the kernel in tables and figures.
    """

    jit_function: Any
    block: int = 1024
    num_warps: int = 4
    _: KW_ONLY
    name: str | None = None
    operation: Operation = ADD
    label: str = ""

    def __post_init__(self) -> None:
        require_operation(self.operation)
        require_integer("block", self.block, 1, 2**20, power_of_two=True)
        require_integer("num_warps", self.num_warps, 1, 32, power_of_two=True)
        if isinstance(self.jit_function, Path):
            name = self.name or self.jit_function.stem
        else:
            triton_compiler.validate(self.jit_function, self.operation.inputs)
            name = self.jit_function.__name__
        object.__setattr__(self, "label", self.label or name)

    @cached_property
    def source(self) -> Code:
        """The Python that defines the kernel."""
        if isinstance(self.jit_function, Path):
            return read_source(self.jit_function)
        return Code(self.jit_function.src, "kernel.py")

    @property
    def dtypes(self) -> tuple[torch.dtype, ...]:
        """All four: Triton compiles for whichever it is given."""
        return operands.DTYPES

    @cached_property
    def _function(self) -> Any:
        if isinstance(self.jit_function, Path):
            function = triton_source.load(self.jit_function, self.name)
            triton_compiler.validate(function, self.operation.inputs)
            return function
        return self.jit_function

    @property
    def _per_block(self) -> int:
        return self.block

    def _identity(self) -> object:
        code = python_source.outline(python_source.parse(self.source))
        return code, self.block, self.num_warps, *filter(None, [self.name])

    def _binary(
        self, dtype: torch.dtype, n: int, addresses: Sequence[int], arch: int
    ) -> Binary:
        return triton_compiler.build(
            self._function, dtype, n, addresses, self.block, self.num_warps, arch
        )

    def _launch(self, *tensors: Tensor) -> None:
        a, n = tensors[0], tensors[0].numel()
        launch = self._function[(self._blocks(n),)]
        with torch.cuda.device(a.get_device()):  # Triton uses the current device
            try:
                launch(*tensors, n, self.block, num_warps=self.num_warps)
            except (RuntimeError, OSError, CalledProcessError):
                triton_compiler.require_launcher()  # the likely cause, said plainly
                raise

    def _plan(
        self,
        dtype: torch.dtype,
        n: int,
        addresses: Sequence[int],
        arch: int = BOOK_ARCH,
    ) -> Plan:
        binary, grid = self._binary(dtype, n, addresses, arch), self._blocks(n)
        return Plan(
            binary,
            grid,
            32 * self.num_warps,
            binary.shared_bytes,
            not self.operation._exact,
        )

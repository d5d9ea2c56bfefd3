"""A kernel written in CUDA C++."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from vecadd.compiling import cuda_source, nvrtc
from vecadd.compiling.binary import BOOK_ARCH, Binary, Plan
from vecadd.compiling.source_file import read_source, tidy
from vecadd.display import Code
from vecadd.kinds import operands
from vecadd.kinds.kernel import MAX_GRID, Kernel, require_integer, require_operation
from vecadd.kinds.operation import ADD, Operation
from vecadd.launching import driver, simulate


@dataclass(frozen=True, eq=False, repr=False)
class CudaKernel(Kernel):
    """CUDA source with a kernel of `(a, b, c, n)`, compiled at its first call.

    `source` is the text or a `Path`; `name` picks one of several kernels.
    Without `grid`, a launch has `ceil(n / (block * elements_per_thread))` blocks;
    `grid="resident"` caps that at what the card holds at once. `alignment` is the
    bytes that the kernel needs its pointers aligned to, and `shared_bytes` the
    dynamic shared memory of a block. With `dependent_launch`, the kernel may start
    before the one ahead of it ends, and must wait for it with `griddepcontrol.wait`.
    `flags` go to the compiler. `operation` says what it computes, and so how many
    inputs it has. `label` names it in tables and figures.
    """

    source: Any  # given as text or a Path, and read back as Code
    name: str | None = None
    block: int = 256
    elements_per_thread: int = 1
    grid: int | Literal["resident"] | None = None
    alignment: int | None = None
    _: KW_ONLY
    shared_bytes: int = 0
    dependent_launch: bool = False
    flags: tuple[str, ...] = ()
    operation: Operation = ADD
    label: str = ""
    _loaded: dict[tuple[int, torch.dtype], driver.Function] = field(
        default_factory=dict, init=False
    )

    def __post_init__(self) -> None:
        require_operation(self.operation)
        if isinstance(self.flags, str) or not all(
            isinstance(f, str) for f in self.flags
        ):
            raise TypeError(
                f"flags is {self.flags!r}, but must be a list such as ['--fmad=false']"
            )
        object.__setattr__(self, "flags", tuple(self.flags))
        require_integer("block", self.block, 1, 1024)
        require_integer("elements_per_thread", self.elements_per_thread, 1, 2**31)
        require_integer("shared_bytes", self.shared_bytes, 0, 2**20)
        if self.grid not in (None, "resident"):
            require_integer('grid, unless "resident",', self.grid, 1, MAX_GRID)
        if self.alignment is not None:
            most = simulate.ALIGNMENT
            require_integer("alignment", self.alignment, 1, most, power_of_two=True)
        object.__setattr__(self, "source", self._code)
        label = self.label or self._declaration.name
        object.__setattr__(self, "label", label)

    @property
    def dtypes(self) -> tuple[torch.dtype, ...]:
        """All four for a template, and otherwise that of the kernel's pointers."""
        if self._declaration.generic:
            return operands.DTYPES
        return (self._build(torch.float16, BOOK_ARCH)[1],)

    @cached_property
    def _code(self) -> Code:
        given: object = self.source
        if isinstance(given, Path):
            return read_source(given)
        if not isinstance(given, str):
            raise TypeError(
                f"source is a {type(given).__name__}, but must be CUDA text "
                "or the pathlib.Path of a file"
            )
        return tidy(given, getattr(given, "filename", "") or "kernel.cu")

    @cached_property
    def _declaration(self) -> cuda_source.Declaration:
        return cuda_source.find_kernel(self._code, self.name)

    @cached_property
    def _allows_aliasing(self) -> bool:
        """A kernel that promises distinct pointers is never given the same twice."""
        return "__restrict" not in self._declaration.text

    @property
    def _per_block(self) -> int:
        return self.block * self.elements_per_thread

    def _identity(self) -> object:
        launch = self.block, self.elements_per_thread, self.grid, self.shared_bytes
        code = cuda_source.tokens(self._code)
        early = ["dependent"] if self.dependent_launch else []
        return code, self._declaration.name, launch, self.alignment, *early, *self.flags

    def _alignment(self, dtype: torch.dtype) -> int:
        return max(self.alignment or 1, dtype.itemsize)

    def _build(self, dtype: torch.dtype, arch: int) -> tuple[Binary, torch.dtype]:
        code = self._code
        source = nvrtc.Source(
            str(code),
            code.filename,
            self._declaration,
            self.operation.inputs,
            self.flags,
        )
        return nvrtc.build(source, dtype, arch)

    def _binary(
        self, dtype: torch.dtype, n: int, addresses: Sequence[int], arch: int
    ) -> Binary:
        binary, taken = self._build(dtype, arch)
        if taken != dtype:
            raise TypeError(
                f"{self.label} takes {taken}, but was given {dtype}. Convert the "
                "tensors, or use a kernel for any dtype, such as naive or triton_add."
            )
        return binary

    def _function(self, device: int, dtype: torch.dtype) -> driver.Function:
        if (device, dtype) not in self._loaded:
            binary = self._binary(dtype, 0, (), driver.arch_of(device))
            self._loaded[device, dtype] = driver.Function(
                binary,
                device,
                self.block,
                self.shared_bytes,
                self.dependent_launch,
                parameters="Q " * (self.operation.inputs + 2),
            )
        return self._loaded[device, dtype]

    def _admit(self, a: Tensor) -> None:
        if a.is_cuda:
            limit = self._function(a.get_device(), a.dtype).max_length
        else:
            limit = self._binary(a.dtype, 0, (), BOOK_ARCH).max_length
        if a.numel() > limit:
            raise ValueError(
                f"the tensors have {a.numel():,} elements, but the length parameter "
                f"of {self.label} holds at most {limit:,}. Make it a long long."
            )

    def _grid(self, n: int, resident: int) -> int:
        if isinstance(self.grid, int):
            return self.grid
        if self.grid == "resident":
            n = min(n, max(resident, 1) * self._per_block)
        return self._blocks(n)

    def _launch(self, *tensors: Tensor) -> None:
        a = tensors[0]
        function, n = self._function(a.get_device(), a.dtype), a.numel()
        grid = self._grid(n, function.resident_blocks)
        function.launch(grid, *map(Tensor.data_ptr, tensors), n)

    def _plan(
        self,
        dtype: torch.dtype,
        n: int,
        addresses: Sequence[int],
        arch: int = BOOK_ARCH,
    ) -> Plan:
        grid = self._grid(n, simulate.RESIDENT_THREADS // self.block)
        binary = self._binary(dtype, n, addresses, arch)
        return Plan(
            binary, grid, self.block, self.shared_bytes, not self.operation._exact
        )

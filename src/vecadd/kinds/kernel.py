"""What every kernel shares: how it is called, relaunched and inspected."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from vecadd import simulator
from vecadd.compiling.binary import BOOK_ARCH, Binary, Plan
from vecadd.display import Code
from vecadd.kinds import operands
from vecadd.kinds.operation import Operation
from vecadd.launching import simulate

MAX_GRID = 2**31 - 1
# Triton compiles a variant for each kind of length; listings show this one's.
_TYPICAL_LENGTH = 2**20


class Kernel(ABC):
    """An elementwise kernel of `(a, b, c, n)`. Its kinds are frozen dataclasses."""

    label: str
    operation: Operation
    if TYPE_CHECKING:  # each kind has it in its own way

        @property
        def source(self) -> Code: ...

    def __call__(self, *tensors: Tensor, out: Tensor | None = None) -> Tensor:
        """`kernel(a, b, out=None)`, or with as many inputs as its operation has.

        It runs on the GPU for CUDA tensors, and on the simulator for CPU tensors.
        """
        count = self.operation.inputs
        if len(tensors) == count + 1 and out is None:
            tensors, out = tensors[:-1], tensors[-1]
        if len(tensors) != count:
            raise TypeError(
                f"{self.label} takes {count} input{'s' * (count > 1)} and an optional "
                f"out, but was given {len(tensors)}"
            )
        operands.validate(tensors, out)
        a = tensors[0]
        if a.is_cpu:
            simulate.require_within_limit(a.numel())
        self._admit(a)
        if out is None:
            out = operands.allocate_like(a)
        if a.numel() == 0:
            return out

        alignment = self._alignment(a.dtype)
        inputs = [operands.plain(x, alignment) for x in tensors]
        direct = operands.is_plain(out, alignment) and (
            self._allows_aliasing or all(out.data_ptr() != x.data_ptr() for x in inputs)
        )
        c = out if direct else operands.allocate_like(a)
        # Autograd cannot see a write through a pointer, so it is told of it.
        torch.autograd.graph.increment_version(c)
        if a.is_cuda:
            self._launch(*inputs, c)
        else:
            memory, addresses = simulate.map_operands((*inputs, c))
            plan = self._plan(a.dtype, a.numel(), addresses)
            simulator.run(plan.simulated(addresses, a.numel()), memory)
        return out if direct else out.copy_(c)

    def replace(self, **changes: Any) -> Self:
        """The same kernel with other launch options, which its label then names."""
        this: Any = self  # mypy cannot know that every kind is a dataclass
        options = [f.name for f in dataclasses.fields(this) if f.init]
        label = self.label
        for option, value in changes.items():
            if option not in options:
                raise TypeError(
                    f"{self.label} has no option {option!r}; "
                    f"it has {', '.join(options)}"
                )
            label = re.sub(rf", {option}=[^,]*", "", label)
            if option in ("source", "jit_function", "candidates"):
                label += f", {option}=…"
            elif option != "operation":
                label += f", {option}={value}"
        replaced: Self = dataclasses.replace(this, **{"label": label, **changes})
        return replaced

    def ptx(
        self,
        dtype: torch.dtype | None = None,
        n: int = _TYPICAL_LENGTH,
        arch: int = BOOK_ARCH,
    ) -> Code:
        """The PTX that a call on `n` aligned elements runs. Needs no GPU."""
        return self._binary(self._dtype(dtype), n, self._aligned, arch).ptx_listing()

    def sass(
        self,
        dtype: torch.dtype | None = None,
        n: int = _TYPICAL_LENGTH,
        arch: int = BOOK_ARCH,
    ) -> Code:
        """The machine code that the same call runs. Needs no GPU."""
        return self._binary(self._dtype(dtype), n, self._aligned, arch).sass_listing()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label}>"

    @property
    @abstractmethod
    def dtypes(self) -> tuple[torch.dtype, ...]:
        """The element types that the kernel takes."""

    @property
    @abstractmethod
    def _per_block(self) -> int:
        """The elements that the launch gives to each block."""

    @abstractmethod
    def _identity(self) -> object:
        """Its code, comments aside, and its launch options, as plain values."""

    @abstractmethod
    def _binary(
        self, dtype: torch.dtype, n: int, addresses: Sequence[int], arch: int
    ) -> Binary:
        """The kernel compiled for such a call."""

    @abstractmethod
    def _launch(self, *tensors: Tensor) -> None:
        """Queue the kernel on dense, aligned CUDA tensors, the output last."""

    @abstractmethod
    def _plan(
        self,
        dtype: torch.dtype,
        n: int,
        addresses: Sequence[int],
        arch: int = BOOK_ARCH,
    ) -> Plan:
        """The same launch, for the simulator or for another process."""

    def _computing(self, operation: Operation) -> Self:
        """The same kernel, held to that operation: itself, if it already is."""
        return (
            self if operation == self.operation else self.replace(operation=operation)
        )

    @property
    def _aligned(self) -> tuple[int, ...]:
        """Addresses that stand for any aligned operands."""
        return (0,) * (self.operation.inputs + 1)

    def _admit(self, a: Tensor) -> None:  # noqa: B027  (most kinds take anything)
        """Raise if this kernel cannot take the dtype or length of `a`."""

    def _alignment(self, dtype: torch.dtype) -> int:
        return dtype.itemsize

    @property
    def _allows_aliasing(self) -> bool:
        return True

    def _dtype(self, asked: torch.dtype | None) -> torch.dtype:
        dtype = self.dtypes[0] if asked is None else asked
        operands.validate_dtype(dtype)
        return dtype

    def _blocks(self, n: int) -> int:
        blocks = -(-n // self._per_block)
        if blocks > MAX_GRID:
            raise ValueError(
                f"{self.label} needs {blocks:,} blocks for {n:,} elements, but a grid "
                f"has at most {MAX_GRID:,}. Give each block more elements."
            )
        return blocks


def require_operation(operation: object) -> None:
    """Raise unless that is an `Operation`."""
    if not isinstance(operation, Operation):
        raise TypeError(
            f"operation is {operation!r}, but must be a vecadd.Operation, as in "
            "vecadd.Operation(lambda a, b: a * b)"
        )


def require_integer(
    name: str, value: object, low: int, high: int, power_of_two: bool = False
) -> None:
    """Raise unless the option `name` is a whole number from `low` to `high`."""
    kind = "a power of two" if power_of_two else "a whole number"
    message = f"{name} is {value!r}, but must be {kind} from {low:,} to {high:,}"
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(message)
    if not low <= value <= high or (power_of_two and value.bit_count() != 1):
        raise ValueError(message)

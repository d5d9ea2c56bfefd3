"""Hands CPU tensors to the simulator."""

import ctypes
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from vecadd import simulator
from vecadd.compiling.binary import names
from vecadd.launching.overlap import span

MAX_ELEMENTS = 2**24
# The card that the simulator stands in for is small, so that a loop over a
# resident grid goes round several times at lengths that it can run.
RESIDENT_THREADS = 4 * 2048
ALIGNMENT = 64  # of torch's CPU allocations; an address is kept modulo this


def require_within_limit(n: int) -> None:
    """Refuse a length that would take the simulator too long."""
    if n > MAX_ELEMENTS:
        raise simulator.LimitExceeded(
            f"these CPU tensors have {n:,} elements, and the simulator's limit is "
            f"{MAX_ELEMENTS:,}. Use fewer, or move them to a GPU with .cuda()."
        )


def map_operands(operands: Sequence[Tensor]) -> tuple[simulator.Memory, list[int]]:
    """Simulated memory over the tensors' own bytes, and their addresses in it."""
    memory = simulator.Memory()
    addresses = []
    for name, x in zip(names(len(operands)), operands, strict=True):
        # Not x.numpy(), after which torch would refuse to resize the tensor.
        raw = ctypes.c_uint8 * (span(x) * x.itemsize)
        data = np.ctypeslib.as_array(raw.from_address(x.data_ptr()))
        addresses.append(memory.map(name, data, x.data_ptr() % ALIGNMENT))
    return memory, addresses

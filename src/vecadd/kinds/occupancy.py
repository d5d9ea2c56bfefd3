"""How much of a kernel one SM of the current card holds at once."""

from dataclasses import dataclass

import torch

from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.kernel import Kernel
from vecadd.kinds.triton_kernel import TritonKernel
from vecadd.launching import driver


@dataclass(frozen=True)
class Occupancy:
    """The `blocks` that fit on an SM, their `threads`, and their float16 `elements`."""

    blocks: int
    threads: int
    elements: int


def occupancy(kernel: Kernel) -> Occupancy:
    """The driver's answer, which allows for registers and shared memory."""
    device = torch.cuda.current_device()
    if isinstance(kernel, CudaKernel):
        function = kernel._function(device, torch.float16)
        threads, elements = kernel.block, kernel.block * kernel.elements_per_thread
    elif isinstance(kernel, TritonKernel):
        threads, elements = 32 * kernel.num_warps, kernel.block
        binary = kernel._binary(
            torch.float16, 16, kernel._aligned, driver.arch_of(device)
        )
        function = driver.Function(binary, device, threads, binary.shared_bytes)
    else:
        raise TypeError(f"{kernel!r} has no one shape of block")
    blocks = function.blocks_per_sm
    return Occupancy(blocks, blocks * threads, blocks * elements)

"""Launches a kernel as careless host code does: with no checks."""

import torch
from torch import Tensor

from vecadd import simulator
from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.launching import simulate
from vecadd.launching.driver import LaunchError


def launch(kernel: CudaKernel, *tensors: Tensor, n: int) -> None:
    """`kernel<<<blocks, block>>>(pointers, n)`, and nothing else."""
    a, blocks = tensors[0], kernel._blocks(n)
    if a.is_cuda:
        function = kernel._function(a.get_device(), a.dtype)
        with torch.cuda.stream(torch.cuda.default_stream()):
            function.launch(blocks, *map(Tensor.data_ptr, tensors), n)
        return
    if blocks == 0:
        raise LaunchError("a grid must have at least one block")
    memory, addresses = simulate.map_operands(tensors)
    plan = kernel._plan(a.dtype, n, addresses)
    simulator.run(plan.simulated(addresses, n), memory)


def synchronize(x: Tensor) -> None:
    """Wait for the GPU, if that is where `x` is."""
    if x.is_cuda:
        torch.cuda.synchronize()

"""A launch written out in full, with none of the package's help."""

from ctypes import c_longlong, c_void_p

import torch

from vecadd.display import Row
from vecadd.experiments.experiment import Experiment
from vecadd.kernels import naive
from vecadd.timing.device import current_card
from vecadd.timing.memory import random_operands


@Experiment
def plain_launch() -> list[Row]:
    """Compile and launch naive with NVIDIA's bindings alone."""
    from cuda.bindings import driver, nvrtc

    a, b, c = random_operands(n := 1000, torch.float32)

    # 1. Compile for this card. Each call returns a status first.
    text, name = str(naive.source).encode(), b"naive<float>"
    _, program = nvrtc.nvrtcCreateProgram(text, b"k.cu", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, name)
    arch = b"-arch=sm_%d" % current_card().arch
    nvrtc.nvrtcCompileProgram(program, 1, [arch])
    binary = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, binary)

    # 2. Load the binary onto the card, and find the kernel in it.
    _, module = driver.cuModuleLoadData(binary)
    _, symbol = nvrtc.nvrtcGetLoweredName(program, name)
    _, kernel = driver.cuModuleGetFunction(module, symbol)

    # 3. Launch: the grid, the block, a queue and the arguments.
    grid, block = ((n + 255) // 256, 1, 1), (256, 1, 1)
    queue = torch.cuda.current_stream().cuda_stream
    values = a.data_ptr(), b.data_ptr(), c.data_ptr(), n
    types = c_void_p, c_void_p, c_void_p, c_longlong
    (status,) = driver.cuLaunchKernel(
        kernel, *grid, *block, 0, queue, (values, types), 0
    )

    right = torch.equal(c, a + b)
    return [
        {"blocks": grid[0], "status": status.name, "right": right}
    ]

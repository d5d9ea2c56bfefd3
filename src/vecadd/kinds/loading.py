"""Makes a kernel of a file."""

from pathlib import Path
from typing import Any

from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.kernel import Kernel
from vecadd.kinds.operation import ADD, Operation
from vecadd.kinds.triton_kernel import TritonKernel

_CUDA = (
    "name",
    "block",
    "elements_per_thread",
    "grid",
    "alignment",
    "shared_bytes",
    "dependent_launch",
    "flags",
)
_TRITON = ("name", "block", "num_warps")
OPTIONS = tuple(dict.fromkeys(_CUDA + _TRITON))


def load_kernel(path: Path, operation: Operation = ADD, **options: Any) -> Kernel:
    """The CUDA or Triton kernel in the file, by the file's ending."""
    ending = path.suffix.lower()
    if ending not in (".cu", ".cuh", ".cpp", ".py"):
        raise ValueError(f"{path} must end in .cu, for CUDA, or .py, for Triton")
    kind, allowed = (TritonKernel, _TRITON) if ending == ".py" else (CudaKernel, _CUDA)
    for name in options:
        if name not in allowed:
            raise ValueError(f"{flag_of(name)} does not apply to a {ending} file")
    return kind(path, **options, operation=operation, label=path.name)


def flag_of(option: str) -> str:
    """What a command line calls it."""
    return "-I" if option == "flags" else "--" + option.replace("_", "-")

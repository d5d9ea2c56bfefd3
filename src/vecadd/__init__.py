"""The kernels and tools of the book Vector Add at the Speed of Memory."""

from vecadd.checking.check import check
from vecadd.compiling.errors import CompileError, ToolchainError
from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.kernel import Kernel
from vecadd.kinds.operation import Operation
from vecadd.kinds.triton_kernel import TritonKernel
from vecadd.launching.driver import LaunchError
from vecadd.model.predict import predict
from vecadd.records.record import RecordError
from vecadd.shipping.export import export
from vecadd.simulator import BadAccess, SimulatorError
from vecadd.timing.compare import compare
from vecadd.timing.errors import WrongResult
from vecadd.timing.ladder_plot import plot_ladder
from vecadd.timing.profile import profile
from vecadd.tracing.trace import trace
from vecadd.tuned import add

__all__ = [
    "BadAccess",
    "CompileError",
    "CudaKernel",
    "Kernel",
    "LaunchError",
    "Operation",
    "RecordError",
    "SimulatorError",
    "ToolchainError",
    "TritonKernel",
    "WrongResult",
    "add",
    "check",
    "compare",
    "export",
    "plot_ladder",
    "predict",
    "profile",
    "trace",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext vecadd` calls, to install `%%cuda`."""
    from vecadd.magic import register

    register(shell)

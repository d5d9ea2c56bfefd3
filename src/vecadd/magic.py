"""The `%%cuda` cell magic, which `%load_ext vecadd` installs."""

from typing import Any

from IPython.core.error import UsageError

from vecadd.kinds.cuda_cell import cuda_cell, parse_cuda_line
from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.launch_options import launch_options


def register(shell: Any) -> None:
    """Give the shell its `%%cuda`."""

    def cuda(line: str, cell: str) -> None:
        """%%cuda [VARIABLE] [--block N] [--elements-per-thread N] [--alignment N] …

        Compiles the cell, and puts the kernel in VARIABLE, or else in its own name.
        """
        try:
            options = parse_cuda_line(line)
            variable, given = options.variable, launch_options(options)
            if options.operation:
                if options.operation not in shell.user_ns:
                    raise ValueError(f"there is no variable {options.operation}")
                given["operation"] = shell.user_ns[options.operation]
            kernel = CudaKernel(cuda_cell(cell), **given, label=variable or "")
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from None
        kernel.ptx()  # so that an error shows here, and the old kernel stays
        shell.user_ns[variable or kernel.label.split("<")[0].split("::")[-1]] = kernel

    shell.register_magic_function(cuda, "cell")

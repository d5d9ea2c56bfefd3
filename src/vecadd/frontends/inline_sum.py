"""Checks the kernels of a vector sum submission, when there is no GPU to run it."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vecadd.checking.problem import Problem
from vecadd.checking.reference import Reference
from vecadd.checking.verdict import solve
from vecadd.compiling.errors import CompileError
from vecadd.display import Code
from vecadd.display.report import Report
from vecadd.kernel_types.cuda_kernel import CudaKernel
from vecadd.launching.workload import Workload

_NOT_RUN = "The file's host code, which was not run: that needs a GPU."


def check_sum(code: Code, shapes: Any) -> Report:
    """Check a sum's kernels, launched as the SHAPES table of `vecadd export` says.

    If the file has no valid table, nothing is checked: we never guess a launch.
    """
    is_a_table = shapes and isinstance(shapes, list | tuple)
    if not (is_a_table and all(map(_is_valid, shapes))):
        unchecked = (
            f"{_NOT_RUN} Nor were its kernels, since only that code knows how they are "
            "launched. Write their launches out, for vecadd.check(run, inputs=...)."
        )
        return Report("", code, [], [unchecked], False)
    try:
        kernels = {name: CudaKernel(code, name) for _, name, _, _ in shapes}

        def run(x: Tensor) -> Tensor:
            x = x.contiguous()  # as the exported host code does
            while True:
                fits = (shape for shape in shapes if len(x) <= shape[0])
                _, name, threads, chunk = next(fits, shapes[-1])
                sums = x.new_empty(max(1, -(-len(x) // chunk)))
                kernels[name][len(sums), threads](x, sums, len(x))
                if len(sums) == 1:
                    return sums[0]
                x = sums

        workload = Workload(run, lambda n: (torch.randn(n),))
        judge = Reference.given(torch.sum, None, None)
        report = solve(Problem(workload, judge))
    except (CompileError, TypeError) as error:
        return Report("", code, [], [f"Its kernel: {error}"], False)
    assumed = "That its kernel is launched as SHAPES says, until one sum is left."
    return replace(
        report,
        unchecked=[f"{_NOT_RUN} So only its kernel was tried.", *report.unchecked],
        assumed=[assumed, *report.assumed],
    )


def _is_valid(shape: Any) -> bool:
    """Whether a row of SHAPES is well formed, and its launch shortens the array."""
    types = [*map(type, shape)] if isinstance(shape, list | tuple) else []
    return types == [int, str, int, int] and shape[3] > 1

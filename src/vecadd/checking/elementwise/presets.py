"""Turns a kernel with a preset launch into a problem for the search."""

from collections.abc import Iterable
from contextlib import suppress

import torch

from vecadd.checking.elementwise import form
from vecadd.checking.elementwise.problem import ElementwiseProblem, Geometry, Promises
from vecadd.kernel_types.cuda_preset import CudaPreset
from vecadd.kernel_types.kernel import Kernel, preset_of
from vecadd.kernel_types.preset import SIMULATOR
from vecadd.launching.launch import DoesNotFit
from vecadd.launching.routing import Target


def preset_problem(
    kernel: Kernel,
    dtype: torch.dtype,
    timed: Iterable[int] = (),
    target: Target = SIMULATOR,
) -> ElementwiseProblem:
    """Describe the kernel to the search. Raise if its preset does not suit it."""
    preset = preset_of(kernel)
    is_cuda = isinstance(preset, CudaPreset)
    launch, geometry, names = None, Geometry(1, 1, None), []
    with suppress(DoesNotFit):  # the search will find that too, and say why
        launch = preset.launch(2**30 if preset.fixed else 16, dtype, target)
    if launch:
        form.require_form(preset, dtype)
        grid = launch.grid.size if preset.fixed else None
        geometry = Geometry(launch.block.size, preset.per_block, grid, not is_cuda)
        names = [parameter.name for parameter in launch.binary.parameters]
    promises = Promises(names, preset.alignment(dtype), preset.allows_aliasing)
    code, operation = preset.code(dtype), preset.operation
    problem = ElementwiseProblem(code, operation, geometry, promises, timed)
    problem.target = target
    problem.explanations.names_the_launch = False
    problem.explanations.more_shared = (
        "An extern __shared__ array needs shared_bytes (--shared-bytes)."
    )
    if not is_cuda:
        problem.explanations.overwritten = (
            "The last pointer is the output, and those before it are the inputs. Look "
            "for a tl.store or an atomic on an input."
        )
    problem.assumed.append(form.assumed_launch(kernel, launch))
    if launch and (note := form.own_launch(kernel.source, launch)):
        problem.unchecked.append(note)
        problem.unreached.append("the file's own launch was not run")
    problem.own_code = preset.declaration.text if isinstance(preset, CudaPreset) else ""
    return problem

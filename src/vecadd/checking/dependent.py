"""Finds an access that a dependent launch would make before its data is ready."""

from vecadd.checking.search import Search
from vecadd.checking.trial import Case
from vecadd.display.report import Finding
from vecadd.kinds.cuda_kernel import CudaKernel

_WHY = (
    "With dependent_launch, the previous kernel may still be reading and writing. "
    "Wait for it before any load or store; only a prefetch may come earlier."
)
_WHY_CONSTANT = (
    "The assembler takes such data for constant, and may move the load above the "
    "wait. Remove __restrict__ and __ldg from a kernel with dependent_launch."
)


def early_access(search: Search) -> Finding | None:
    """The first access that stands above the wait in the PTX, or may be moved there."""
    kernel = search.kernel
    if not isinstance(kernel, CudaKernel) or not kernel.dependent_launch:
        return None
    trial = search.attempt(Case(search.per_block + 3, search.ordinary))
    code = trial.launch.program.instructions
    waits = (k for k, i in enumerate(code) if i.mnemonic == "griddepcontrol.wait")
    early = code[: next(waits, len(code))]
    for access, buffer in trial.log:
        instruction = access.instruction
        if buffer.name not in trial.case.names:
            continue
        if instruction in early:
            what = f"a {access.kind} of {buffer.name} comes before griddepcontrol.wait"
            return Finding("error", "race", what, _WHY, instruction.line)
        if ".nc" in instruction.mnemonic:
            what = f"a load of {buffer.name} compiles to {instruction.mnemonic}"
            return Finding("error", "race", what, _WHY_CONSTANT, instruction.line)
    return None

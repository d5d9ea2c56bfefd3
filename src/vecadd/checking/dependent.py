"""Finds an access that a dependent launch would make before its data is ready."""

from dataclasses import replace

from vecadd.checking.findings import finding_in
from vecadd.checking.trial import Run, Trial
from vecadd.display.report import Finding

_WHY = (
    "With dependent_launch, the previous kernel may still be reading and writing. "
    "Wait for it before any load or store; only a prefetch may come earlier."
)
_WHY_CONSTANT = (
    "The assembler takes such data for constant, and may move the load above the "
    "wait. Remove __restrict__ and __ldg from a kernel with dependent_launch."
)


def early_access(trial: Trial, run: Run) -> Finding | None:
    """The first access that stands above the wait in the PTX, or may be moved there."""
    if not run.launch.dependent:
        return None
    code = run.launch.binary.program.instructions
    waits = (k for k, i in enumerate(code) if i.mnemonic == "griddepcontrol.wait")
    early = set(code[: next(waits, len(code))])
    for access, buffer in run.log:
        instruction = access.instruction
        if buffer not in run.buffers:
            continue
        if instruction in early:
            what = f"a {access.kind} of {buffer.name} comes before griddepcontrol.wait"
            why = _WHY
        elif ".nc" in instruction.mnemonic:
            what = f"a load of {buffer.name} compiles to {instruction.mnemonic}"
            why = _WHY_CONSTANT
        else:
            continue
        found = finding_in(trial, run, "race", what, why, instruction.line)
        return replace(found, sizes={}, parameter=buffer.name)  # it is so at any size
    return None

"""`vecadd.check`: the simulator's search for bugs, and then the GPU's."""

from collections.abc import Iterable
from pathlib import Path

import torch

from vecadd import simulator
from vecadd.checking.advice import advise
from vecadd.checking.dependent import early_access
from vecadd.checking.large import sweep_large
from vecadd.checking.on_gpu import check_on_gpu
from vecadd.checking.search import Search
from vecadd.display.report import Report
from vecadd.kinds.kernel import Kernel
from vecadd.kinds.loading import load_kernel
from vecadd.kinds.operation import ADD, Operation
from vecadd.launching.driver import has_usable_gpu
from vecadd.shipping.submission import check_submission, is_submission


def check(
    kernel: Kernel | str | Path,
    *,
    dtype: torch.dtype | None = None,
    operation: Operation | None = None,
) -> Report:
    """Look for the inputs on which a kernel is wrong, and say why.

    `kernel` may also be the path of a file: a kernel with the default launch, or
    a leaderboard submission, whose code is then run, with no sandbox. `operation` takes
    the place of the kernel's own, which is `torch.add` unless it was given another.
    """
    if isinstance(kernel, str | Path):
        path = Path(kernel)
        if is_submission(path):
            if operation is not None:
                raise ValueError("a submission is always checked against torch.add")
            return check_submission(path)
        kernel = load_kernel(path, operation or ADD)
    if not isinstance(kernel, Kernel):
        raise TypeError(
            "check takes a CudaKernel, a TritonKernel or the path of a file, but "
            f"was given {kernel!r}"
        )
    if operation is not None:
        kernel = kernel._computing(operation)
    return check_kernel(kernel, kernel._dtype(dtype))


def check_kernel(
    kernel: Kernel, dtype: torch.dtype, timed: Iterable[int] = ()
) -> Report:
    """The same, with a trial on the GPU at each length that is about to be `timed`."""
    source = kernel._plan(dtype, 16, kernel._aligned).binary.source
    search = Search(kernel, dtype)
    simulated = _simulate(search)
    findings = search.findings
    # A kernel that is known to fault or hang is kept off the card.
    known_bad = any(
        f.severity == "error" and f.kind != "index-overflow" for f in findings
    )
    on_gpu = has_usable_gpu() and not known_bad
    if on_gpu:
        lengths = (f.length for f in findings if f.severity == "error" and f.length)
        findings += check_on_gpu(search, timed, below=min(lengths, default=2**63))
    if not simulated:
        search.unchecked.append(
            "Races, reads out of bounds and huge lengths, which only the "
            "simulator sees."
            if on_gpu
            else "With a GPU, this kernel would be checked there instead."
        )
    return Report(
        kernel.label, source, findings, search.unchecked, simulated or on_gpu, simulated
    )


def _simulate(search: Search) -> bool:
    """Run each stage of the search; false if the simulator cannot run the kernel."""
    try:
        search.sweep_lengths()
        if finding := early_access(search):
            search.keep(finding)
        sound = not search.failed
        if search.clean and ("error", "endless") not in search.found:
            search.sweep_values()
            search.sweep_offsets()
        if not sound:
            search.unchecked.append("Huge lengths, until these errors are mended.")
            return True
        if not search.failed:
            search.try_in_place()
        sweep_large(search)
    except simulator.UnsupportedInstruction as error:
        search.unchecked.append(
            f"The simulator has no rule for `{error.instruction}`, on "
            f"line {error.line}."
            + (
                " It runs approximate functions only for an operation with an rtol."
                if search.kernel.operation != ADD and ".approx" in error.instruction
                else ""
            )
        )
        return False
    except simulator.LimitExceeded:
        search.unchecked.append("This launch has too many threads for the simulator.")
        return False
    for finding in advise(search.kernel, search.typical) if search.typical else []:
        search.keep(finding)
    return True

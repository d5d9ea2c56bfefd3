"""Finds accesses that come too early under programmatic dependent launch (PDL)."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vecadd.display.report import Finding
from vecadd.sanitizer.access_log import AccessLog, is_to_an_array
from vecadd.sanitizer.findings import finding_in
from vecadd.sanitizer.ordering import HappensBefore, Moments
from vecadd.simulator import Access
from vecadd.simulator.job import who
from vecadd.simulator.numbers import Array
from vecadd.simulator.threads import warp_of

_WHY_IN_CUDA = {
    "no wait": (
        "With dependent_launch, the previous kernel may still be reading and writing. "
        "Wait for it before any load or store; only a prefetch may come earlier."
    ),
    "some threads": (
        "The wait holds back only the threads that run it. Let every thread wait, or "
        "put a __syncthreads() after it."
    ),
    "constant": (
        "ptxas treats such data as constant, and may move the load above the "
        "wait. Remove __restrict__ and __ldg from a kernel with dependent_launch."
    ),
}
_WHY_IN_TRITON = {
    "no wait": (
        "With launch_pdl=True, the previous kernel may still be reading and writing. "
        "Call gdc_wait(), from triton.language.extra.cuda, before any load or store."
    ),
    "some threads": (
        "The wait holds back only the programs that run it. Call gdc_wait() in every "
        "program, outside any `if`."
    ),
    "constant": (
        "ptxas treats such data as constant, and may move the load above gdc_wait(). "
        "Use a plain tl.load in a kernel with launch_pdl=True."
    ),
}
_NEVER = 2**40
# Before sm_90 launches never overlap, and a kernel has no instruction to wait with.
_BEFORE_PDL = re.compile(r"\.target sm_[78]\d\b")


def early_access(
    log: AccessLog, may_conflict: Callable[[Access], bool] = is_to_an_array
) -> Finding | None:
    """Report the first access that comes before the PDL wait, or may be moved there.

    An access counts only if it `may_conflict` with the previous launch. By default
    nothing is known about the previous launch, so every access to an array counts.
    """
    if not ((launch := log.launch).dependent and log.accesses):
        return None
    if _BEFORE_PDL.search(launch.binary.ptx):
        return None
    reasons = _WHY_IN_TRITON if launch.binary.is_triton else _WHY_IN_CUDA
    waited, order = np.full(len(log.threads), _NEVER), HappensBefore(log)
    for wait in reversed(log.waits):
        waited[np.searchsorted(log.threads, wait.threads)] = wait.time
    for access in filter(may_conflict, log.accesses):
        instruction, name, thread = access.instruction, access.buffer.name, None
        if len(early := _early_threads(log, access, waited, order)):
            what = f"a {access.kind} of {name} comes before griddepcontrol.wait"
            why = reasons["no wait"]
            if waited.min() < access.time:
                thread, why = int(early[0]), reasons["some threads"]
                what += f" in {who(launch.grid, launch.block, thread)}"
        elif ".nc" in instruction.mnemonic:
            what = f"a load of {name} compiles to {instruction.mnemonic}"
            why = reasons["constant"]
        else:
            continue
        found = finding_in(launch, "race", what, why, instruction.line, thread)
        return replace(found, parameter=name)
    return None


def _early_threads(
    log: AccessLog, access: Access, waited: Array, order: HappensBefore
) -> Array:
    """The threads that make the access before they have waited.

    A thread also counts as having waited if it has synchronised with a thread of its
    block or warp that has waited.
    """
    left: Array = access.threads[
        waited[np.searchsorted(log.threads, access.threads)] > access.time
    ]
    for groups in (log.threads // access.block, warp_of(log.threads, access.block)[0]):
        if len(left):
            ranked = np.lexsort((waited, groups))  # by group, then by time of wait
            own = groups[np.searchsorted(log.threads, left)]
            first = ranked[np.searchsorted(groups[ranked], own)]
            early = Moments(log.threads[first], waited[first])
            left = left[
                ~order.is_ordered(early, Moments(left, np.full(len(left), access.time)))
            ]
    return left

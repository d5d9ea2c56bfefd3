"""`vecadd.profile`: a kernel's counters, from the GPU or else from a record."""

from collections.abc import Iterable, Mapping

import torch

from vecadd.kinds.kernel import Kernel, require_integer
from vecadd.kinds.operands import dtype_name
from vecadd.records import store
from vecadd.records.fingerprint import fingerprint
from vecadd.timing.contenders import named
from vecadd.timing.counters import count_kernels
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.live import is_live
from vecadd.timing.memory import require_free
from vecadd.timing.result import Result

COLUMNS = (
    *("kernel", "load_requests", "load_sectors"),
    *("dram_read_bytes", "instructions", "occupancy"),
)


def profile(
    kernels: Kernel | Iterable[Kernel] | Mapping[str, Kernel],
    n: int = 8192**2,
    *,
    dtype: torch.dtype = torch.float16,
) -> Result:
    """Run each kernel under Nsight Compute, in a child process, on `n` elements.

    Without a GPU, ncu or the right to read counters, the figures are read from the
    record, and a remark says why.
    """
    entrants = _only_kernels([kernels] if isinstance(kernels, Kernel) else kernels)
    require_integer("n", n, 1, 2**62)
    reason = "there is no GPU, or VECADD_RECORDED is 1"
    if is_live():
        try:
            arrays = max(len(kernel._aligned) for kernel in entrants.values())
            require_free(arrays * n * dtype.itemsize)
            rows = count_kernels(entrants, n, dtype)
            return Result(rows, current_card(), columns=COLUMNS)
        except CannotMeasure as cause:
            reason = str(cause)
    return _look_up(entrants, n, dtype, reason)


def _only_kernels(given: Iterable[Kernel] | Mapping[str, Kernel]) -> dict[str, Kernel]:
    entrants = {k: v for k, v in named(given).items() if v is not torch.add}
    kernels = {k: v for k, v in entrants.items() if isinstance(v, Kernel)}
    if not kernels or len(kernels) < len(entrants):
        raise TypeError(
            "profile takes one or more kernels, such as vecadd.kernels.naive, a "
            f"CudaKernel or a TritonKernel, but was given {given!r}"
        )
    return kernels


def _look_up(
    kernels: dict[str, Kernel], n: int, dtype: torch.dtype, reason: str
) -> Result:
    record = store.record_with("ladder_counters")
    conditions = {"n": n, "dtype": dtype_name(dtype)}
    known = {
        row["fingerprint"]: (row, entry.date)
        for entry in record.experiments.values()
        for row in entry.rows
        if "load_sectors" in row and conditions.items() <= row.items()
    }
    found = {name: known.get(fingerprint(kernel)) for name, kernel in kernels.items()}
    rows = [(x[0] if x else conditions) | {"kernel": name} for name, x in found.items()]
    missing = [name for name, x in found.items() if x is None]
    for name in missing:
        kernels[name].ptx(dtype, n)  # so that its errors show, though it cannot run
    remark = f"Nothing was profiled here: {reason}." if is_live() or missing else ""
    remark += (
        f" The record has no counters for {', '.join(missing)}." if missing else ""
    )
    dates = {x[1] for x in found.values() if x} or {record.entry("ceilings").date}
    return Result(rows, record.card, max(dates), columns=COLUMNS, remark=remark)

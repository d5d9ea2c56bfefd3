"""Reads the hardware's counters, by running launches under Nsight Compute."""

import csv
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from vecadd.display import Row
from vecadd.kinds.kernel import Kernel, preset_of
from vecadd.kinds.operands import dtype_name
from vecadd.launching.apart import said_by
from vecadd.launching.launch import Launch
from vecadd.launching.routing import Target
from vecadd.records.fingerprint import of_kernel
from vecadd.timing import toolkit
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.tuned.choice import choose

_SHARED = "l1tex__data_pipe_lsu_wavefronts_mem_shared"
METRICS = {
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_requests": "smsp__inst_executed_op_shared_ld.sum",
    "shared_load_wavefronts": f"{_SHARED}_op_ld.sum",
    "shared_store_requests": "smsp__inst_executed_op_shared_st.sum",
    "shared_store_wavefronts": f"{_SHARED}_op_st.sum",
    "l2_read_sectors": "lts__t_sectors_srcunit_tex_op_read.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_written_bytes": "dram__bytes_write.sum",
    "instructions": "smsp__inst_executed.sum",
}
_OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"
_CYCLES = "smsp__average_warp_latency_per_inst_issued.ratio"
_STALL = "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio"
STALLS = (
    *("long_scoreboard", "short_scoreboard", "lg_throttle", "mio_throttle"),
    *("barrier", "drain", "wait", "not_selected"),
)


def count(launches: Mapping[str, Launch]) -> list[Row]:
    """A row of counters for each launch."""
    rows = read_counters(lambda run: len(list(map(run, launches.values()))))
    return [{"kernel": name} | row for name, row in zip(launches, rows, strict=True)]


def read_counters(make_all: Callable[[Callable[[Launch], None]], int]) -> list[Row]:
    """The same, for the launches that `make_all` hands on, whose number it returns.

    A stall is a share of the warps' cycles.
    """
    metrics = [*METRICS.values(), _OCCUPANCY, _CYCLES, *map(_STALL.format, STALLS)]
    # By default ncu would set the card's clocks, and we leave those alone.
    ncu = [toolkit.find("ncu"), "--clock-control=none", "--csv", "--page=raw"]
    ncu += ["--print-units=base", f"--metrics={','.join(metrics)}"]
    made, printed = said_by(ncu, make_all)
    return [
        {key: round(values[metric]) for key, metric in METRICS.items()}
        | {"occupancy": values[_OCCUPANCY] / 100}
        | {f"stall_{s}": values[_STALL.format(s)] / values[_CYCLES] for s in STALLS}
        for values in parse(printed, metrics, made or -1)
    ]


def launch_of(kernel: Kernel, n: int, dtype: torch.dtype = torch.float16) -> Launch:
    """What the kernel would launch on `n` aligned elements."""
    return preset_of(kernel).launch(n, dtype, Target.current())


def count_kernels(
    kernels: Mapping[str, Kernel], n: int, dtype: torch.dtype = torch.float16
) -> list[Row]:
    """`count`, with what a record needs in order to find each row again."""
    rows = count({name: launch_of(k, n, dtype) for name, k in kernels.items()})
    return [
        row | {"fingerprint": of_kernel(kernel), "n": n, "dtype": dtype_name(dtype)}
        for row, kernel in zip(rows, kernels.values(), strict=True)
    ]


def launch_of_add(a: Tensor, b: Tensor, c: Tensor) -> Launch:
    """What `vecadd.add` would launch. Only the layouts matter, so meta tensors do."""
    return choose(a, b, c).launch(a, b, c, current_card().arch)


def parse(printed: str, metrics: list[str], expected: int) -> list[dict[str, float]]:
    """The values for each launch in ncu's output, or an error that says why not."""
    if "ERR_NVGPUCTRPERM" in printed:
        raise CannotMeasure(
            "the driver does not let this user read the GPU's counters "
            "(ERR_NVGPUCTRPERM). Run as root, or have the nvidia module loaded with "
            "NVreg_RestrictProfilingToAdminUsers=0"
        )
    lines = printed.splitlines()
    # The table's second line gives the units.
    rows = list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]
    if len(rows) != expected or "==ERROR==" in printed:
        errors = [line[10:] for line in lines if line.startswith("==ERROR==")]
        said = (errors or lines[-1:] or ["it printed nothing"])[0].rstrip(".")
        raise CannotMeasure(f"Nsight Compute could not read the counters ({said})")
    try:
        return [{m: float(row[m].replace(",", "")) for m in metrics} for row in rows]
    except (KeyError, ValueError) as error:
        raise CannotMeasure(f"this card lacks a counter ({error})") from None

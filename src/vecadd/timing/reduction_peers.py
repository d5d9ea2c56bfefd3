"""Other libraries' sums, softmaxes and norms, and a comparison of them with ours."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vecadd.checking.reference import Reference
from vecadd.compiling.errors import ToolchainError
from vecadd.compiling.triton_compiler import require_launcher
from vecadd.display import Row
from vecadd.kernel_types.operands import dtype_name
from vecadd.launching.launch import LaunchError
from vecadd.system.progress import progress
from vecadd.timing.calls import fastest, require_right, time_runs
from vecadd.timing.compiler_peers import COMPILERS, Run, compiled_anew, tuned
from vecadd.timing.device import current_card, require_dependent_launch
from vecadd.timing.errors import CannotMeasure, WrongResult
from vecadd.timing.memory import require_free
from vecadd.timing.race import Method, rows_of
from vecadd.timing.reduction_cases import NORM, SOFTMAX, SUM, ReductionCase
from vecadd.timing.toolkit import build_library

with suppress(ImportError):  # Triton exists only on Linux
    from vecadd.timing import triton_peers

Options = dict[str, Any]  # the keyword arguments of a Triton launch
_CUB_SOURCE = (Path(__file__).parent / "cub_sum.cu").read_text(encoding="utf-8")
_MOST_IN_A_PROGRAM = 2**16  # elements; with more, Triton takes minutes to compile


def race_cases(cases: Sequence[ReductionCase], methods: Sequence[Method]) -> list[Row]:
    """A row for eager, ours and each other peer, on each case by each method.

    A peer that cannot run here, or is wrong, gets a row that says so, and no time.
    """
    return [row for case in progress(cases) for row in _race(case, methods)]


def _race(case: ReductionCase, methods: Sequence[Method]) -> list[Row]:
    # Before sm_80, neither Triton nor torch.compile has bfloat16.
    lacks_dtype = case.dtype == torch.bfloat16 and current_card().arch < 80
    dtype = torch.float16 if lacks_dtype else case.dtype
    about = {"case": case.name, "dtype": dtype_name(dtype)}
    try:
        require_free(12 * case.moved)  # results for each graph, and a float64 check
    except CannotMeasure:
        unfit = about | {"verdict": "does not fit on the card"}
        return [unfit | {"method": method} for method in methods]
    reduction, arguments = case.reduction, case.arguments(dtype)
    reference = Reference.given(reduction.eager, reduction.rtol, 1e-7)
    assert reference is not None
    require_right("vecadd", reduction.ours, arguments, reference)
    runs, missing = {"eager": reduction.eager, "vecadd": reduction.ours}, []
    for name, make in _peers(case, arguments):
        try:
            require_right(name, run := make(), arguments, reference)
            runs[name] = run
        except (CannotMeasure, ToolchainError, WrongResult) as reason:
            missing.append({"kernel": name, "verdict": f"not timed: {reason}"})
    rows, conditions = [], {"n": arguments[0].numel(), "cold": True}
    for method in methods:
        timings = time_runs(runs, arguments, case.moved, method)
        timed = rows_of(timings, "eager", conditions, case.moved)
        rows += [about | {"method": method} | row for row in timed + missing]
    return rows


def _peers(
    case: ReductionCase, arguments: tuple[Any, ...]
) -> Iterator[tuple[str, Callable[[], Run]]]:
    for name in COMPILERS:
        yield name, partial(_compiled, name, case, arguments)
    yield "Triton", partial(_fastest_triton, case, arguments, pdl=False)
    yield "Triton, PDL", partial(_fastest_triton, case, arguments, pdl=True)
    if case.reduction is SUM:
        yield "CUB", partial(_cub, arguments[0].dtype, case.shape[0])
    else:
        yield "Liger", partial(_liger, case)


def _compiled(compiler: str, case: ReductionCase, arguments: tuple[Any, ...]) -> Run:
    return tuned(compiler, compiled_anew(case.reduction.eager), arguments)


def _fastest_triton(case: ReductionCase, arguments: tuple[Any, ...], pdl: bool) -> Run:
    require_launcher()
    if pdl:
        require_dependent_launch()
    orders = triton_peers.ORDERS if pdl else [None]
    runs = [run for order in orders for run in triton_candidates(case, order)]
    return fastest(runs, arguments, case.moved)


def triton_candidates(case: ReductionCase, order: str | None = None) -> list[Run]:
    """Return host code for each Triton configuration that is worth trying on `case`.

    With an `order`, which is one of `triton_peers.ORDERS`, the launches use PDL.
    """
    options = partial(triton_peers.options, order=order)
    if case.reduction is SUM:
        shapes = (2048, 4), (4096, 8), (8192, 8), (16384, 16)
        return [partial(_triton_sum, options(*shape)) for shape in shapes]
    block = 1 << (case.shape[-1] - 1).bit_length()
    tile = max(block, 2048) if case.reduction is SOFTMAX else block
    # A thread holds 8, 16 or 32 elements, or more if 32 warps are too few for that.
    warps = sorted({min(32, max(1, tile // (32 * each))) for each in (8, 16, 32)})
    if case.reduction is NORM:
        return [partial(_triton_norm, options(block, k)) for k in warps]
    held = [partial(_triton_held, tile // block, options(block, k)) for k in warps]
    loops = (4096, 8), (16384, 32)
    online = [partial(_triton_online, options(*shape)) for shape in loops]
    return [
        *(held if block <= _MOST_IN_A_PROGRAM else []),
        *(online if block > 8192 else []),
    ]


def _triton_sum(options: Options, x: Tensor) -> Tensor:
    while True:
        chunks = -(-x.numel() // options["BLOCK"])
        sums = x.new_empty((chunks,) if chunks > 1 else (), dtype=torch.float32)
        triton_peers.sum_chunks[chunks,](x, sums, x.numel(), **options)
        if chunks == 1:
            return sums
        block = min(2**15, 1 << (chunks - 1).bit_length())
        x, options = sums, options | {"BLOCK": block, "num_warps": 8}


def _triton_held(rows: int, options: Options, x: Tensor) -> Tensor:
    kernel = triton_peers.softmax_held[-(-x.shape[0] // rows),]
    kernel(x, y := torch.empty_like(x), *x.shape, rows, **options)
    return y


def _triton_online(options: Options, x: Tensor) -> Tensor:
    kernel = triton_peers.softmax_online[x.shape[0],]
    kernel(x, y := torch.empty_like(x), x.shape[1], **options)
    return y


def _triton_norm(
    options: Options, x: Tensor, residual: Tensor, weight: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    y, h = torch.empty_like(x), torch.empty_like(x)
    kernel = triton_peers.add_rms_norm[x.shape[0],]
    kernel(x, residual, weight, y, h, x.shape[1], eps, **options)
    return y, h


def _liger(case: ReductionCase) -> Run:
    require_launcher()
    if not find_spec("liger_kernel"):
        raise CannotMeasure("liger-kernel is not installed")
    name = "softmax" if case.reduction is SOFTMAX else "fused_add_rms_norm"
    functional = import_module("liger_kernel.transformers.functional")
    if not hasattr(functional, f"liger_{name}"):
        raise CannotMeasure(f"this liger-kernel has no {name}")
    return getattr(functional, f"liger_{name}")


def _cub(dtype: torch.dtype, n: int) -> Run:
    """CUB's DeviceReduce, with its scratch made beforehand. It needs nvcc."""
    function, size = _cub_sum(dtype), ctypes.c_size_t()

    def call(*pointers: int | None) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        if status := function(pointers[0], size, *pointers[1:], n, stream):
            raise LaunchError(f"CUB's DeviceReduce failed with CUDA error {status}")

    call(None, None, None)
    scratch = torch.empty(size.value, dtype=torch.uint8, device="cuda")

    def run(x: Tensor) -> Tensor:
        total = x.new_empty((), dtype=torch.float32)
        call(scratch.data_ptr(), x.data_ptr(), total.data_ptr())
        return total

    return run


@cache
def _cub_sum(dtype: torch.dtype) -> Any:
    function = build_library(_CUB_SOURCE, dtype).sum
    pointer, size = ctypes.c_void_p, ctypes.POINTER(ctypes.c_size_t)
    function.argtypes = [pointer, size, pointer, pointer, ctypes.c_int, pointer]
    return function

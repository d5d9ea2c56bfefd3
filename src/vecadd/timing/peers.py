"""The other libraries' adds, and a comparison of them with `vecadd.add`."""

import ctypes
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vecadd.compiling.errors import ToolchainError
from vecadd.compiling.triton_compiler import require_launcher
from vecadd.display import Row
from vecadd.kernels import triton_autotuned
from vecadd.launching.launch import LaunchError
from vecadd.system.progress import progress
from vecadd.timing import toolkit
from vecadd.timing.calls import fastest
from vecadd.timing.compiler_peers import COMPILERS, compiled_anew, tuned
from vecadd.timing.contenders import BASELINE, Contender
from vecadd.timing.device import require_dependent_launch
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.layouts import Layout, random_maker, shapes_only
from vecadd.timing.memory import fit
from vecadd.timing.race import Method, Operands, race_on
from vecadd.tuned.entry import add

with suppress(ImportError):  # Triton exists only on Linux
    from vecadd.timing import triton_peers

PEERS = *COMPILERS, "Triton", "Triton, PDL", "CUB"
_CUB_SOURCE = (Path(__file__).parent / "cub_add.cu").read_text(encoding="utf-8")


def race_layouts(
    layouts: Mapping[str, Layout],
    dtype: torch.dtype,
    methods: Sequence[Method],
    peers: Collection[str] = PEERS,
) -> list[Row]:
    """A row for `vecadd.add` and each peer, on each layout that the card has room for.

    A peer that cannot run here gets a row that says why, and no time.
    """
    rows = []
    for name in progress(list(layouts)):
        *_, out = shapes_only(layouts[name], dtype)
        if fit(out.numel(), dtype) < out.numel():
            unfit = {"layout": name, "verdict": "does not fit on the card"}
            rows += [unfit | {"method": method} for method in methods]
            continue
        make = random_maker(layouts[name], dtype)
        entrants, missing = _entrants(make(), peers)
        for method in methods:
            timed = race_on(entrants, make, method)
            rows += [{"layout": name, "method": method} | r for r in timed + missing]
    return rows


def _entrants(
    operands: Operands, peers: Collection[str]
) -> tuple[dict[str, Contender], list[Row]]:
    """Return the adds that can run on `operands`, and a row for each that cannot."""
    makers: dict[str, Callable[[], Contender]] = {
        name: partial(compiled, name, operands) for name in COMPILERS
    }
    makers["Triton"] = triton
    out = operands[-1]
    if all(x.is_contiguous() and x.shape == out.shape for x in operands):
        makers["Triton, PDL"] = partial(triton_with_pdl, operands)
        makers["CUB"] = partial(cub, out.dtype)
    entrants: dict[str, Contender] = {"vecadd.add": add, BASELINE: torch.add}
    missing: list[Row] = []
    for peer in (peer for peer in makers if peer in peers):
        try:
            entrants[peer] = makers[peer]()
        except (CannotMeasure, ToolchainError) as reason:
            missing.append({"kernel": peer, "verdict": f"not timed: {reason}"})
    return entrants, missing


def compiled(compiler: str, operands: Operands) -> Contender:
    """Return an add that `torch.compile` specialises for the layout of `operands`."""

    def assign(a: Tensor, b: Tensor, out: Tensor) -> None:
        out.copy_(a + b)  # the compiler fuses the add and the copy into one kernel

    return tuned(compiler, compiled_anew(assign), operands)


def triton() -> Contender:
    """Return the book's fastest Triton add, which copies any non-contiguous view."""
    require_launcher()
    return lambda a, b, out: triton_autotuned(a.expand_as(out), b.expand_as(out), out)


def triton_with_pdl(operands: Operands) -> Contender:
    """Return the fastest of `triton_autotuned`'s configurations when each uses PDL."""
    require_launcher()
    require_dependent_launch()

    def launch(options: dict[str, Any], a: Tensor, b: Tensor, out: Tensor) -> None:
        n = out.numel()
        triton_peers.add[-(-n // options["BLOCK"]),](a, b, out, n, **options)

    runs = [
        partial(launch, triton_peers.options(kernel.block, kernel.num_warps, order))
        for kernel in triton_autotuned.candidates
        for order in triton_peers.ORDERS
    ]
    return fastest(runs, operands, sum(x.nbytes for x in operands))


@cache
def cub(dtype: torch.dtype) -> Contender:
    """CUB's DeviceTransform, for contiguous operands of one shape. It needs nvcc."""
    function = toolkit.build_library(_CUB_SOURCE, dtype, "CUB's DeviceTransform").add
    function.argtypes = [*[ctypes.c_void_p] * 3, ctypes.c_longlong, ctypes.c_void_p]

    def transform(a: Tensor, b: Tensor, out: Tensor) -> None:
        pointers = a.data_ptr(), b.data_ptr(), out.data_ptr()
        stream = torch.cuda.current_stream().cuda_stream
        if status := function(*pointers, out.numel(), stream):
            raise LaunchError(f"CUB's DeviceTransform failed with CUDA error {status}")

    return transform

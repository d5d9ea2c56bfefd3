"""What each kernel exercise asks for, beyond the right sum."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import torch

from vecadd import simulator
from vecadd.exercises.grade import Point
from vecadd.kinds.kernel import Kernel, preset_of
from vecadd.launching.simulated import Simulated, lay_out
from vecadd.model.predict import predict_for_book
from vecadd.simulator.ptx import Instruction
from vecadd.tracing.trace import trace

_N = 2**14


def first_kernel(kernel: Kernel) -> list[Point]:
    return [_takes(kernel, 1), _coalesced(kernel)]


def coalesce(kernel: Kernel) -> list[Point]:
    return [_takes(kernel, 4), _coalesced(kernel), _any_slice(kernel)]


def pairs(kernel: Kernel) -> list[Point]:
    return [_moves(kernel, 4), _moves(kernel, 4, _N + 1), _coalesced(kernel)]


def tail(kernel: Kernel) -> list[Point]:
    return [_moves(kernel, 16), _moves(kernel, 16, _N + 7)]


def any_slice(kernel: Kernel) -> list[Point]:
    return [_any_slice(kernel), _moves(kernel, 16)]


def any_grid(kernel: Kernel) -> list[Point]:
    fixed = Point("its grid is fixed", getattr(kernel, "grid", None) is not None)
    if not fixed.met:
        return [fixed]
    n, wrong = 5003, []
    for grid in (1, 3, 40):
        a = torch.arange(n, dtype=torch.float16)
        other = kernel.replace(grid=grid)
        right = torch.equal(other(a, a, torch.zeros_like(a)), a + a)
        if not right or trace(other, n).stores.bytes != 2 * n:
            wrong.append(grid)
    name = "on any grid, it writes each element once"
    return [
        fixed,
        Point(name, not wrong, f"not on grids of {wrong}"),
        _coalesced(kernel),
    ]


def four_billion(kernel: Kernel) -> list[Point]:
    limit = preset_of(kernel).max_length(torch.float16)
    return [Point("its length has 64 bits", limit > 2**32), _moves(kernel, 16)]


def masks(kernel: Kernel) -> list[Point]:
    return [_moves(kernel, 16)]


def odd_length(kernel: Kernel) -> list[Point]:
    return [_moves(kernel, 16, 4 * _N - 1)]


def to_the_roof(kernel: Kernel) -> list[Point]:
    widths: list[int] = []

    def observe(access: simulator.Access, buffer: simulator.Buffer) -> None:
        if buffer.name in ("a", "b", "c") and access.threads[0] == 0:
            widths.append(access.width if access.kind == "load" else 0)

    _laid_out(kernel).run(observe)
    flying = sum(takewhile(bool, widths))
    name = "a thread asks for 16 bytes or more before its first store"
    enough = Point(name, flying >= 16, f"it asks for {flying}")
    narrow = Point(
        "its loads are all of 2 bytes", trace(kernel, _N).loads.widths == (2,)
    )
    return [narrow, _coalesced(kernel), enough]


def wait_first(kernel: Kernel) -> list[Point]:
    early = kernel.ptx().split("griddepcontrol.wait")[0]
    return [
        Point("its launch is dependent", getattr(kernel, "dependent_launch", False)),
        Point("it lets the next kernel start early", "launch_dependents" in early),
        Point(
            "it prefetches both inputs before the wait",
            _prefetched(kernel) >= {"a", "b"},
        ),
    ]


def _prefetched(kernel: Kernel) -> set[str]:
    """The arrays of which every line is prefetched, found by loading in its place."""
    laid_out = _laid_out(kernel)
    job = laid_out.job

    def stand_in(old: Instruction) -> Instruction:
        if old.mnemonic.startswith("prefetch"):
            return replace(old, mnemonic="ld.global.u8", operands=("_", *old.operands))
        return replace(old, mnemonic="ret") if old.mnemonic.endswith(".wait") else old

    code = tuple(map(stand_in, job.program.instructions))
    lines: defaultdict[str, set[int]] = defaultdict(set)
    with suppress(simulator.BadAccess):  # a stray prefetch is harmless, but no help
        simulator.run(
            replace(job, program=replace(job.program, instructions=code)),
            laid_out.memory,
            lambda access, buffer: lines[buffer.name].update(access.addresses // 128),
        )
    return {name for name, found in lines.items() if len(found) == 2 * _N // 128}


def one_warp(kernel: Kernel) -> list[Point]:
    threads, limit = getattr(kernel, "block", 0), predict_for_book(kernel).limit
    return [
        Point("its blocks have 32 threads", threads == 32, f"they have {threads}"),
        Point("its predicted limit is the DRAM", limit == "DRAM", f"it is {limit}"),
    ]


def swiglu(kernel: Kernel) -> list[Point]:
    share = predict_for_book(kernel).of_ceiling
    name = "it is predicted to reach 85% of the ceiling"
    return [_moves(kernel, 16, _N + 7), Point(name, share >= 0.85, f"only {share:.0%}")]


def _laid_out(kernel: Kernel) -> Simulated:
    return lay_out(preset_of(kernel).launch(_N, torch.float16, device="cpu"))


def _takes(kernel: Kernel, elements: int) -> Point:
    launch = preset_of(kernel).launch(4 * _N, torch.float16)
    each = 4 * _N / (launch.grid.size * launch.block.size)
    name = f"a thread takes {elements} element{'s' * (elements > 1)}"
    return Point(name, round(each, 1) == elements, f"it takes {each:g}")


def _any_slice(kernel: Kernel) -> Point:
    declared = preset_of(kernel).alignment(torch.float16)
    name = "it takes any slice without a copy"
    return Point(name, declared == 2, f"it declares an alignment of {declared}")


def _coalesced(kernel: Kernel) -> Point:
    rows = trace(kernel, _N).rows
    used = min(row["used"] for row in rows)
    return Point("it is coalesced", used > 0.9, f"it uses {used:.0%} of each sector")


def _moves(kernel: Kernel, width: int, n: int = _N) -> Point:
    """Nearly all the bytes, loaded and stored, go in accesses of `width`."""
    moved: Counter[int] = Counter()
    for row in trace(kernel, n).rows:
        moved[row["width"]] += row["used"] * row["sectors"]
    share = moved[width] / moved.total()
    name = f"it loads and stores {width} bytes at a time" + (
        " at an odd length" if n % 2 else ""
    )
    return Point(name, share > 0.95, f"only {share:.0%} of its bytes move that way")

"""Where the time of a transformer's block goes."""

import random
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from functools import partial
from typing import Any

import torch
from torch.profiler import record_function

from vecadd.auditing.audit import audit
from vecadd.auditing.internals import tensors_of
from vecadd.auditing.running import profiled
from vecadd.auditing.timeline import Timeline, short_name
from vecadd.compiling.triton_compiler import require_launcher
from vecadd.display import Row
from vecadd.experiments.agreement import relative_error, require_near
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.llama import (
    Block,
    random_block,
    random_inputs,
)
from vecadd.kernels.transformer.gate import silu_and_mul
from vecadd.launching.nested import mapped
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.memory import require_free
from vecadd.timing.timers import Call, Timing
from vecadd.tuned.entry import add_rms_norm

PHASES = {"prefill": 4096, "decode": 1}  # new tokens
_ROUNDS = 15
_WITH_PDL: dict[str, Any] = {"triton.enable_pdl": True}
_MOST_ERROR = 5e-3  # five steps of float16


def phases() -> Iterator[tuple[str, Block, tuple[Any, ...]]]:
    """Each with the block and its inputs, the same every time."""
    require_free(6 * 10**9)
    with torch.random.fork_rng([torch.cuda.current_device()]):
        torch.cuda.manual_seed(0)
        block = random_block("cuda")
        made = {k: random_inputs(block, n) for k, n in PHASES.items()}
    for phase, inputs in made.items():
        yield phase, block, inputs


def with_our_kernels(block: Block) -> Block:
    """A block with the same weights."""
    ours = copy(block)
    ours.norm, ours.gate = add_rms_norm, silu_and_mul
    return ours


def graphed(call: Call) -> Call:
    """Captures one call, and returns what replays it."""
    call()  # compiles and tunes, which a capture cannot
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call()

    def replay() -> object:
        graph.replay()
        return result

    return replay


def worst_error(name: str, call: Call, exact: Any) -> float:
    """Check each result of `call`, and return the largest error."""
    pairs = list(zip(tensors_of(call()), exact, strict=True))
    for result, expected in pairs:
        require_near(name, result, expected, _MOST_ERROR)
    return max(relative_error(*pair) for pair in pairs)


def in_float32(block: Block, inputs: tuple[Any, ...]) -> Any:
    """The results, with the same weights and far less rounding."""
    wide = mapped(
        lambda x: x.float() if x.is_floating_point() else x, inputs
    )
    return deepcopy(block).float()(*wide)


def time_loops(
    calls: dict[str, Call], count: int
) -> dict[str, Timing]:
    """The time of each of `count` calls in a row, gaps included."""
    order, shuffler = list(calls), random.Random(0)
    samples: dict[str, list[float]] = {name: [] for name in calls}
    event: Callable[..., Any] = torch.cuda.Event
    for _ in range(1 + _ROUNDS):
        shuffler.shuffle(order)
        for name in order:
            start, stop = (event(enable_timing=True) for _ in "ab")
            calls[name]()  # so that the card does not start idle
            start.record()
            for _ in range(count):
                calls[name]()
            stop.record()
            stop.synchronize()
            took_us = 1e3 * start.elapsed_time(stop)
            samples[name].append(took_us / count)
    return {k: Timing(tuple(each[1:])) for k, each in samples.items()}


@Experiment
def block_times() -> list[Row]:
    """Check the block against float32, then time it in a loop."""
    require_launcher()
    rows = []
    for phase, block, inputs in phases():
        ways: dict[str, Any] = {
            "eager": block,
            "our kernels": with_our_kernels(block),
            "torch.compile": torch.compile(block, dynamic=False),
            "torch.compile, PDL": torch.compile(
                block, dynamic=False, options=_WITH_PDL
            ),
        }
        calls: dict[str, Call] = {}
        for way, run in ways.items():
            calls[way] = partial(run, *inputs)
            calls[f"{way}, in a graph"] = graphed(calls[way])
        exact = in_float32(block, inputs)
        errors = {
            k: worst_error(k, f, exact) for k, f in calls.items()
        }
        times = time_loops(calls, 4 if phase == "prefill" else 40)
        rows += [
            {"phase": phase, "way": way, "time_us": time.median}
            | {"spread": time.spread, "error": errors[way]}
            | {"speedup": times["eager"].median / time.median}
            for way, time in times.items()
        ]
    return rows


def kernels_of(call: Any) -> list[Row]:
    """Those of the last of several calls, each on an idle card."""
    call()
    with profiled() as profiler:
        for _ in range(5):
            torch.cuda.synchronize()
            with record_function("one call"):
                call()
                torch.cuda.synchronize()
    timeline = Timeline.of(profiler)
    last = [r for r in timeline.ranges if r.name == "one call"][-1]
    if not (kernels := timeline.launched_in(last)):
        raise CannotMeasure("torch.profiler sees no kernels here")
    rows = []
    for kernel in kernels:
        around = [
            each.name.removeprefix("aten::")
            for each in timeline.operators
            if each.start <= kernel.launched <= each.end
        ]
        rows.append(
            {"operator": around[0] if around else ""}
            | {"name": short_name(kernel.name)}
            | {"launched_us": kernel.launched - last.start}
            | {"started_us": kernel.start - last.start}
            | {"time_us": kernel.end - kernel.start}
        )
    return rows


@Experiment
def block_timeline() -> list[Row]:
    """Note each kernel of one call, with torch.profiler."""
    rows = []
    for phase, block, inputs in phases():
        eager = partial(block, *inputs)
        compiled = torch.compile(block, dynamic=False)
        for way, call in {
            "eager": eager,
            "eager, in a graph": graphed(eager),
            "torch.compile": partial(compiled, *inputs),
        }.items():
            labels = {"phase": phase, "way": way}
            rows += [labels | row for row in kernels_of(call)]
    return rows


@Experiment
def block_audit() -> list[Row]:
    """Audit the block on the GPU, without and with our kernels."""
    kept = (
        "operation",
        "kind",
        "where",
        "bytes",
        "floor_us",
        "time_us",
    )
    rows = []
    for phase, block, inputs in phases():
        ways: dict[str, Any] = {
            "eager": block,
            "our kernels": with_our_kernels(block),
        }
        for way, run in ways.items():
            report = audit(run, *inputs)
            if report.time_us is None:
                raise CannotMeasure("torch.profiler sees no kernels")
            rows += [
                {"phase": phase, "way": way}
                | {key: row[key] for key in kept}
                for row in report.operations.rows
            ]
    return rows

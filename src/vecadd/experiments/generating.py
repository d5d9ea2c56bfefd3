"""Times whole models, for chapter 23."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from statistics import median
from typing import Any
from unittest.mock import patch

import torch

from vecadd.compiling.triton_compiler import require_launcher
from vecadd.decoding import kernels
from vecadd.decoding.decoder import Decoder
from vecadd.decoding.sizes import Sizes
from vecadd.decoding.step import DecodingStep
from vecadd.decoding.weights import Weights
from vecadd.display import Row
from vecadd.experiments import compiled_llama
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.llama_runs import graphed, kernels_of
from vecadd.experiments.llamas import (
    MODELS,
    OTHER_MODELS,
    random_llama,
)
from vecadd.experiments.writers import (
    ours,
    race_writers,
    with_compiler,
    with_transformers,
)
from vecadd.timing.compiler_peers import compiler_with_stock_timer
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.memory import require_free

_WAIT_FIRST = """
#include "../../tuned/kernels/dependent.cuh"
#define let_next_kernel_start() \\
  let_next_kernel_start(), wait_for_previous_kernel()
"""
# Whether each way has PDL, and whether it loads before the wait.
OVERLAPS = {
    "ordinary launches": (False, False),
    "PDL": (True, False),
    "PDL and early loads": (True, True),
}


def on_the_gpu(sizes: Sizes, copies: float) -> Any:
    """Make a model, if the card has room for that many copies."""
    if not find_spec("transformers"):
        raise CannotMeasure("it needs the transformers library")
    if current_card().arch < 80:
        raise CannotMeasure("it needs bfloat16, and so sm_80")
    require_free(int(copies * sizes.weight_bytes(16)))
    return random_llama(sizes, "cuda")


@contextmanager
def overlap(pdl: bool, early: bool) -> Iterator[None]:
    """Change the kernels of the decoders that are made meanwhile."""
    if current_card().arch < 90:
        raise CannotMeasure("it needs PDL, and so sm_90")
    changed = {
        name: replace(
            each,
            source=("" if early else _WAIT_FIRST) + each.source,
            flags=(f"-I{kernels.FOLDER}",),
            dependent_launch=each.dependent_launch and pdl,
        )
        for name, each in kernels.TEMPLATES.items()
    }
    kernels.kernel.cache_clear()
    try:
        with patch.dict(kernels.TEMPLATES, changed):
            yield
    finally:
        kernels.kernel.cache_clear()


@Experiment
def step_overlaps() -> list[Row]:
    """Time the decoder on the sizes of Llama 3.2 1B: with ordinary
    launches, with PDL, and with loads before each wait too.
    """
    sizes, rows = MODELS["Llama 3.2 1B"], []
    model = on_the_gpu(sizes, copies=5)
    for bits in 16, 4:
        writers = {}
        for way, options in OVERLAPS.items():
            with overlap(*options):
                writers[way] = ours(model, bits)
        rows += race_writers(writers, sizes, bits)
    return rows


@Experiment
def step_timeline() -> list[Row]:
    """Note each kernel of a step in a graph, with torch.profiler.
    The sizes are those of Llama 3.2 1B, at 4 bits and token 96.
    """
    model, rows = on_the_gpu(MODELS["Llama 3.2 1B"], copies=2), []
    weights = Weights.of(model, 4, 128, model.device)
    for way, options in OVERLAPS.items():
        step = DecodingStep(weights)
        step.length.fill_(90)  # the seventh step is the one noted
        with overlap(*options):
            replay = graphed(partial(step.launch, split=False))
        noted = kernels_of(replay)
        start = min(row["started_us"] for row in noted)
        rows += [
            {"way": way, "name": row["name"]}
            | {"started_us": row["started_us"] - start}
            | {"time_us": row["time_us"]}
            for row in noted
        ]
    return rows


def against_libraries(name: str, sizes: Sizes) -> list[Row]:
    """Time the decoder beside each peer that has as many bits."""
    require_launcher()
    model, rows = on_the_gpu(sizes, copies=4.2), []
    for bits in 16, 8, 4:
        writers = {"vecadd.Decoder": ours(model, bits)}
        if bits == 16:
            writers["transformers"] = with_transformers(model)
        if bits != 8:
            writers |= with_compiler(model, bits)
        rows += race_writers(writers, sizes, bits)
    return [{"model": name} | row for row in rows]


@Experiment
def small_llama() -> list[Row]:
    """Check each way's logits, and time 128 tokens after a prompt of
    32 by the host's clock, on the sizes of Llama 3.2 1B.
    """
    return against_libraries("Llama 3.2 1B", MODELS["Llama 3.2 1B"])


@Experiment
def large_llama() -> list[Row]:
    """Check each way's logits, and time 128 tokens after a prompt of
    32 by the host's clock, on the sizes of Llama 3.1 8B.
    """
    return against_libraries("Llama 3.1 8B", MODELS["Llama 3.1 8B"])


@Experiment
def other_llamas() -> list[Row]:
    """Check and time three more models in the same way. The kernels
    were not tuned on their sizes.
    """
    return [
        row
        for name, sizes in OTHER_MODELS.items()
        for row in against_libraries(name, sizes)
    ]


@Experiment
def stock_timer_llama() -> list[Row]:
    """Time the sizes of Llama 3.2 1B at 16 bits again, and this time
    let torch.compile tune with its own timer.
    """
    require_launcher()
    sizes = MODELS["Llama 3.2 1B"]
    model = on_the_gpu(sizes, copies=4.2)
    writers = {"vecadd.Decoder": ours(model, 16)}
    with patch.object(
        compiled_llama,
        "compiler_at_its_best",
        compiler_with_stock_timer,
    ):
        writers |= with_compiler(model, 16)
    return race_writers(writers, sizes, 16)


@Experiment
def long_prompts() -> list[Row]:
    """Time the wait for the first token after a prompt of 2,000, and
    then the wait for each later one, by the host's clock.
    """
    rows, prompt = [], list(range(2000))
    for name, sizes in MODELS.items():
        model = on_the_gpu(sizes, copies=3.5)
        for bits in 16, 4:
            decoder = Decoder(model, bits)
            runs = [_times_us(decoder, prompt) for _ in range(1 + 5)]
            first, later = map(median, zip(*runs[1:], strict=True))
            times = {"first_us": first, "time_us": later}
            rows.append({"model": name, "bits": bits} | times)
    return rows


def _times_us(decoder: Decoder, prompt: list[int]) -> list[float]:
    torch.cuda.synchronize()
    start = time.monotonic()
    tokens = decoder.generate(prompt, 4 + 128)  # a burst has four
    first, *_, last = (time.monotonic() for _ in tokens)
    return [1e6 * (first - start), 1e6 * (last - first) / 128]

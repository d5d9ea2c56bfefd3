"""Chooses and simulates a sample of the blocks of each launch in a call."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

from vecadd import simulator
from vecadd.launching.launch import Launch
from vecadd.launching.nested import most_elements
from vecadd.launching.routing import Target
from vecadd.launching.simulated import (
    Contents,
    lay_out,
    plain_buffer,
)
from vecadd.launching.views import first_byte
from vecadd.launching.workload import Sizes, Workload
from vecadd.sanitizer.sampling import stratified
from vecadd.simulator.counters import InstructionCounter, is_counted
from vecadd.simulator.simulation import MAX_STEPS
from vecadd.tracing.caches import Log
from vecadd.tracing.placeholders import default_contents
from vecadd.tracing.sample import Sample, Traffic
from vecadd.tracing.sampled_call import SampledCall

# In a sample: the most threads, and the most steps of them all together.
_THREADS, _THREAD_STEPS = 2**16, 2**23
# For each limit on a block's steps, the factors by which a size may be made smaller.
_FEW_STEPS = 4_000
_DIVISORS = {_FEW_STEPS: (16, 256, 4096), MAX_STEPS: (16, 256, 4096), 2**22: ()}
_LEAST_SIZE = 128  # after a large factor; a smaller sample is mostly its start and end


def sample_of(
    launch: Launch,
    blocks: Sequence[int],
    max_steps: int = MAX_STEPS,
    contents: Contents = default_contents,
) -> Sample:
    """Simulate `blocks`, and the other blocks of their clusters, which they need."""
    inexact = replace(launch, exact=False)  # the results are not checked
    simulation = lay_out(inexact, partial(plain_buffer, contents=contents))
    log: Log = []
    counter = InstructionCounter(launch.binary.program)
    simulation.run(
        simulator.OnAccess(log.append), counter, blocks=blocks, max_steps=max_steps
    )
    share = simulation.blocks_run / launch.grid.size
    return Sample(
        launch, share, list(filter(is_counted, log)), counter, steps=simulation.time
    )


def traffic_of(workload: Workload, sizes: Sizes, target: Target) -> list[Traffic]:
    """Estimate the traffic of each launch of a call, from a sample of its blocks.

    If a block takes many steps, the sample is made with one of the sizes reduced. If no
    size shortens the block's loops, the block is simulated to its end.
    """
    call = SampledCall(workload, sizes, target)
    first, *others = sizes or [None]
    for max_steps, factors in _DIVISORS.items():
        try:
            return [x.scaled(x.launch) for x in call.each(partial(_sampled, max_steps))]
        except simulator.LimitExceeded as error:
            if error.stuck:
                raise
            too_long = error
        # Another size may choose another kernel, so it is shrunk only if need be.
        names = [first, *others * (max_steps > _FEW_STEPS)]
        for by, name in product(factors, filter(None, names)):
            if found := _from_smaller(call, name, by, max_steps):
                return found
    raise simulator.LimitExceeded(
        f"{workload.label} cannot be predicted, because one of its blocks runs more "
        f"than {max(_DIVISORS):,} instructions in a row. Make the length of its loops "
        "one of the sizes of `inputs`, so that a shorter one can be sampled.",
        too_long.line,
    )


def _sampled(max_steps: int, launch: Launch, contents: Contents) -> Sample:
    # A random sample may leave out the last block, which is the likeliest to overrun.
    with suppress(simulator.LimitExceeded):
        sample_of(launch, [launch.grid.size - 1], _FEW_STEPS, contents)
    trial = sample_of(launch, [launch.grid.size // 2], max_steps, contents)
    steps, together = trial.steps, launch.binary.cluster.size
    if steps * together * launch.block.size > _THREAD_STEPS:
        return trial
    return sample_of(
        launch, _blocks_to_sample(launch, steps, together), max_steps, contents
    )


def _from_smaller(
    call: SampledCall, name: str, by: int, max_steps: int
) -> list[Traffic] | None:
    """Estimate the traffic from samples with the size `name` divided by `by`.

    Returns None if such samples cannot be made.
    """

    def sampled(divisor: int) -> list[Sample]:
        sizes = call.sizes | {name: -(-call.sizes[name] // divisor)}
        return call.at(sizes).each(partial(_sampled, max_steps))

    if call.sizes[name] // by < (_LEAST_SIZE if by > 16 else 1):
        return None
    try:
        smaller = sampled(by)
    except Exception:  # it is still too long, or the reader's code refuses the size
        return None
    real, halved = call.each(lambda launch, _: launch), smaller
    if len(real) != len(smaller):
        return None
    with suppress(Exception):
        halved = found if len(found := sampled(2 * by)) == len(smaller) else smaller
    return [
        each.scaled(x, _growth(x, each, half, by))
        for x, each, half in zip(real, smaller, halved, strict=True)
    ]


def _growth(real: Launch, sample: Sample, halved: Sample, by: int) -> float:
    """Return how many times more work the real launch does than the sampled one.

    One size of the real launch is `by` times as large. The work grows with the arrays,
    unless both the grid and each block's loop grow, as in a matrix multiplication.
    `halved`, a sample at half the size, shows how the loop grows.
    """
    arrays = most_elements(real.tensors) / most_elements(sample.launch.tensors)
    slope = 2 * (1 - halved.bytes_per_block / max(sample.bytes_per_block, 1))
    loops = 1 + (by - 1) * min(max(slope, 0), 1)
    both = loops * real.grid.size / sample.launch.grid.size
    return both if both > 2 * arrays else arrays


def _blocks_to_sample(launch: Launch, steps: int, together: int) -> list[int]:
    """The blocks to sample: as many as there is time for, spread over the grid."""
    blocks, threads = launch.grid.size, launch.block.size
    count = max(2, min(_THREADS, _THREAD_STEPS // max(steps, 1)) // threads // together)
    if blocks <= min(4 * count * together, _THREADS // threads):
        return list(range(blocks))
    return stratified(launch.grid, count)


def useful_bytes(launches: Sequence[Traffic]) -> float:
    """Return the bytes that the launches ask for.

    If several launches read one array, or several write it, the largest count is used.
    """
    most: dict[object, float] = {}
    for each in launches:
        for (name, kind), count in each.useful.items():
            x = each.launch.tensors[name]
            key = x.untyped_storage(), first_byte(x), kind
            most[key] = max(most.get(key, 0), count)
    return sum(most.values())

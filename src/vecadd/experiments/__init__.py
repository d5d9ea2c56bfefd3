"""Every measurement that the book shows, in the book's order."""

from vecadd.experiments.attending import attention_lengths
from vecadd.experiments.delivery import (
    leaderboard,
    operator_costs,
    three_ways,
)
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.fusing import fused_rounding, fusion
from vecadd.experiments.generating import (
    large_llama,
    long_prompts,
    other_llamas,
    small_llama,
    step_overlaps,
    step_timeline,
    stock_timer_llama,
)
from vecadd.experiments.grids import (
    block_sizes,
    bytes_in_flight,
    claimed_parts,
    finish_times,
    grid_strides,
    past_32_bits,
    waves,
)
from vecadd.experiments.hunting import host_faults, sanitizer
from vecadd.experiments.ladders import (
    coalescing,
    ladder,
    ladder_in_graphs,
    ways_to_add,
)
from vecadd.experiments.launching import plain_launch
from vecadd.experiments.libraries import (
    against_peers,
    host_time,
    other_dtypes,
)
from vecadd.experiments.llama_runs import (
    block_audit,
    block_timeline,
    block_times,
)
from vecadd.experiments.modelling import (
    assorted,
    block_costs,
    sweep_by_size,
    throughputs,
)
from vecadd.experiments.multiplying import (
    fewer_bits,
    matvec_batches,
    matvec_fusion,
    matvec_ladder,
    unpacking,
)
from vecadd.experiments.profiling import (
    ladder_counters,
    layout_counters,
    ncu_reports,
    stall_sites,
    transpose_counters,
)
from vecadd.experiments.reductions import (
    norm_against_peers,
    reductions_host_time,
    softmax_against_peers,
    sum_against_peers,
)
from vecadd.experiments.roofline import (
    activations,
    ceilings,
    intensity,
    size_sweep,
)
from vecadd.experiments.small import (
    dependent_launch,
    early_loads,
    launch_timeline,
    loops_and_graphs,
)
from vecadd.experiments.softmaxes import (
    softmax_counters,
    softmax_lengths,
    softmax_steps,
)
from vecadd.experiments.summing import (
    sum_errors,
    sum_ladder,
    sum_repeats,
    tree_counters,
)
from vecadd.experiments.timing import (
    first_call,
    flushes,
    hidden_work,
    noise,
    three_clocks,
    warm_cache,
)
from vecadd.experiments.transformer import (
    gate_layouts,
    transformer_kernels,
    weight_gradient,
)
from vecadd.experiments.tritons import (
    autotuning_cost,
    autotuning_gain,
    autotuning_in_place,
    dtypes,
    odd_lengths,
    triton_warps,
)
from vecadd.experiments.tuning import (
    bulk_copies,
    long_runs,
    reads_and_writes,
    tricks,
)
from vecadd.experiments.views import common_views, transposes
from vecadd.experiments.widths import (
    aliasing,
    empty_grids,
    latency,
    load_widths,
    misaligned_fault,
    offset_view,
)
from vecadd.records.card import Card
from vecadd.records.store import chosen_record
from vecadd.timing.device import current_card
from vecadd.timing.leads import at_their_best as at_their_best
from vecadd.timing.leads import leads as leads
from vecadd.timing.live import is_live

ALL: tuple[Experiment, ...] = (
    ceilings,
    ladder,
    ladder_in_graphs,
    ways_to_add,
    plain_launch,
    coalescing,
    three_clocks,
    first_call,
    warm_cache,
    flushes,
    hidden_work,
    noise,
    latency,
    empty_grids,
    load_widths,
    aliasing,
    misaligned_fault,
    offset_view,
    block_sizes,
    bytes_in_flight,
    waves,
    grid_strides,
    finish_times,
    claimed_parts,
    past_32_bits,
    triton_warps,
    odd_lengths,
    dtypes,
    autotuning_gain,
    autotuning_cost,
    autotuning_in_place,
    intensity,
    activations,
    size_sweep,
    ladder_counters,
    ncu_reports,
    stall_sites,
    host_time,
    loops_and_graphs,
    launch_timeline,
    dependent_launch,
    early_loads,
    transposes,
    transpose_counters,
    layout_counters,
    common_views,
    against_peers,
    other_dtypes,
    tricks,
    bulk_copies,
    reads_and_writes,
    long_runs,
    block_costs,
    throughputs,
    sweep_by_size,
    assorted,
    fusion,
    fused_rounding,
    sanitizer,
    host_faults,
    three_ways,
    operator_costs,
    leaderboard,
    sum_against_peers,
    softmax_against_peers,
    norm_against_peers,
    reductions_host_time,
    sum_ladder,
    tree_counters,
    sum_errors,
    sum_repeats,
    softmax_steps,
    softmax_lengths,
    softmax_counters,
    transformer_kernels,
    gate_layouts,
    weight_gradient,
    block_timeline,
    block_audit,
    block_times,
    matvec_ladder,
    matvec_fusion,
    matvec_batches,
    fewer_bits,
    unpacking,
    attention_lengths,
    step_overlaps,
    step_timeline,
    small_llama,
    large_llama,
    other_llamas,
    stock_timer_llama,
    long_prompts,
)


def card() -> Card:
    """The card that experiments run on, or else the record's."""
    return current_card() if is_live() else chosen_record().card

"""The add and the reductions as one would write them in Triton, to be timed against.

`PDL` says in which order a kernel lets the next one start and waits for the previous
one. Neither order is always the faster. With `None`, the kernel does neither.
"""

from typing import Any

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

ORDERS = "signal first", "wait first"


def options(block: int, warps: int, order: str | None = None) -> dict[str, Any]:
    """Return the keyword arguments that launch any of these kernels."""
    pdl = {"PDL": order, "launch_pdl": order is not None}
    return {"BLOCK": block, "num_warps": warps} | pdl


@triton.jit
def overlap(PDL: tl.constexpr):
    if PDL == "signal first":
        gdc_launch_dependents()
        gdc_wait()
    elif PDL == "wait first":
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def add(a, b, c, n, BLOCK: tl.constexpr, PDL: tl.constexpr):
    overlap(PDL)
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(c + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


@triton.jit
def sum_chunks(x, sums, n, BLOCK: tl.constexpr, PDL: tl.constexpr):
    overlap(PDL)
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n, other=0).to(tl.float32)
    tl.store(sums + tl.program_id(0), tl.sum(values))


@triton.jit
def softmax_held(
    x, y, rows, cols, ROWS: tl.constexpr, BLOCK: tl.constexpr, PDL: tl.constexpr
):
    overlap(PDL)
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    i, inside = row * cols + col, (row < rows) & (col < cols)
    values = tl.load(x + i, inside, other=-float("inf")).to(tl.float32)
    values = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(y + i, values * (1 / tl.sum(values, 1, keep_dims=True)), inside)


@triton.jit
def softmax_online(x, y, cols, BLOCK: tl.constexpr, PDL: tl.constexpr):
    overlap(PDL)
    first = tl.program_id(0).to(tl.int64) * cols
    top, total = -3e38, 0.0
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        values = tl.load(
            x + first + col, col < cols, -float("inf"), eviction_policy="evict_last"
        ).to(tl.float32)
        higher = tl.maximum(top, tl.max(values))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(values - higher))
        top = higher
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        values = tl.load(x + first + col, col < cols, eviction_policy="evict_first")
        values = tl.exp(values.to(tl.float32) - top) * (1 / total)
        tl.store(y + first + col, values, col < cols)


@triton.jit
def add_rms_norm(
    x, residual, weight, y, h, cols, eps, BLOCK: tl.constexpr, PDL: tl.constexpr
):
    overlap(PDL)
    col = tl.arange(0, BLOCK)
    i, inside = tl.program_id(0).to(tl.int64) * cols + col, col < cols
    total = tl.load(x + i, inside, other=0) + tl.load(residual + i, inside, other=0)
    weights = tl.load(weight + col, inside).to(tl.float32)
    tl.store(h + i, total, inside)
    values = total.to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / cols + eps)
    tl.store(y + i, values * scale * weights, inside)

"""The decoder's strongest peer: torch.compile in a CUDA graph."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from vecadd.decoding.matrix import GROUP, Matrix, unpacked
from vecadd.decoding.weights import Weights
from vecadd.experiments.llama_runs import graphed
from vecadd.timing.compiler_peers import (
    compiled_anew,
    compiler_at_its_best,
)

Stored = tuple[Tensor, ...]  # the weights, and their scales if any


@contextmanager
def _tuned_compiler(pdl: bool) -> Iterator[None]:
    """Let Inductor write and tune the products, with PDL or not."""
    options = {
        "coordinate_descent_tuning": True,
        "triton.enable_pdl": pdl,
    }
    config = import_module("torch._inductor.config")
    with compiler_at_its_best(), config.patch(options):
        yield


def for_torch(w: Matrix, rows: Any = slice(None)) -> Stored:
    """Store some rows of a 16-bit or 4-bit matrix for `product`."""
    if w.scales is None:
        return (w.dequantised()[rows].contiguous(),)
    integers = unpacked(w.stored, 4).flatten(1)[: w.rows, : w.cols]
    unsigned = (integers[rows] + 8).to(torch.uint8)
    pairs = unsigned[:, 0::2] << 4 | unsigned[:, 1::2]
    # PyTorch's groups must divide a row, so they may be smaller.
    group = math.gcd(w.cols, GROUP)
    scales = w.scales[: w.rows][rows]
    scales = scales.repeat_interleave(GROUP // group, 1)
    scales = scales[:, : w.cols // group].T
    return (
        torch._convert_weight_to_int4pack(pairs, group // 16),
        torch.stack([scales, torch.zeros_like(scales)], 2),
    )


def product(x: Tensor, w: Stored) -> Tensor:
    """Multiply a matrix from `for_torch` by the one row of `x`."""
    if len(w) == 1:
        return linear(x, w[0])
    group = x.shape[1] // len(w[1])
    return torch._weight_int4pack_mm(x, w[0], group, w[1])


def _norm(x: Tensor, gain: Tensor, eps: float) -> Tensor:
    return rms_norm(x, gain.shape, gain, eps)


def _rotate(x: Tensor, turns: Tensor) -> Tensor:
    a, b = x.float().unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = turns.unbind(-1)
    pairs = torch.stack([a * cos - b * sin, b * cos + a * sin], -1)
    return pairs.flatten(-2).to(x.dtype)


def _layer(
    x: Tensor,
    w: dict[str, Any],
    turns: Tensor,
    position: Tensor,
    eps: float,
) -> Tensor:
    keys, values = w["keys"], w["values"]
    key_heads, context, size = keys.shape
    h = product(_norm(x, w["attention_gain"], eps), w["qkv"])
    h, turn = h.view(-1, 1, size), turns[position]
    q, k, v = h.split([len(h) - 2 * key_heads, key_heads, key_heads])
    keys[:, position], values[:, position] = _rotate(k, turn), v
    q = _rotate(q, turn).view(key_heads, -1, size)
    scores = q @ keys.mT * size**-0.5
    later = torch.arange(context, device=x.device) > position
    mixed = scores.masked_fill(later, -torch.inf).softmax(-1) @ values
    x = x + product(mixed.view(1, -1), w["out"])
    h = _norm(x, w["feed_forward_gain"], eps)
    parts = [product(h, each) for each in w["gate_up"]]
    gate, up = parts if len(parts) == 2 else parts[0].chunk(2, 1)
    return x + product(silu(gate) * up, w["down"])


def _head(
    x: Tensor, gain: Tensor, w: Stored, eps: float
) -> tuple[Tensor, Tensor]:
    logits = product(_norm(x, gain, eps), w)[0]
    return logits, logits.argmax(0, keepdim=True)


class CompiledLlama:
    """Decodes greedily, with the same weights as a `Decoder`.

    One layer is compiled, and serves for all of them.
    """

    def __init__(self, weights: Weights) -> None:
        sizes = weights.sizes
        self._weights = replace(weights, layers=())  # copied below
        context, new = len(weights.turns), weights.gain.new_zeros
        self.tokens = new(context + 1, dtype=torch.int64)
        self.position = new(1, dtype=torch.int64)
        # Inductor fuses two 16-bit products into one kernel. It
        # cannot fuse 4-bit ones, so they are one matrix.
        order = torch.arange(2 * sizes.hidden).view(-1, 2).T
        order = (
            order if weights.head.bits == 16 else order.reshape(1, -1)
        )
        cache = sizes.key_heads, context, sizes.head_size
        self._layers = [
            layer._asdict()
            | {"keys": new(cache), "values": new(cache)}
            | {
                "gate_up": [
                    for_torch(layer.gate_up, k) for k in order
                ]
            }
            | {
                name: for_torch(getattr(layer, name))
                for name in ("qkv", "out", "down")
            }
            for layer in weights.layers
        ]
        self._head = for_torch(weights.head)
        self._compiled: list[object] = []

    def graph(self, pdl: bool) -> Callable[[], Any]:
        """Compile a step, and return what replays it. A step appends
        the most likely token, and returns the logits.
        """
        self.position.zero_()
        compiled = compiled_anew(_layer), compiled_anew(_head)
        self._compiled.append(compiled)  # a graph needs its kernels
        with _tuned_compiler(pdl):
            return graphed(partial(self._launch, *compiled))

    def _launch(self, run_layer: Any, run_head: Any) -> Tensor:
        w, position = self._weights, self.position
        x = w.embedding[self.tokens[position]]
        for layer in self._layers:
            x = run_layer(x, layer, w.turns, position, w.eps)
        logits, token = run_head(x, w.gain, self._head, w.eps)
        position += 1
        self.tokens[position] = token
        return logits

"""Puts NaN in the elements that a result does not depend on, such as padding.

A kernel may load such an element and multiply it by 0. That goes unseen until the
memory happens to hold a NaN or an infinity, as the free pages of a cache do.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from vecadd.checking.reference import Reference, results_in
from vecadd.checking.trial import Trial
from vecadd.checking.variations.variation import (
    Arguments,
    Variation,
    changed,
    names_of,
    warning,
)
from vecadd.launching.nested import copied, mapped, tensors_in
from vecadd.launching.routing import Route
from vecadd.launching.workload import Workload

_CURE = (
    "Multiplying by 0 does not remove a NaN. Mask the load itself, or select the value "
    "with a condition."
)


def unused_elements(workload: Workload, trial: Trial) -> Iterator[Variation]:
    """For each argument, spoil what the last row of the result does not need."""
    if (reference := trial.setup.reference) is None:
        return
    with workload.hosting(Route()):
        masks = _unused(reference, trial.before)
    for k, name in enumerate(names_of(workload, trial)):
        if k in masks and masks[k].any():
            words = f"when {name} holds NaN in elements that this result does not need"
            yield Variation(
                changed(workload, partial(_spoiled, reference, k)),
                [trial.setup.sizes],
                warning("special-values", words, _CURE),
                is_promised=False,
                has_special_values=True,
            )


def _spoiled(reference: Reference, k: int, arguments: Arguments) -> Arguments:
    own: Arguments = copied(arguments)
    if (mask := _unused(reference, own).get(k)) is not None:
        tensors_in(own)[k].detach().masked_fill_(mask, torch.nan)
    return own


def _unused(reference: Reference, arguments: Arguments) -> dict[int, Tensor]:
    """Masks of the elements that have no gradient for the first result's last row."""
    leaves: dict[int, Tensor] = {}
    numbers = {id(x): k for k, x in enumerate(tensors_in(arguments))}

    def tracked(x: Tensor) -> Tensor:
        if x.is_floating_point() and x.itemsize > 1:
            x = leaves.setdefault(numbers[id(x)], x.detach().requires_grad_())
        return x.clone()

    with suppress(Exception), torch.enable_grad():  # it may not be differentiable
        [result, *_] = results_in(reference.function(*mapped(tracked, arguments)))
        row = result[-1] if result.ndim else result
        weights = torch.rand(row.shape, generator=torch.Generator().manual_seed(0)) + 1
        found = torch.autograd.grad(
            (row * weights).sum(), [*leaves.values()], allow_unused=True
        )
        return {k: x == 0 for k, x in zip(leaves, found, strict=True) if x is not None}
    return {}

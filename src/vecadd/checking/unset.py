"""Finds results that come from memory that nothing wrote, with no reference to go by.

Any bits at all may be a right result, the poison's too. So a call that leaves some of
its new memory untouched is made again, with another poison.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from vecadd.checking.diagnosis import diagnose
from vecadd.checking.results import Element, as_bytes, first_of, unset, unwritten
from vecadd.checking.trial import Setup, Trial
from vecadd.display.report import Finding
from vecadd.launching.views import raw_bytes

_OTHER_POISON = 0x7B
_WHY = (
    "Some of a tensor from torch.empty is read before anything writes it: by the "
    "kernel, as in `out[i] += …`, or by the host code after it."
)


def leaves_poison(trial: Trial) -> bool:
    """Whether any may be left in the new memory, or have spread to the results."""
    launched = [x for each in trial.runs for x in each.launch.tensors.values()]
    fresh = [
        x
        for x in launched + [o.actual for o in trial.outputs]
        if x in trial.allocations
    ]
    spread = any(
        o.expected is None and _may_be_poisoned(o.actual) for o in trial.outputs
    )
    return bool(fresh and spread) or any(
        _holds(x, trial.allocations.poison) for x in fresh
    )


def unset_results(trial: Trial, run: Callable[[Setup], Trial]) -> list[Finding]:
    """The errors that a second poison shows, in a trial that had none."""
    if not leaves_poison(trial):
        return []
    second = run(replace(trial.setup, poison=_OTHER_POISON))
    if second.error or trial.setup.reference:
        return [finding for finding in diagnose(second) if finding.severity == "error"]
    for k, (one, other) in enumerate(zip(trial.outputs, second.outputs, strict=False)):
        if one.actual.shape != other.actual.shape:
            continue
        if (missing := unset(trial, one) & unset(second, other)).any():
            return [
                unwritten(
                    Element(trial, one.actual, first_of(missing)), int(missing.sum())
                )
            ]
        if (changed := (as_bytes(one.actual) != as_bytes(other.actual)).any(-1)).any():
            third = run(trial.setup).outputs[k]  # it may change at every call
            if as_bytes(third.actual).equal(as_bytes(one.actual)) and _may_be_poisoned(
                one.actual
            ):
                element = Element(trial, one.actual, first_of(changed))
                what = "depends on memory that nothing wrote"
                return [element.finding("unwritten", what, _WHY, "the first such")]
    return []


def _holds(x: Tensor, poison: int) -> bool:
    """Whether any element from its first to its last is the poison."""
    return bool(
        x.numel()
        and np.all(raw_bytes(x).reshape(-1, x.itemsize) == poison, axis=1).any()
    )


def _may_be_poisoned(x: Tensor) -> bool:
    """Poison spreads through floats as NaN, and leaves no sign in integers."""
    return not x.is_floating_point() or bool(x.detach().float().isnan().any())

"""The trace of what `vecadd.add` would do with some views."""

import numpy as np
from torch import Tensor

from vecadd import simulator
from vecadd.launching import simulate
from vecadd.launching.overlap import span
from vecadd.tracing.trace import Trace, trace_launch
from vecadd.tuned import shapes
from vecadd.tuned.case import LINE
from vecadd.tuned.choice import choose
from vecadd.tuned.eager import simulated


def trace_add(a: Tensor, b: Tensor) -> Trace:
    """Only the layouts are used, so each storage is taken to start on a boundary."""
    shapes.validate(a, b, None)
    simulate.require_within_limit(shapes.count(a, b))
    operands = [_stand_in(x) for x in (a, b)]
    operands.append(shapes.allocate(*operands))
    memory = simulator.Memory()
    addresses = [
        memory.map(name, np.zeros(span(x) * x.itemsize, np.uint8), x.data_ptr() % LINE)
        for name, x in zip("abc", operands, strict=True)
    ]
    choice = choose(*operands)
    launch = simulated(choice, addresses)
    return trace_launch(choice.kernel.name, operands[2].numel(), launch, memory)


def _stand_in(x: Tensor) -> Tensor:
    offset = int(x.storage_offset())
    storage = x.new_empty(offset + span(x), device="meta")
    return storage.as_strided(x.shape, x.stride(), offset)

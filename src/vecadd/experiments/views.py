"""Ways to add views."""

import torch
from torch import Tensor

from vecadd.display import Row
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.kernels import TRANSPOSERS
from vecadd.kernel_types.kernel import Kernel
from vecadd.kernels import float4
from vecadd.timing.compiler_peers import COMPILERS
from vecadd.timing.contenders import Contender, named
from vecadd.timing.layouts import HEADLINE, LAYOUTS, random_maker
from vecadd.timing.memory import require_free
from vecadd.timing.peers import race_layouts
from vecadd.timing.race import race_on
from vecadd.tuned.entry import add


def on_storage(kernel: Kernel) -> Contender:
    """Hand the kernel `a` as it is stored, so that none is copied."""

    def call(a: Tensor, b: Tensor, out: Tensor) -> None:
        kernel(a.T, b, out)

    return call


@Experiment
def transposes() -> list[Row]:
    """Time each way to add a transposed array, in graphs."""
    require_free(2 * 10**9)
    ours = {k.label: on_storage(k) for k in TRANSPOSERS[8192]}
    others: dict[str, Contender] = {
        "copy, then float4": float4,
        "vecadd.add": add,
    }
    make = random_maker(LAYOUTS["8192², transposed"], torch.float16)
    return race_on(named(ours | others), make, "graph")


@Experiment
def common_views() -> list[Row]:
    """Time vecadd.add, torch.add and torch.compile in graphs, on
    contiguous arrays and views.
    """
    layouts = dict(list(HEADLINE.items())[4:])
    return race_layouts(
        layouts, torch.float16, ["graph"], peers=COMPILERS
    )

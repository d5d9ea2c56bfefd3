"""What the hardware counts, for the ladder and for views."""

from vecadd.display import Row
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.kernels import TRANSPOSERS, scattered
from vecadd.kernels import LADDER, float4
from vecadd.kinds.kernel import Kernel
from vecadd.timing import counters
from vecadd.timing.contenders import named
from vecadd.timing.layouts import LAYOUTS, shapes_only


@Experiment
def ladder_counters() -> list[Row]:
    """Profile each rung, and two kernels with known faults."""
    starved = float4.replace(block=32)
    entrants = named([*LADDER, scattered, starved]).items()
    kernels = {k: v for k, v in entrants if isinstance(v, Kernel)}
    return counters.count_kernels(kernels, 8192**2)


@Experiment
def transpose_counters() -> list[Row]:
    """Profile the three kernels that add a transpose."""
    kernels = {k.label: k for k in TRANSPOSERS[8192]}
    return counters.count_kernels(kernels, 8192**2)


@Experiment
def layout_counters() -> list[Row]:
    """Profile vecadd.add on each layout of about 8192² elements."""
    launches = {
        name: counters.launch_of_add(*shapes_only(layout))
        for name, layout in LAYOUTS.items()
        if name.startswith(("8191²", "8192²"))
    }
    return counters.count(launches)

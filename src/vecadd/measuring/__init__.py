"""The two modules that readers' saved notebooks import under this name."""

import sys

from vecadd.timing import counters, probes

sys.modules[f"{__name__}.counters"] = counters
sys.modules[f"{__name__}.probes"] = probes

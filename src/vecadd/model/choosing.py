"""Which card a prediction is for: this machine's, or that of a record."""

from contextlib import suppress

from vecadd.model.cards import Probes
from vecadd.records import store
from vecadd.records.record import file_name, load
from vecadd.timing.block_costs import current_block_costs
from vecadd.timing.ceilings import current_ceilings
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.live import is_live, on_the_card
from vecadd.timing.result import Result


def best_probes() -> Probes:
    """A prediction names its card, so a record may stand in for a GPU that is full."""
    if is_live():
        with suppress(CannotMeasure), on_the_card():
            return _current()
    return Probes.recorded()


def probes_behind(result: Result) -> Probes:
    """Those of the card that a result, live or shipped, was measured on."""
    if result.live:
        return _current()
    return Probes.of(load(store.SHIPPED / file_name(result.card)))


def _current() -> Probes:
    """Those of the card that torch is using, measured once in a process."""
    return Probes(current_card(), current_ceilings(), current_block_costs())

"""A named measurement, run on a GPU and read without one."""

from collections.abc import Callable
from dataclasses import dataclass

from vecadd.compiling.errors import NeedsNewerCard
from vecadd.display import Code, Row, source_of
from vecadd.records import store
from vecadd.records.record import Record
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure
from vecadd.timing.live import is_live, on_the_card
from vecadd.timing.result import Result


@dataclass(frozen=True, repr=False)
class Experiment:
    """Wraps `measure`, whose docstring is its method."""

    measure: Callable[[], list[Row]]

    @property
    def name(self) -> str:
        """What the record and the command line call it."""
        return self.measure.__name__

    @property
    def method(self) -> str:
        """How it measures, in a sentence or two."""
        return " ".join((self.measure.__doc__ or "").split())

    @property
    def source(self) -> Code:
        """The function that measures."""
        return source_of(self.measure)

    def run(self) -> list[Row]:
        """Measure, or raise CannotMeasure with the reason."""
        try:
            with on_the_card():
                return self.measure()
        except NeedsNewerCard as reason:
            raise CannotMeasure(str(reason)) from None

    def __call__(self) -> Result:
        """Measure if this machine can, or else read the record."""
        recorded = self.recorded()
        if not is_live():
            return recorded
        try:
            return Result(self.run(), current_card(), beside=recorded)
        except CannotMeasure as reason:
            # Printed, since a picture of the result has no remark.
            print(f"{self.name} was not measured here: {reason}.")
            return recorded

    def recorded(self) -> Result:
        """Read the record, even on a machine with a GPU."""
        return self.read(store.record_with(self.name))

    def on_each_card(self) -> list[Result]:
        """Its result on this GPU, if any, and on the book's."""
        shipped = [self.read(r) for r in store.shipped_records()]
        own = self().alone()
        return [own, *shipped] if own.live else shipped

    def read(self, record: Record) -> Result:
        """This experiment's entry in `record`."""
        entry = record.entry(self.name)
        rows = [_migrated(row) for row in entry.rows]
        return Result(rows, record.card, entry.date)

    def __repr__(self) -> str:
        return f"<Experiment {self.name}: {self.method}>"


def _migrated(row: Row) -> Row:
    """Give a stored case the name that the chapters now use."""
    renamed = row.get("case") == "norm and back"
    return row | {"case": "norm + backward"} if renamed else row

"""Finds work that touches the same bytes as other work, with nothing to order them."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from vecadd.display.report import Finding, Severity
from vecadd.launching.launch import Launch
from vecadd.launching.stream_order import Clock, Stream, StreamOrder, joined
from vecadd.ptx.flow import flow_of
from vecadd.sanitizer.byte_sets import ByteSet, Touch
from vecadd.sanitizer.place import Place

_SIGNALS_THE_HOST = r"(membar|fence|atom|st)[.\w]*\.sys|st\.volatile\.global"


class Cures(NamedTuple):
    """How a language makes the `host` wait for a stream, and a `stream` for another."""

    host: str
    stream: str


@dataclass(frozen=True, eq=False)
class Work:
    """An operation that the line `place` asked for, with its `clock` in `stream`.

    The host's own accesses have no stream. `role` marks the work that needs other
    words: a stream-ordered allocation or free, or a `cudaMemcpy` that has returned once
    its source was staged. Two launches with the same `launch` have the same kernel and
    arguments. A launch that `spins` may be waiting for a flag from another stream, and
    one that `signals` may raise a flag for the host.
    """

    name: str
    place: Place
    stream: Stream | None
    clock: Clock
    role: Literal["allocates", "frees", "staged"] | None = None
    launch: Hashable = None
    spins: bool = False
    signals: bool = False

    def of_launch(self, launch: Launch, arguments: Hashable) -> "Work":
        """This work as a launch, whose `arguments` are in a form that compares."""
        program = launch.binary.program
        return replace(
            self,
            name=str(launch),
            launch=(launch.binary, launch.grid, launch.block, arguments),
            spins=bool(flow_of(program).spin_loops),
            signals=program.uses(_SIGNALS_THE_HOST),
        )

    def is_before(self, clock: Clock) -> bool:
        """Whether the work has certainly ended at that clock."""
        return not self.stream or self.clock[self.stream] <= clock.get(self.stream, 0)


@dataclass
class _Log:
    """One stream's touches of some memory, oldest first, all from `start` to `end`."""

    start: int
    end: int
    entries: OrderedDict[Hashable, tuple[Work, Touch]] = field(
        default_factory=OrderedDict
    )


class PendingTouches:
    """The touches of one allocation by work that may not have ended."""

    def __init__(self) -> None:
        self._logs: dict[tuple[Stream | None, bool], _Log] = {}

    def add(self, work: Work, touch: Touch) -> None:
        """Add a touch. It replaces an equal and earlier one in the same stream."""
        start, end = touch.bytes.start, touch.bytes.end
        log = self._logs.setdefault((work.stream, touch.stores), _Log(start, end))
        log.start, log.end = min(log.start, start), max(log.end, end)
        log.entries[key := (touch.bytes.key, touch.atomic)] = work, touch
        log.entries.move_to_end(key)

    def forget(self, clock: Clock) -> None:
        """Drop the touches of the work that is before `clock`."""
        for key, log in list(self._logs.items()):
            while log.entries and next(iter(log.entries.values()))[0].is_before(clock):
                log.entries.popitem(last=False)
            if not log.entries:
                del self._logs[key]

    def unordered(
        self, clock: Clock, near: ByteSet | None = None, only_stores: bool = False
    ) -> Iterator[tuple[Work, Touch]]:
        """The touches that are not before `clock`, but for some far from `near`."""
        for (_, stores), log in self._logs.items():
            is_far = near and (log.end <= near.start or near.end <= log.start)
            if not is_far and (stores or not only_stores):
                for work, touch in reversed(log.entries.values()):
                    if work.is_before(clock):
                        break
                    yield work, touch


class Use(NamedTuple):
    """A `touch` of the allocation that has the given `name` and `pending` touches."""

    name: str
    pending: PendingTouches
    touch: Touch


class StreamRace(NamedTuple):
    """The `later` work makes a `use` of bytes that the `earlier` work may `touch`."""

    earlier: Work
    touch: Touch
    later: Work
    use: Use

    @property
    def is_repeat(self) -> bool:
        """Whether one launch is made twice, and both only store to these bytes."""
        is_same = self.later.launch and self.later.launch == self.earlier.launch
        return bool(is_same and self.touch.stores and self.use.touch.stores)

    @property
    def is_error(self) -> bool:
        """Whether the race is likely to change a result. Otherwise it is a warning."""
        return not (self.is_repeat or self.earlier.role == "staged")

    def at(self, place: Place) -> "StreamRace":
        """The same race, with its later access on that line."""
        return StreamRace(*self[:2], replace(self.later, place=place), self.use)

    def finding(self, cures: Cures) -> Finding:
        """The finding, which names both pieces of work, their lines and streams."""
        earlier, later = self.earlier, self.later
        verb = "writes" if self.use.touch.stores else "reads"
        verb = "frees" if later.role == "frees" else verb
        where = f", in {later.stream}," if later.stream else ""
        state = f"may still be {'writing' if self.touch.stores else 'reading'} it"
        if earlier.role == "allocates":
            state = "may not have allocated it yet"
        what = (
            f"on {later.place}, {later.name}{where} {verb} {self.use.name} while "
            f"{earlier.name} from {earlier.place}, in {earlier.stream}, {state}"
        )
        severity: Severity = "error" if self.is_error else "warning"
        return later.place.finding("race", what, self._why(cures), severity)

    def _why(self, cures: Cures) -> str:
        if not self.later.stream:
            return f"Nothing has waited for that work. {cures.host}"
        cause = "Nothing orders the two streams."
        if self.earlier.role == "staged":
            cause = (
                "A copy from pageable memory may return before its last bytes have "
                "reached the device."
            )
        elif self.is_repeat:
            cause += " The two launches are alike, so they may store the same values."
        return f"{cause} {cures.stream}"


class StreamRaces:
    """Checks each piece of work against the earlier work that `order` leaves unordered.

    Ended work is forgotten, unless `keeps_ended` is set.
    """

    def __init__(self, order: StreamOrder) -> None:
        self.order, self.keeps_ended = order, False
        self._excused: Clock = {}

    def excuse_all(self) -> None:
        """Ignore the work so far, after an error, so that one bug makes one finding."""
        self._excused = self.order.everything

    def settled(self, clock: Clock) -> Clock:
        """The work that cannot race with an access at `clock`."""
        return joined(clock, self._excused) if self._excused else clock

    def find(self, work: Work, uses: Sequence[Use]) -> StreamRace | None:
        """The work's race with earlier work, if it has one. An error is preferred."""
        clock = self.settled(work.clock)
        meetings = [
            StreamRace(earlier, touch, work, use)
            for use in uses
            for earlier, touch in use.pending.unordered(
                clock, use.touch.bytes, only_stores=not use.touch.stores
            )
            if touch.bytes.overlaps(use.touch.bytes)
            and (work.stream or work.role or not earlier.signals)
        ]
        if work.spins:  # it is taken to wait for any flag that it meets
            flags = (x for x in meetings if x.touch.atomic or x.earlier.signals)
            clock = joined(clock, *(x.earlier.clock for x in flags))
        races = (
            x
            for x in meetings
            if not (x.touch.atomic and x.use.touch.atomic)
            and not x.earlier.is_before(clock)
        )
        return max(races, key=lambda race: race.is_error, default=None)

    def add(self, work: Work, uses: Sequence[Use]) -> StreamRace | None:
        """Record the work, and return its race if it has one."""
        if (race := self.find(work, uses)) and race.is_error:
            self.excuse_all()
        for use in uses:
            if not self.keeps_ended:
                use.pending.forget(self.order.host)
            if work.stream:
                use.pending.add(work, use.touch)
        return race

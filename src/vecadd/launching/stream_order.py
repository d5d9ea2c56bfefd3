"""The order that CUDA's streams, events and waits put on work, as vector clocks."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

# For each stream, how many of its operations come before some point. An event is simply
# the clock of its last recording. A clock is never changed once it has been made.
Clock = Mapping["Stream", int]


@dataclass(eq=False)
class Stream:
    """A stream, with the `clock` of its last operation.

    A stream that `is_blocking` takes turns with the legacy default stream.
    """

    name: str
    is_blocking: bool
    clock: Clock = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return self.name


def joined(first: Clock, *others: Clock) -> dict[Stream, int]:
    """The earliest clock that comes after all the given ones."""
    result = dict(first)
    for clock in others:
        result.update({k: n for k, n in clock.items() if n > result.get(k, 0)})
    return result


def covers(clock: Clock, other: Clock) -> bool:
    """Whether every operation that comes before `other` also comes before `clock`."""
    return all(count <= clock.get(stream, 0) for stream, count in other.items())


def later_of(start: Clock, end: Clock) -> Clock:
    """The event that an elapsed time needs to have completed.

    If nothing orders the two, the start is taken to come first, as its name says.
    """
    return start if covers(start, end) else end


class StreamOrder:
    """The happens-before order of one device's work.

    `host` is the clock of the work that the host has waited for, in any of its threads.
    `everything` is the clock of all the work so far.
    """

    def __init__(self) -> None:
        self.legacy = Stream("the default stream", is_blocking=True)
        self.host: Clock = {}
        self.everything: Clock = {}
        self.created = 0
        self._blocking: Clock = {}  # all the work of the blocking streams
        self._queries: set[Hashable] = set()

    def create(self, place: object, is_blocking: bool) -> Stream:
        """Make a stream, which is named by its number and by the line `place`."""
        self.created += 1
        kind = "stream" if is_blocking else "non-blocking stream"
        return Stream(f"{kind} {self.created} (from {place})", is_blocking)

    def work_in(self, stream: Stream) -> Clock:
        """What a wait for the stream waits for."""
        return self._blocking if stream is self.legacy else stream.clock

    def enqueue(self, stream: Stream, *events: Clock) -> Clock:
        """Add an operation that also waits for `events`, and return its clock."""
        implicit = self.legacy.clock if stream.is_blocking else {}
        clock = joined(self.host, self.work_in(stream), implicit, *events)
        clock[stream] = stream.clock.get(stream, 0) + 1
        stream.clock = clock
        self.everything = {**self.everything, stream: clock[stream]}
        if stream.is_blocking:
            self._blocking = joined(self._blocking, clock)
        return clock

    def wait(self, clock: Clock) -> None:
        """Note that the host has waited for all the work before `clock`."""
        self.host = joined(self.host, clock)

    def is_ready(self, clock: Clock, place: object) -> bool:
        """Answer a query from the line `place`. If it is true, the caller must `wait`.

        Work that nothing has waited for is ready only when the same line asks again. So
        a loop of queries ends, and a query whose answer is ignored is not a wait.
        """
        query = place, frozenset(clock.items())
        if covers(self.host, clock) or query in self._queries:
            self._queries.discard(query)
            return True
        self._queries.add(query)
        return False

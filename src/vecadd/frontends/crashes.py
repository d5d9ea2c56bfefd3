"""Makes the findings for host code that crashes or hangs."""

import signal

from vecadd.display.report import Finding
from vecadd.frontends.hang_detection import Stalled
from vecadd.frontends.heap import Heap
from vecadd.frontends.notes import Ended, Notes, Unfinished
from vecadd.sanitizer.place import Place

_SIGNALS = {
    signal.SIGFPE: "the host code divides an integer by zero",
    signal.SIGILL: "a host function ends without the value that it must return",
    signal.SIGABRT: "the host code aborts, as for a failed assertion, an uncaught "
    "exception or a damaged heap",
}


def crash(number: int, address: int, place: Place, heap: Heap) -> Finding:
    """The finding for a fatal signal. `address` is the one that caused a segfault."""
    if number in _SIGNALS:
        what = _SIGNALS[signal.Signals(number)]
        return place.finding("wrong-result", what, "Its last output may say more.")
    near = heap.near(address)
    if near and near.freed:
        what = f"the host uses {near}, which was freed on {near.freed}"
        why = "Free it only after its last use."
    elif near and near.kind == "device":
        what = f"the host uses {near}, which is device memory"
        why = (
            "Only a kernel can follow a pointer from cudaMalloc. Copy the data with "
            "cudaMemcpy, and give the pointer to cudaFree, not to free."
        )
    elif near:
        at = address - near.address
        what = f"the host uses byte {at:,} of {near}, which has {near.size:,}"
        why = "An index is out of range."
    else:
        null = ", by a null pointer" * (address < 4096)
        what = f"the host code crashes with a segmentation fault{null}"
        why = (
            "Look for an index out of range, a pointer that was never set, or a local "
            "array too large for the stack."
        )
    return place.finding("out-of-bounds", what, why)


def killed(number: int) -> Finding:
    """The finding for a signal that ended the program before it sent a backtrace."""
    what = f"the program is ended by signal {number} ({signal.strsignal(number)})"
    why = "The system does that when memory runs out." * (number == signal.SIGKILL)
    return Place().finding("wrong-result", what, why)


def stall(place: Place, stalled: Stalled, notes: Notes) -> Exception:
    """The exception to raise for host code that hangs or has run out of time."""
    if stalled.reading:
        return Unfinished(
            f"on {place}, it was still waiting for input at the limit of "
            f"{notes.seconds:g} s"
        )
    if still := stalled.still:
        what = f"the host code hangs here: for {still:.0f} s, nothing in it has changed"
        why = "Look for a loop whose condition cannot change, or an endless wait."
        return Ended(place.finding("endless", what, why))
    return Unfinished(
        f"its host code was still running at the limit of {notes.seconds:g} s, on "
        f"{place}. Either a loop never ends, or it needs more --seconds"
    )

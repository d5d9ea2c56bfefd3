"""Maps a kernel's pointers to the program's heap, and explains those that are wrong."""

from dataclasses import replace

from vecadd.display.report import Finding
from vecadd.frontends.heap import Heap, HeapArray
from vecadd.frontends.host_launch import HostLaunch
from vecadd.frontends.notes import Uncovered
from vecadd.frontends.omissions import IN_BYTES
from vecadd.sanitizer.allocations import Allocation
from vecadd.sanitizer.place import Place
from vecadd.sanitizer.sanitizer import KernelFault
from vecadd.simulator import BadAccess, Buffer, Memory
from vecadd.system.wording import count_of


class HeapMemory(Memory):
    """The heap, as the simulator's memory. `names` maps arrays to kernel parameters."""

    def __init__(
        self,
        heap: Heap,
        allocations: dict[HeapArray, Allocation],
        names: dict[HeapArray | None, str],
    ) -> None:
        super().__init__()
        self._arrays = heap.allocations
        self._allocations, self._names = allocations, names
        self.borders = heap.borders + self.borders
        self._buffers: dict[int, Buffer] = {}

    def buffer_in(self, slot: int) -> Buffer | None:
        if slot not in self._buffers and 0 < slot <= len(self._arrays):
            array = self._arrays[slot - 1]
            if allocation := self._allocations.get(array):
                name = self._names.get(array, array.name)
                self._buffers[slot] = allocation.buffer(name, array.address)
        return self._buffers.get(slot)


def explain(
    launch: HostLaunch, heap: Heap, error: KernelFault, found: Finding
) -> Finding:
    """Move a fault's finding to the host's line, if the bug is in the host code."""
    if not isinstance(error, BadAccess):
        return replace(found, why="")
    if error.buffer is None:
        return _explain_stray_pointer(launch, error, heap) or found
    return _explain_overrun(launch, error, found, heap)


def _explain_stray_pointer(
    launch: HostLaunch, error: BadAccess, heap: Heap
) -> Finding | None:
    """Explains a pointer that leads to no array."""
    address = error.byte
    if heap.registered_at(address):
        raise Uncovered(f"cudaHostRegister's memory in a kernel, on {launch.place}")
    used = f"and uses it on {Place(error.line, launch.file)}"
    given = zip(
        launch.simulation.job.arguments,
        launch.names,
        launch.binary.parameters,
        strict=True,
    )
    below = [
        (x, name) for x, name, p in given if p.size == 8 and 0 <= address - x < 2**31
    ]
    start, name = max(below, default=(None, ""))
    how = f"as {name}" if name else "within another argument or array"
    if near := heap.near(address):
        what = f"this launch is given {near}, which was freed on {near.freed}, {used}"
        why = "Free it only after its last use."
    elif start == 0 or 0 <= address < 2**16:
        what = f"this launch is given a null pointer {how}, {used}"
        why = "Check that it was allocated, as in cudaMalloc(&pointer, bytes)."
    elif name or 2**16 <= address < 2**47:
        what = f"this launch is given a host pointer {how}, {used}"
        why = (
            "A kernel needs a pointer from cudaMalloc or cudaMallocManaged. That of a "
            "__device__ variable comes from cudaGetSymbolAddress."
        )
        if not name:
            why = (
                "Or else that pointer was never set. A copy of a struct does not "
                "copy what it points to."
            )
    else:
        return None
    return launch.place.finding("out-of-bounds", what, why)


def _explain_overrun(
    launch: HostLaunch, error: BadAccess, found: Finding, heap: Heap
) -> Finding:
    """Blame the allocation if its size counts elements instead of bytes."""
    size = error.size or 0
    pairs = zip(launch.names, launch.simulation.job.arguments, strict=True)
    allocation = next((heap.near(x) for k, x in pairs if k == error.buffer), None)
    if not allocation or not allocation.place or error.kind == "misaligned":
        return found
    if (
        size not in launch.numbers
        or error.width == 1
        or "sizeof" in allocation.place.statement
    ):
        return replace(found, what=f"{found.what} and is from {allocation.place}")
    at = Place(error.line, launch.file)
    what = f"this allocates {count_of(size, 'byte')}, and then on {at}, {error.what}"
    return allocation.place.finding("out-of-bounds", what, IN_BYTES)

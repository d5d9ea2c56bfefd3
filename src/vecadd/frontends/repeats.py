"""Recognises a launch that would change nothing, as in a timing loop."""

import hashlib
from typing import NamedTuple

from vecadd.sanitizer.allocations import Allocation
from vecadd.sanitizer.byte_sets import Touches
from vecadd.sanitizer.sanitizer import Sanitizer

_COSTLY = 2_000  # steps; a cheaper launch is not worth remembering


class _Remembered(NamedTuple):
    extents: Touches
    versions: dict[Allocation, int]
    digest: bytes | None


class Repeats:
    """Remembers launches that did not change their inputs, so repeats are skipped."""

    def __init__(self) -> None:
        self._known: dict[object, _Remembered] = {}

    def remember(self, launch: object, extents: Touches, sanitizer: Sanitizer) -> None:
        """Remember a launch, if it was costly and did not change its own inputs."""
        spans, cost = extents.by_allocation(), sanitizer.simulation.cost
        read = (allocation for allocation, kind in spans if kind == "load")
        again = self._known.pop(launch, None)
        if cost > _COSTLY and not any(map(sanitizer.undo_log.has_changed, read)):
            versions = {allocation: allocation.version for allocation, _ in spans}
            size = sum(len(allocation.data) for allocation in versions)
            # A digest shows later whether the host has changed the arrays.
            digest = _digest(versions) if again and cost > size // 2**14 else None
            self._known[launch] = _Remembered(extents, versions, digest)

    def recall(self, launch: object) -> Touches | None:
        """Return the launch's last extents, if its memory has not changed since."""
        if (known := self._known.get(launch)) is None:
            return None
        extents, versions, digest = known
        untouched = all(
            x.version == k and not x.is_host_visible for x, k in versions.items()
        )
        return (
            extents if untouched or (digest and digest == _digest(versions)) else None
        )

    def forget(self, allocation: Allocation) -> None:
        """Forget each launch that used the allocation."""
        self._known = {
            k: v for k, v in self._known.items() if allocation not in v.versions
        }


def _digest(allocations: dict[Allocation, int]) -> bytes:
    digest = hashlib.sha1(usedforsecurity=False)
    for allocation in allocations:
        for each in (allocation.data, allocation.states):
            digest.update(b"" if each is None else each.data)
    return digest.digest()

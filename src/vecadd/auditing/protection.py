"""Undoes the side effects of an audited call, and refuses any that it cannot undo."""

import copy
import gc
import io
import itertools
import queue
import socket
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from multiprocessing import connection, pool, queues
from types import CellType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

from vecadd.launching import reachable as walk
from vecadd.launching.snapshot import LARGEST_ARRAY, Snapshot
from vecadd.launching.workload import random_state_kept

# Objects of these types exchange data with other threads or processes.
_CHANNELS = (
    *(queue.Queue, queue.SimpleQueue, queues.Queue, queues.SimpleQueue),
    *(connection.Connection, socket.socket, Executor, pool.Pool),
)
# A copy of one of these iterators advances independently of the original.
_COPYABLE = {
    *(type(iter(each)) for each in ([0], (0,), range(0), "", "é", b"")),
    *(type(reversed([])), itertools.count),
}


class Unprotected(ValueError):
    """The call would change something that cannot be restored."""


class _Guard:
    """Replaces an object during a call, and raises an error if it is used."""

    def __init__(self, thing: object, used: list[str]) -> None:
        self._what, self._used = type(thing).__name__.strip("_"), used

    def _refuse(self, *_: object) -> NoReturn:
        self._used.append(self._what)
        raise _refusal(self._what)

    __getattr__ = __iter__ = __next__ = __enter__ = __exit__ = _refuse


class Protection:
    """Protects the objects in `snapshot` from a call.

    If the call runs in a `forked` process, changes to private memory do no harm.
    """

    def __init__(self, snapshot: Snapshot, forked: bool = False) -> None:
        self.snapshot, self._forked = snapshot, forked

    @contextmanager
    def during_call(self) -> Iterator[None]:
        """Restores all state when the block ends, even if the call raised."""
        used: list[str] = []
        with ExitStack() as stack:
            stack.enter_context(_global_state_kept())
            stack.callback(self.snapshot.restore)
            self._put_in_stand_ins(stack, used)
            locked = self._lock_large_arrays(stack)
            try:
                yield
            except ValueError as error:
                if locked and "read-only" in str(error):
                    raise Unprotected(
                        "the call writes to a NumPy array of over "
                        f"{LARGEST_ARRAY >> 20} MiB, which an audit cannot undo here. "
                        "Give it a smaller array."
                    ) from error
                raise
        if used:  # the call caught a guard's error, and took another path
            raise _refusal(used[0])

    def _put_in_stand_ins(self, stack: ExitStack, used: list[str]) -> None:
        """Replaces each exposed object with a copy or a `_Guard`.

        The snapshot later restores the originals, wherever they were held.
        """
        exposed = {id(x): x for x in self.snapshot.objects if self._is_exposed(x)}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            stand_ins = {
                key: copy.copy(x) if type(x) in _COPYABLE else _Guard(x, used)
                for key, x in exposed.items()
            }
        for holder in self.snapshot.objects if exposed else ():
            for key, value in _slots_in(holder, self.snapshot.home):
                if id(value) in exposed:
                    _replace(holder, key, stand_ins[id(value)], value)

    def _is_exposed(self, thing: Any) -> bool:
        """Whether using `thing` has effects that no snapshot or fork can undo."""
        kind = type(thing)
        if issubclass(kind, _CHANNELS) or kind.__name__.startswith("_MultiProcessingD"):
            return True
        if issubclass(kind, io.IOBase):
            is_input = not thing.closed and thing.readable() and not thing.writable()
            return is_input and not (self._forked and thing.seekable())
        if type(getattr(kind, "__next__", None)).__name__ != "wrapper_descriptor":
            return False  # the snapshot restores an iterator written in Python
        return not self._forked or any(map(self._is_exposed, _referents_of(thing)))

    def _lock_large_arrays(self, stack: ExitStack) -> bool:
        """Makes the arrays that are too large to copy read-only, if there are any.

        Views are locked first, because a view can be unlocked only after its base.
        """
        arrays = [
            x
            for x in self.snapshot.objects
            if issubclass(type(x), np.ndarray)
            and x.flags.writeable
            and x.nbytes > LARGEST_ARRAY
            and not (self._forked and _owns_its_memory(x))
        ]
        for x in sorted(arrays, key=lambda x: not isinstance(x.base, np.ndarray)):
            x.flags.writeable = False
            stack.callback(x.setflags, write=True)
        if arrays:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return bool(arrays)


@contextmanager
def _global_state_kept() -> Iterator[None]:
    """Restores the random generators and gradient mode, and clears autocast's cache."""
    with ExitStack() as stack:
        stack.enter_context(random_state_kept())
        stack.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        if torch.cuda.is_initialized():
            stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        torch.clear_autocast_cache()  # so that each call makes the same casts
        stack.callback(torch.clear_autocast_cache)
        yield


def _refusal(what: str) -> Unprotected:
    return Unprotected(
        f"the call uses an object of type {what}, and an audit cannot undo that here. "
        "Take what the call needs from it first, and pass that as an input."
    )


def _referents_of(iterator: object) -> list[object]:
    """Returns the objects that an iterator, or a generator's variables, refer to."""
    found, seen = [iterator], {id(iterator)}
    for each in found:
        is_opaque = type(each).__module__ in ("builtins", "itertools")
        for part in gc.get_referents(each) if is_opaque and _may_hold(each) else ():
            if id(part) not in seen:
                seen.add(id(part))
                found.append(part)
    return [x for x in found if type(x).__module__ not in ("builtins", "itertools")]


def _may_hold(thing: object) -> bool:
    return hasattr(type(thing), "__next__") or type(thing) in (tuple, CellType)


def _owns_its_memory(x: np.ndarray) -> bool:
    """Whether an array's memory is private, and not a file's or shared memory."""
    return (
        _owns_its_memory(x.base) if isinstance(x.base, np.ndarray) else x.flags.owndata
    )


def _slots_in(holder: Any, home: str | None) -> list[tuple[Any, object]]:
    """Returns each key or attribute name in `holder`, with the object stored there."""
    kind = type(holder)
    if walk.container_type(holder):
        return walk.entries_of(holder)
    if kind is FunctionType:
        return list(walk.named_globals(holder, home).items())
    if issubclass(kind, type | ModuleType):
        own = not walk.is_library(holder, home)
        return list(walk.public_members(holder).items()) if own else []
    names = ["cell_contents"] if kind is CellType else ["__self__"] * callable(holder)
    names += [slot.__name__ for slot in walk.slots_of(holder)]
    return [(name, _attribute(holder, name)) for name in names]


def _attribute(holder: object, name: str) -> object:
    try:
        return object.__getattribute__(holder, name)
    except (AttributeError, ValueError):  # it is not set
        return None


def _replace(holder: Any, key: Any, stand_in: object, original: object) -> None:
    if isinstance(holder, tuple | set) or key == "__self__":
        raise _refusal(type(original).__name__)
    if isinstance(holder, FunctionType):
        holder.__globals__[key] = stand_in
    elif kind := walk.container_type(holder):
        kind.__setitem__(holder, key, stand_in)
    else:
        setattr(holder, key, stand_in)

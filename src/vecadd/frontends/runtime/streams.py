"""Streams, events, waits and host functions.

Work is done as soon as it is asked for. These calls only say what is ordered after it.
"""

import math

from vecadd.compiling import nvcc
from vecadd.frontends.notes import NO_TIME
from vecadd.frontends.runtime.state import (
    Failure,
    Int,
    Runtime,
    RuntimeEvent,
    Status,
    serves,
)
from vecadd.launching.stream_order import Clock, later_of

_NON_BLOCKING, _DISABLE_TIMING = 1, 2  # flags of a stream, and of an event


def _handle(runtime: Runtime, out: int) -> int:
    runtime.handles += 16
    runtime.write_result(out, "Q", runtime.handles)
    return runtime.handles


@serves("cudaStreamCreate", "cudaStreamCreateWithFlags", "cudaStreamCreateWithPriority")
def _create_stream(runtime: Runtime, out: int, flags: Int) -> None:
    is_blocking = not ("With" in runtime.name and flags & _NON_BLOCKING)
    stream = runtime.device.order.create(runtime.place, is_blocking)
    runtime.streams[_handle(runtime, out)] = stream


@serves("cudaStreamGetFlags")
def _stream_flags(runtime: Runtime, stream: int, out: int) -> None:
    is_blocking = runtime.stream(stream).is_blocking
    runtime.write_result(out, "I", 0 if is_blocking else _NON_BLOCKING)


@serves("cudaStreamDestroy")
def _destroy_stream(runtime: Runtime, stream: int) -> None:
    runtime.stream(stream)
    runtime.streams.pop(stream, None)


@serves("cudaDeviceSynchronize", "cudaThreadSynchronize")
def _synchronize(runtime: Runtime) -> None:
    runtime.wait(runtime.device.order.everything)


def _wait_or_query(runtime: Runtime, clock: Clock) -> int:
    """An answer of "not ready" is no failure, so it does not become the last error."""
    order = runtime.device.order
    if "Query" in runtime.name and not order.is_ready(clock, runtime.place):
        return Status.NOT_READY
    runtime.wait(clock)
    return 0


@serves("cudaStreamSynchronize", "cudaStreamQuery")
def _wait_for_stream(runtime: Runtime, stream: int) -> int:
    return _wait_or_query(runtime, runtime.device.order.work_in(runtime.stream(stream)))


@serves("cudaLaunchHostFunc", "cudaStreamAddCallback")
def _host_function(runtime: Runtime, stream: int, function: int, data: int) -> None:
    words = (data,) if runtime.name == "cudaLaunchHostFunc" else (stream, 0, data)
    runtime.device.call_back(runtime.enqueue(stream), function, words)


@serves("poll", always=True)
def _poll(runtime: Runtime) -> int:
    """Serve the stand-in's thread, which asks for as long as this returns 1."""
    return runtime.device.poll()


@serves("cudaEventCreate", "cudaEventCreateWithFlags")
def _create_event(runtime: Runtime, out: int, flags: Int) -> None:
    is_timed = not ("With" in runtime.name and flags & _DISABLE_TIMING)
    runtime.events[_handle(runtime, out)] = RuntimeEvent(is_timed, {})


def _event(runtime: Runtime, event: int) -> RuntimeEvent:
    if event not in runtime.events:
        what = "is given an event that was never created, or has been destroyed"
        raise Failure(Status.INVALID_HANDLE, what, kind="")
    return runtime.events[event]


@serves("cudaEventDestroy")
def _destroy_event(runtime: Runtime, event: int) -> None:
    _event(runtime, event)
    del runtime.events[event]


@serves("cudaEventRecord", "cudaEventRecordWithFlags")
def _record(runtime: Runtime, event: int, stream: int) -> None:
    recorded = _event(runtime, event)
    recorded.clock = runtime.device.order.enqueue(runtime.stream(stream))


@serves("cudaEventSynchronize", "cudaEventQuery")
def _wait_for_event(runtime: Runtime, event: int) -> int:
    clock = _event(runtime, event).clock
    return _wait_or_query(runtime, clock) if clock else 0


@serves("cudaStreamWaitEvent")
def _stream_wait_event(runtime: Runtime, stream: int, event: int) -> None:
    runtime.device.order.enqueue(runtime.stream(stream), _event(runtime, event).clock)


@serves("cudaEventElapsedTime")
def _elapsed(runtime: Runtime, out: int, start: int, end: int) -> None:
    events = _event(runtime, start), _event(runtime, end)
    if not all(event.clock for event in events):
        what = "is given an event that was never recorded"
        raise Failure(Status.INVALID_HANDLE, what, "Record it first.", "")
    if not all(event.is_timed for event in events):
        what = "is given an event that was created with cudaEventDisableTiming"
        raise Failure(Status.INVALID_HANDLE, what, "Leave that flag out.", "")
    later = later_of(*(event.clock for event in events))
    if not runtime.device.order.is_ready(later, runtime.place):
        what = "is given an event that the host has not waited for"
        why = (
            "It then returns cudaErrorNotReady, and gives no time. Call "
            "cudaEventSynchronize on the event first."
        )
        raise Failure(Status.NOT_READY, what, why, "")
    runtime.wait(later)
    runtime.notes.assume(NO_TIME)
    runtime.write_result(out, "f", math.nan)


@serves("cudaMemPrefetchAsync", "cudaStreamAttachMemAsync")
def _hint_in_a_stream(runtime: Runtime) -> None:
    """Such a hint touches no bytes, but in the default stream it orders other work."""
    at = 0
    if runtime.name == "cudaMemPrefetchAsync":  # CUDA 13 has a parameter for flags
        is_old = nvcc.find().release.startswith("12.")
        at = 3 if is_old and runtime.name == runtime.call.name else 4
    runtime.enqueue(runtime.call.words[at])


@serves(
    *("cudaMemAdvise", "cudaProfilerStart", "cudaProfilerStop"),
    *("cudaDeviceSetCacheConfig", "cudaDeviceSetSharedMemConfig", "cudaSetDeviceFlags"),
    *("cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig", "cudaDeviceSetLimit"),
    *("cudaStreamSetAttribute", "cudaCtxResetPersistingL2Cache"),
    *("cudaMemPoolSetAttribute", "cudaMemPoolTrimTo"),
)
def _hint(runtime: Runtime) -> None:
    """Accept and ignore a call that cannot change any result."""


@serves("cudaDeviceGetDefaultMemPool", "cudaDeviceGetMemPool")
def _pool(runtime: Runtime, out: int) -> None:
    runtime.write_result(out, "Q", 0x10)

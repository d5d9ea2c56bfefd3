"""Records the operators and launches of one call of a model, as a list of steps."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary, finalize

import torch
from torch import Tensor
from torch.profiler import record_function

from vecadd.auditing import operators
from vecadd.auditing.call_sites import CallSites
from vecadd.auditing.internals import (
    TorchDispatchMode,
    has_own_dispatch,
    is_composite,
    tensors_of,
)
from vecadd.auditing.launches import LaunchCounter
from vecadd.auditing.regions import StorageRegion
from vecadd.auditing.step import AuditedStep
from vecadd.kernel_types.cuda_kernel import CudaKernel
from vecadd.launching.launch import Launch
from vecadd.launching.nested import is_dense, mapped
from vecadd.launching.routing import Route, Target, is_routed, routed
from vecadd.launching.snapshot import Snapshot
from vecadd.launching.triton_driver import triton_captured
from vecadd.launching.writes import stored_by


class Recorder(TorchDispatchMode):
    """Records the operations on tensors of `device_type`, which stands for the card.

    A tick is the number of operators that have run so far. On a real GPU, each operator
    runs in a profiler range that is named by `label` and the tick. `remarks` maps each
    topic that the report should mention to the names of the operators concerned.
    """

    supports_higher_order_operators = True

    def __init__(
        self,
        device_type: str,
        snapshot: Snapshot,
        label: str | None = None,
        counter: LaunchCounter | None = None,
    ) -> None:
        super().__init__()
        self.counter = counter or LaunchCounter()
        self.device_type, self.label = device_type, label
        self.steps: list[AuditedStep] = []
        # By tick: a step with the tensors whose addresses were read, and the launches
        # whose bytes the simulator counted.
        self.pointers: dict[int, AuditedStep] = {}
        self.counted: dict[int, list[AuditedStep]] = {}
        self.allocated: set[int] = set()  # buffers from torch.empty and the like
        self.remarks: dict[str, list[str]] = {}
        self._snapshot, self._call_sites = snapshot, CallSites()
        self._buffers: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._made: set[int] = set()
        self._unwritten: set[int] = set()  # not written since their allocation
        self._unknown: set[int] = set()  # the results of launches that were not run
        self._sizes: dict[int, int] = {}  # of the buffers on the card, in bytes
        self._live_bytes = self._most_live_bytes = 0  # of the call's new buffers
        self._count = self._ticks = self._skipped = 0
        self._is_muted = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._is_muted or func.namespace in ("prim", "profiler"):
            return operators.run_operator(func, *args, **kwargs)
        if any(map(has_own_dispatch, types)):
            return NotImplemented  # we will see the operators on its inner tensors
        if hasattr(func, "decompose") and is_composite(func):
            with self:
                return func.decompose(*args, **kwargs)
        name = operators.name_of(func)
        given = operators.arguments_of(func, args, kwargs)
        with self.muted():
            for x in tensors_of(given):
                if x.is_leaf and x.requires_grad and self._predates_call(x):
                    self._snapshot.save_gradient(x)
            for x in operators.changed_by(func, given):
                self.protect(x)
            skipped, timed = self._skipped, f"{self.label} {self._ticks}"
            with record_function(timed) if self.label else nullcontext():
                result = operators.run_operator(func, *args, **kwargs)
            if not all(map(is_dense, tensors_of([given, result]))):
                self.remark("sparse", name)
            else:
                self._record_operator(
                    func, name, given, result, self._skipped > skipped
                )
            self._ticks += 1
        return result

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Suspends recording inside the block."""
        was, self._is_muted = self._is_muted, True
        try:
            yield
        finally:
            self._is_muted = was

    def remark(self, topic: str, name: str) -> None:
        """Asks the report to mention the operator `name` under `topic`."""
        self.remarks.setdefault(topic, []).append(name)

    def add(self, step: AuditedStep, reads: list[Tensor], writes: list[Tensor]) -> None:
        """Records a step that does not come from a single operator."""
        if not self._is_muted:
            step.reads, step.writes = self._regions(reads), self._regions(writes)
            self._note_made(writes)
            first = (writes + reads)[0]
            step.shape, step.dtype = tuple(first.shape), first.dtype
            step.operands = first.dtype
            if step.reads or step.writes:
                self.steps.append(self._with_call_site(step))

    def record_launch(self, launch: Launch) -> None:
        """Records a launch without running it, and zeroes its unwritten tensors."""
        self._skipped += 1
        if self._is_muted or not (tensors := list(launch.tensors.values())):
            return
        with self.muted(), torch._C.DisableTorchFunction():
            step = self.counter.step_of(launch, self._region, self._values_of)
            self.steps.append(self._with_call_site(step))
            self._unknown.update(map(self._buffer, stored_by(launch)))
            for x in tensors:
                if self._buffer(x) in self._unwritten:
                    x.detach().zero_()

    def _values_of(self, x: Tensor) -> Tensor | None:
        return None if self._buffer(x) in self._unknown else self.counter.values_of(x)

    def count_launch(self, launch: Launch) -> None:
        """Counts the bytes of a coming GPU launch, from a copy of it on meta."""

        def region(x: Tensor) -> StorageRegion | None:
            return self._region(self.counter.values_of(x))  # type: ignore[arg-type]

        for x in launch.tensors.values():  # number the buffers as in the other calls
            region(x)
        step = self.counter.step_of(launch, region, self.counter.values_of)
        self.counted.setdefault(self._ticks, []).append(step)

    def note_pointer(self, x: Tensor) -> None:
        """Notes that the address of `x` was read, which is the sign of a launch."""
        if not self._is_muted and is_dense(x):
            with self.muted():
                self.protect(x)
                if self._ticks not in self.pointers:
                    step = AuditedStep(
                        "", "launch", shape=tuple(x.shape), dtype=x.dtype
                    )
                    self.pointers[self._ticks] = self._with_call_site(step)
                self.pointers[self._ticks].reads += self._regions([x])

    def protect(self, x: Tensor) -> None:
        """Saves the elements of `x` before a write, unless the call created `x`."""
        if self._predates_call(x):
            self._snapshot.save_elements(x)

    def alive(self, result: object) -> set[int]:
        """Returns the buffers that outlive the call: results, state, saved tensors."""
        returned = {self._buffer(x) for x in tensors_of(result) if is_dense(x)}
        if (set(self._buffers.values()) & self._made) - returned:
            gc.collect()
        return set(self._buffers.values()) | set(range(self._count)) - self._made

    def _record_operator(
        self, func: Any, name: str, given: dict[str, Any], result: Any, unrun: bool
    ) -> None:
        inputs = {self._buffer(x) for x in tensors_of(given)}
        new = [x for x in tensors_of(result) if self._buffer(x) not in inputs]
        # torch.tensor allocates without an operator, and then calls lift_fresh.
        new = tensors_of(result) if name == "lift_fresh" else new
        self._note_made(new)
        if name in operators.ALLOCATIONS:
            self.allocated.update(map(self._buffer, new))
            self._unwritten.update(map(self._buffer, new))
        if step := operators.step_of(func, given, result, self._regions):
            written = {region.buffer for region in step.writes}
            self._unwritten -= written
            if any(region.buffer in self._unknown for region in step.reads):
                self._unknown |= written
            self.steps.append(self._with_call_site(step))
            masks = any(x.dtype == torch.bool for x in tensors_of(given))
            if torch.Tag.dynamic_output_shape in getattr(func, "tags", ()) and (
                name != "index" or masks
            ):
                self.remark("shapes", name)
        for x in new if unrun else ():
            x.zero_()

    def _note_made(self, tensors: list[Tensor]) -> None:
        for x in tensors:
            if (buffer := self._buffer(x)) not in self._made:
                self._made.add(buffer)
                self._add_live_bytes(size := self._sizes.get(buffer, 0))
                on_free = finalize(x.untyped_storage(), self._add_live_bytes, -size)
                on_free.atexit = False

    def _add_live_bytes(self, count: int) -> None:
        self._live_bytes += count
        self._most_live_bytes = max(self._most_live_bytes, self._live_bytes)

    def needed_bytes(self) -> int:
        """Returns the peak memory use, including the model's own tensors."""
        for module in self._snapshot.modules:
            for x in (*module.parameters(False), *module.buffers(False)):
                if is_dense(x):
                    self._buffer(x)
        older = (size for k, size in self._sizes.items() if k not in self._made)
        return sum(older) + self._most_live_bytes

    def _with_call_site(self, step: AuditedStep) -> AuditedStep:
        """Fills in the step's call site and tick, and returns the step."""
        step.where, step.line = self._call_sites.here()
        step.tick = self._ticks
        if self._skipped:
            self.remark("unrun", step.name)
        return step

    def _predates_call(self, x: Tensor) -> bool:
        return not is_dense(x) or self._buffer(x) not in self._made

    def _buffer(self, x: Tensor) -> int:
        """Returns the number of the storage of `x`, and assigns one if it is new."""
        if (storage := x.untyped_storage()) not in self._buffers:
            self._buffers[storage] = self._count
            if storage.device.type == self.device_type:
                self._sizes[self._count] = storage.nbytes()
            self._count += 1
        return self._buffers[storage]

    def _region(self, x: Tensor) -> StorageRegion | None:
        if not x.numel() or x.untyped_storage().device.type != self.device_type:
            return None
        return StorageRegion.of(x, self._buffer(x))

    def _regions(self, tensors: list[Tensor]) -> list[StorageRegion]:
        return [found for x in tensors if (found := self._region(x))]


@contextmanager
def counted_on_gpu(recorder: Recorder) -> Iterator[None]:
    """Inside the block, each GPU launch is first captured on meta and counted."""
    from triton import JITFunction

    target = Target.current()

    def counted_first(launcher: Callable[..., Any]) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            if not is_routed():
                # A launch that cannot be captured still runs, but is not counted.
                with (
                    suppress(Exception),
                    recorder.muted(),
                    torch._C.DisableTorchFunction(),
                ):
                    given, named = mapped(recorder.counter.on_meta, (args, kwargs))
                    with (
                        routed(Route(recorder.count_launch, target)),
                        triton_captured(),
                    ):
                        launcher(*given, **named)
            return launcher(*args, **kwargs)

        return launch

    with ExitStack() as stack:
        for kind, name in ((JITFunction, "run"), (CudaKernel, "_launch")):
            stack.enter_context(
                patch.object(kind, name, counted_first(getattr(kind, name)))
            )
        yield

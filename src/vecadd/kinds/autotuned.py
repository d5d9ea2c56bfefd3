"""A kernel that times several configurations, and keeps the fastest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from vecadd.compiling.binary import BOOK_ARCH, Binary, Plan
from vecadd.display import Code
from vecadd.kinds.kernel import Kernel
from vecadd.kinds.operation import ADD, Operation
from vecadd.kinds.triton_kernel import TritonKernel


@dataclass(frozen=True, eq=False, repr=False)
class AutotunedKernel(Kernel):
    """Runs whichever of `candidates` was fastest on lengths of about this size.

    The first candidate serves where nothing can be timed: on the simulator, and
    during the capture of a CUDA graph.
    """

    candidates: tuple[TritonKernel, ...]
    label: str
    operation: Operation = field(default=ADD, init=False)
    _winners: dict[object, TritonKernel] = field(default_factory=dict, init=False)

    def choose(self, a: Tensor, b: Tensor) -> TritonKernel:
        """The candidate for dense tensors like these, timed now if need be."""
        if a.is_cpu:
            return self.candidates[0]
        # One bucket for each power of two, not one for each length.
        bucket = a.device, a.dtype, a.numel().bit_length()
        if bucket not in self._winners:
            with torch.cuda.device(a.device):
                if torch.cuda.is_current_stream_capturing():
                    return self.candidates[0]
                self._winners[bucket] = self._fastest(a, b)
        return self._winners[bucket]

    def _fastest(self, a: Tensor, b: Tensor) -> TritonKernel:
        from triton.testing import do_bench

        # Trials write to scratch memory: the real output may be an input too.
        scratch = torch.empty_like(a)

        def milliseconds(candidate: TritonKernel) -> float:
            trial = partial(candidate, a, b, scratch)
            return float(do_bench(trial, warmup=2, rep=10, return_mode="median"))

        return min(self.candidates, key=milliseconds)

    @property
    def source(self) -> Code:
        """The Python that defines the candidates."""
        return self.candidates[0].source

    @property
    def dtypes(self) -> tuple[torch.dtype, ...]:
        """Those of the candidates."""
        return self.candidates[0].dtypes

    @property
    def _per_block(self) -> int:
        return self.candidates[0].block

    def _identity(self) -> object:
        return [candidate._identity() for candidate in self.candidates]

    def _binary(
        self, dtype: torch.dtype, n: int, addresses: Sequence[int], arch: int
    ) -> Binary:
        return self.candidates[0]._binary(dtype, n, addresses, arch)

    def _launch(self, *tensors: Tensor) -> None:
        self.choose(*tensors[:2])._launch(*tensors)

    def _plan(
        self,
        dtype: torch.dtype,
        n: int,
        addresses: Sequence[int],
        arch: int = BOOK_ARCH,
    ) -> Plan:
        return self.candidates[0]._plan(dtype, n, addresses, arch)

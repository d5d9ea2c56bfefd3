"""One call of an elementwise kernel: its length, its values and its offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from vecadd import simulator
from vecadd.checking.elementwise import values
from vecadd.checking.hints import Hints, show
from vecadd.checking.judge import Output, Reference, expected_of
from vecadd.checking.trial import Setup
from vecadd.kinds.operation import ADD
from vecadd.kinds.preset import Preset
from vecadd.launching.disguise import POISON, Allocations
from vecadd.simulator.numbers import Array


@dataclass(frozen=True, eq=False)
class Stretch(Hints):
    """`preset` on `n` elements, whose inputs repeat `pattern`.

    `offsets` are the elements by which the operands miss a boundary. The output may be
    the input whose number is `in_place`. With `blocks`, only those run, and the arrays
    take no room.
    """

    preset: Preset
    n: int
    pattern: tuple[Array, ...]
    offsets: tuple[int, ...] = ()
    in_place: int | None = None
    blocks: Sequence[int] | None = None

    one_launch = True
    more_shared = "An extern __shared__ array needs shared_bytes (--shared-bytes)."
    overwritten = (
        "The last pointer is the output, and those before it are the inputs. "
        "Look for a `+=`, and declare the inputs const."
    )

    def views(self, names: Sequence[str]) -> str:
        """The operands that are offset, as the slices that would give them."""
        pairs = zip(names, self.offsets, strict=False)
        return ", ".join(f"{name}[{offset}:]" for name, offset in pairs if offset)

    def inputs(self, index: Array) -> tuple[Array, ...]:
        """The elements of each input at `index`."""
        return tuple(x[index % len(x)] for x in self.pattern)

    @cached_property
    def setup(self) -> Setup:
        """The call, as any other is tried."""
        home = "cpu" if self.blocks is None else "meta"
        dtype, operands = values.tensor(self.pattern[0][:1]).dtype, list[Tensor]()

        def make(allocations: Allocations) -> tuple[Tensor, ...]:
            operands[:] = [
                torch.empty(k + self.n, dtype=dtype, device=home).as_strided(
                    [self.n], [1], k
                )
                for k in self.offsets or (0,) * (len(self.pattern) + 1)
            ]
            allocations.add(operands[-1])
            if home == "cpu":
                for x, given in zip(
                    operands, self.inputs(np.arange(self.n)), strict=False
                ):
                    x.copy_(values.tensor(given))
            return tuple(operands[:-1])

        def run(*inputs: Tensor) -> Tensor:
            out = operands[-1 if self.in_place is None else self.in_place]
            self.preset.run(*inputs, out)
            return out

        def contents(x: Tensor, offsets: Array) -> Array:
            for operand, repeated in zip(operands, self.pattern, strict=False):
                if x is operand:
                    return repeated.view(np.uint8)[offsets % repeated.nbytes]
            return np.full(offsets.shape, POISON, np.uint8)

        reference = Reference.of(self.preset.operation)
        return Setup(
            run,
            make,
            {"n": self.n},
            reference,
            self,
            home,
            lambda _: self.blocks,
            contents,
            ours=True,
        )

    def wrong(self, output: Output, at: tuple[int, ...]) -> tuple[str, str, bool]:
        assert output.expected is not None
        return self.explain(at[0], output.actual[at], output.expected[at])

    def explain(
        self, element: int, actual: Tensor, right: Tensor
    ) -> tuple[str, str, bool]:
        """`wrong`, for an element that holds `actual`."""
        operation = self.preset.operation

        def expected(index: Array) -> Tensor:
            return expected_of(operation, *map(values.tensor, self.inputs(index)))

        at = self.inputs(np.array([element]))
        given, got = [x[0] for x in at], values.array(actual)[0]
        is_add = operation.reference is ADD.reference
        shown = [show(values.tensor(x)) for x in at]
        formula = " + ".join(shown) if is_add else f"f({', '.join(shown)})"
        near = np.arange(max(0, element - 16), min(self.n, element + 17))
        others = near[values.array(expected(near)) == got]
        typical = self.pattern is values.ordinary(at[0].dtype, len(given))
        misplaced = len(others) == 1 and typical and bool(got != 0)
        if misplaced:
            why = (
                f"That is the {'sum' if is_add else 'result'} for element "
                f"{others[0]:,}, so the store's index differs from the loads'."
            )
        elif is_add:
            why = values.why_wrong(given[0], given[1], got)
        else:
            why = values.why_not(operation, given, values.array(right)[0], got)
        return f"{formula} = {show(right)}", why, misplaced

    def misaligned(self, error: simulator.BadAccess, offset: int) -> str:
        if not any(self.offsets):
            return super().misaligned(error, 0)
        return (
            f"A slice such as x[1:] can start at any element. Test all the addresses "
            f"before a {error.width}-byte access, or declare alignment={error.width} "
            "(--alignment), and such tensors will be copied first."
        )

"""What an elementwise kernel is meant to compute."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real

import torch
from torch import Tensor

_MOST_INPUTS = 7


@dataclass(frozen=True)
class Operation:
    """`reference`, an elementwise function of that many `inputs`, written in PyTorch.

    `inputs` defaults to the number of its parameters. A result is right if it is
    within `atol + rtol * abs(expected)`; if both are 0, it must have the same bits.
    `label` names the reference in tables.
    """

    reference: Callable[..., Tensor]
    inputs: int = 0
    _: KW_ONLY
    rtol: float = 0.0
    atol: float = 0.0
    label: str = "eager"

    def __post_init__(self) -> None:
        if not callable(self.reference):
            raise TypeError(
                f"the reference is {self.reference!r}, but must be a function of "
                "tensors, such as lambda a, b: a * b"
            )
        object.__setattr__(self, "inputs", self.inputs or _arity(self.reference))
        if type(self.inputs) is not int or not 1 <= self.inputs <= _MOST_INPUTS:
            raise ValueError(
                f"inputs is {self.inputs!r}, but must be from 1 to {_MOST_INPUTS}"
            )
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if not isinstance(value, Real) or not 0 <= value < float("inf"):
                raise ValueError(f"{name} is {value!r}, but must be 0 or more")

    @property
    def _exact(self) -> bool:
        """Whether a result must have the reference's very bits."""
        return not (self.rtol or self.atol)

    def _expected(self, *inputs: Tensor) -> Tensor:
        """The reference's result, once it is known to be of the right kind."""
        result = self.reference(*inputs)
        first = inputs[0]
        if not isinstance(result, Tensor) or result.dtype != first.dtype:
            given = getattr(result, "dtype", type(result).__name__)
            raise TypeError(
                f"the reference turns {first.dtype} into {given}, but must keep the "
                "dtype of its inputs. End it with .to(a.dtype)."
            )
        shape = torch.broadcast_shapes(*(x.shape for x in inputs))
        if result.shape != shape:
            raise ValueError(
                f"the reference turns shape {tuple(shape)} into {tuple(result.shape)}, "
                "so it is not elementwise"
            )
        return result

    def _wrong(self, actual: Tensor, *inputs: Tensor) -> Tensor:
        """Where `actual` will not do as the result. Any NaN will do for another.

        Eager PyTorch rounds after each step, and a fused kernel only at the end. So
        with a tolerance, a result near the reference in a wider dtype is right too.
        And so is any, for an infinite input, where equal formulas part ways.
        """
        expected = self._expected(*inputs)
        if self._exact:
            differs = (actual != expected) | (actual.signbit() != expected.signbit())
            return differs & ~(actual.isnan() & expected.isnan())
        wrong = ~self._near(actual, expected)
        for x in inputs:
            wrong &= ~x.isinf()
        for dtype in (torch.float32, torch.float64):
            if dtype.itemsize > actual.itemsize and wrong.any():
                wider = self.reference(
                    *(x.expand_as(wrong)[wrong].to(dtype) for x in inputs)
                )
                wrong[wrong.clone()] = ~self._near(
                    actual[wrong], wider.to(actual.dtype)
                )
        return wrong

    def _near(self, actual: Tensor, expected: Tensor) -> Tensor:
        dtype = torch.promote_types(actual.dtype, torch.float32)
        pair = actual.to(dtype), expected.to(dtype)
        return torch.isclose(*pair, self.rtol, self.atol, equal_nan=True)


def _arity(reference: Callable[..., Tensor]) -> int:
    try:
        parameters = list(inspect.signature(reference).parameters.values())
    except ValueError:  # torch's built-in functions have no signature
        parameters = []
    kinds = [p.kind for p in parameters if p.default is p.empty]
    if not kinds or inspect.Parameter.VAR_POSITIONAL in kinds:
        raise TypeError(
            f"cannot tell how many inputs {getattr(reference, '__name__', 'it')} "
            "takes. Say so, as in Operation(torch.mul, inputs=2)."
        )
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


ADD = Operation(torch.add, 2, label="torch.add")

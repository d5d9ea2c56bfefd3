"""`vecadd check --host`: an elementwise launcher, through the search over lengths."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vecadd.checking.check import check
from vecadd.checking.elementwise import values
from vecadd.compiling.binary import Parameter
from vecadd.compiling.errors import WrongSignature
from vecadd.display.report import Report
from vecadd.hosting.cuda_program import HostFunction, signature_for
from vecadd.kinds.operation import Operation, is_exact
from vecadd.launching.routing import current_route

_GENERAL = "Check it with vecadd.check(vecadd.CudaProgram(path).{}, inputs=...)."
Choose = Callable[[list[str], torch.dtype], Operation]


def check_launcher(
    function: HostFunction, dtype: torch.dtype | None, choose: Choose
) -> Report:
    """`choose` gives the operation, for the names of the inputs and their dtype."""
    name, signature = function.__name__, signature_for(function)
    parameters = signature.function.parameters
    arrays = [p for p in parameters if p.pointer and p.name not in signature.streams]
    numbers = [p for p in parameters if not p.pointer]
    dtypes = {p.dtype for p in arrays if p.dtype} | ({dtype} if dtype else set())
    whole = [p for p in numbers if p.dtype and not p.dtype.is_floating_point]
    if len(arrays) < 2 or len(numbers) != 1 or not whole or len(dtypes) != 1:
        raise WrongSignature(
            f"{name} takes ({', '.join(p.name for p in parameters)}), but --host needs "
            f"arrays of one type, and their length. {_GENERAL.format(name)}"
        )
    [dtype], changeable = dtypes, [p for p in arrays if not p.const]
    output = changeable[0] if len(changeable) == 1 else arrays[-1]
    sources = [p for p in arrays if p is not output]
    operation = choose([p.name for p in sources], dtype)

    def inputs(n: int, elements: int | None = None) -> tuple[object, ...]:
        count = elements or n
        given: dict[Parameter, object] = {
            whole[0]: n,
            output: torch.empty(count, dtype=dtype),
        }
        given |= zip(
            sources,
            _values(count, dtype, len(sources), is_exact(operation)),
            strict=True,
        )
        return tuple(given.get(p) for p in parameters)

    def reference(*given: Any) -> None:
        named = dict(zip(parameters, given, strict=True))
        named[output].copy_(operation.reference(*(named[p] for p in sources)))

    def run(*given: object) -> None:
        function(*given)

    run.__name__ = name
    options: Any = {
        "reference": reference,
        "rtol": operation.rtol,
        "atol": operation.atol,
    }
    report = check(run, inputs=lambda n: inputs(n), **options)
    sides = [{"n": side} for side in (5, 7, 33)]
    if (
        report.errors
        and check(run, inputs=lambda n: inputs(n, n * n), sizes=sides, **options).passed
    ):
        raise WrongSignature(
            f"{whole[0].name} of {name} is the side of a square, but --host needs the "
            f"number of elements. {_GENERAL.format(name)}"
        )
    report.assumed.append(
        f"That {name} takes device pointers, with its result in {output.name}, and "
        f"that {whole[0].name} is their length."
    )
    said = "those of `inputs`", "those that were tried"
    return replace(report, unchecked=[text.replace(*said) for text in report.unchecked])


def _values(n: int, dtype: torch.dtype, count: int, exact: bool) -> Sequence[Tensor]:
    """Where the bits must be equal, awkward ones follow the first thousand."""
    if current_route().home == "meta":
        return [torch.empty(n, dtype=dtype) for _ in range(count)]
    if not dtype.is_floating_point:
        return [torch.randint(1, 60, (n,)).to(dtype) for _ in range(count)]
    kind = values.NUMPY[dtype]
    plain, awkward = values.ordinary(kind, count), values.awkward(kind, max(2, count))
    rows = (
        np.concatenate([x[:1100], (y if exact else x)[: len(x) - 1100]])
        for x, y in zip(plain, awkward, strict=False)
    )
    return [values.tensor(np.resize(row, n)) for row in rows]

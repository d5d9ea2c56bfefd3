"""`vecadd.compare`: timings side by side, from the GPU or else from a record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import get_args

import torch

from vecadd.checking.check import check_kernel
from vecadd.display import size_label
from vecadd.kernels import LADDER
from vecadd.kinds.kernel import Kernel, require_integer, require_operation
from vecadd.kinds.operands import dtype_name, validate_dtype
from vecadd.kinds.operation import ADD, Operation
from vecadd.records import store
from vecadd.timing import look_up
from vecadd.timing.ceilings import current_ceilings
from vecadd.timing.contenders import Contender, Contenders, named
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure, WrongResult
from vecadd.timing.live import is_live, on_the_card
from vecadd.timing.memory import LARGEST, fit
from vecadd.timing.progress import progress
from vecadd.timing.race import Method, race
from vecadd.timing.result import Comparison


def compare(
    contenders: Contenders,
    sizes: Iterable[int] = (LARGEST,),
    *,
    dtype: torch.dtype = torch.float16,
    method: Method = "single",
    cold: bool = True,
    operation: Operation | None = None,
) -> Comparison:
    """Check each contender, then time it beside `torch.add`, at each size.

    A contender is a kernel, or any function of `(a, b, out=)`; a dict gives them
    names. A size is a number of elements. The "single" method times one call at a
    time, and "graph" many calls replayed back to back. Unless `cold` is false, no
    call finds its operands in the L2.

    With another `operation`, which is by default that of the kernels, its reference
    takes the place of `torch.add`.

    Without a GPU the figures are read from a record, and the rest marked.
    """
    operation, entrants = _agree(contenders, operation)
    sizes = _validate(sizes, dtype, method)
    conditions = {"dtype": dtype_name(dtype), "method": method, "cold": bool(cold)}
    cases = [{"n": n} | conditions for n in sizes]
    recorded = look_up.timings(store.chosen_record(), entrants, cases, operation)
    missing = {row["kernel"] for row in recorded.rows if "time_us" not in row}
    # This compiles a kernel, which reading its recorded times must not need.
    _require_dtype({name: entrants[name] for name in sorted(missing)}, dtype)
    if not is_live():
        return recorded
    try:
        with on_the_card():
            live = _measure(entrants, sizes, dtype, method, bool(cold), operation)
    except CannotMeasure as reason:
        return replace(recorded, remark=f"Nothing was measured here: {reason}.")
    # Even with no rows it has the record's ceilings, which some pictures need.
    return replace(live, beside=replace(recorded, rows=[]) if missing else recorded)


def _measure(
    entrants: dict[str, Contender],
    sizes: list[int],
    dtype: torch.dtype,
    method: Method,
    cold: bool,
    operation: Operation,
) -> Comparison:
    scale = 1 if operation == ADD else operation.inputs + 2  # room for temporaries
    fitted = {n: fit(n * scale, dtype) // scale for n in sizes}
    for name, kernel in entrants.items():
        if isinstance(kernel, Kernel) and kernel not in LADDER:
            _require_safe(name, kernel, dtype, tuple(fitted.values()))
    rows = [
        row
        for n in progress(list(dict.fromkeys(fitted.values())))
        for row in race(entrants, n, dtype, method, cold, operation)
    ]
    remark = " ".join(
        f"{size_label(n)} elements do not fit on the card; {size_label(m)} were used."
        for n, m in fitted.items()
        if m != n
    )
    return Comparison(
        rows,
        current_card(),
        remark=remark,
        ceilings=current_ceilings(),
        operation=operation,
    )


def _agree(
    contenders: Contenders, operation: Operation | None
) -> tuple[Operation, dict[str, Contender]]:
    """The one operation of this comparison, and its entrants, kernels set to it."""
    if isinstance(contenders, Iterator):
        contenders = list(contenders)
    kernels = [k for k in named(contenders).values() if isinstance(k, Kernel)]
    if operation is None:
        found = list(dict.fromkeys(kernel.operation for kernel in kernels)) or [ADD]
        if len(found) > 1:
            raise ValueError(
                "these kernels compute different operations, so their times cannot "
                "be compared. If they should agree, pass one as operation=."
            )
        operation = found[0]
    require_operation(operation)
    return operation, {
        name: k._computing(operation) if isinstance(k, Kernel) else k
        for name, k in named(contenders, operation).items()
    }


def _require_safe(
    name: str, kernel: Kernel, dtype: torch.dtype, sizes: tuple[int, ...]
) -> None:
    """Check a reader's kernel before it runs here, where a fault would be fatal."""
    report = check_kernel(kernel, dtype, sizes)
    # An overflow beyond the sizes to be timed is a fault, but not of these timings.
    if any(
        f.kind != "index-overflow" or (f.length or 0) <= max(sizes)
        for f in report.errors
    ):
        raise WrongResult(
            f"{name} was not timed, because it fails its check.\n\n{report}"
        )


def _validate(sizes: Iterable[int], dtype: torch.dtype, method: str) -> list[int]:
    validate_dtype(dtype)
    if method not in get_args(Method):
        raise ValueError(f'method is {method!r}, but must be "single" or "graph"')
    if not isinstance(sizes, Iterable) or not (sizes := list(sizes)):
        raise ValueError(f"sizes is {sizes!r}, but must be a list such as [4096**2]")
    for n in sizes:
        require_integer("a size", n, 1, 2**62)
    return list(dict.fromkeys(sizes))


def _require_dtype(entrants: dict[str, Contender], dtype: torch.dtype) -> None:
    for name, kernel in entrants.items():
        if isinstance(kernel, Kernel) and dtype not in kernel.dtypes:
            raise TypeError(
                f"{name} takes {kernel.dtypes[0]}, but dtype is {dtype}. Pass its "
                "dtype, or leave it out of this comparison."
            )

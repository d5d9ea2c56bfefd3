"""Tells an index that has outgrown its type from a bug that starts at a large size."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from vecadd.compiling.binary import Binary
from vecadd.display.report import Finding

OUTGROWN = (
    "An index has outgrown its type. Use long long, and cast before multiplying: "
    "(long long)blockIdx.x * blockDim.x, or in Triton tl.program_id(0).to(tl.int64)."
)
# The signs of a type that runs out before 32 bits do, and the powers at which it does.
_NARROW = {
    r"cvt\.[su](32|64)\.[su]16|cvt\.[su]16\.[su](32|64)|and\.b(32|64) .*,655[0-3]\d$"
    r"|m(ul|ad)\.wide\.[su]16": (15, 16),
    r"cvt\.r.i\.[su](32|64)\.f32": (24,),
    r"m(ul|ad)24\.": (23, 24),
}


def as_overflow(
    finding: Finding, binaries: Iterable[Binary], elements: int, units: Sequence[int]
) -> Finding:
    """With the kind that suits a failure that starts at arrays of that many elements.

    A counter may count in any of `units` elements: threads' shares, or blocks'.
    """
    code = [
        f"{i.mnemonic} {','.join(i.operands)}"
        for binary in binaries
        for i in binary.program.instructions
    ]

    def starts_at(count: int) -> bool:
        return any(abs(elements - count * k) <= 2 * max(units) + 32 for k in units)

    narrow = any(
        any(map(starts_at, (2**p for p in powers)))
        and any(re.match(sign, x) for x in code)
        for sign, powers in _NARROW.items()
    )
    tests = (re.match(r"(?:setp|min)\.\S+[su]\d+ .*,(\d{4,})$", x) for x in code)
    named = any(starts_at(int(test[1])) for test in tests if test)
    if named or not (narrow or elements >= 2**28) or finding.kind == "sync":
        return finding
    return replace(finding, kind="index-overflow", why=OUTGROWN)

"""Finds what breaks only on long arrays, and how long an `int` lets them be."""

import random
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from vecadd.checking.diagnosis import diagnose
from vecadd.checking.elementwise.probing import Prober, TooLong
from vecadd.checking.overflow import OUTGROWN
from vecadd.display.report import Finding
from vecadd.kinds.cuda_kernel import CudaKernel
from vecadd.kinds.kernel import preset_of
from vecadd.kinds.preset import Preset

if TYPE_CHECKING:
    from vecadd.checking.elementwise.lengths import LengthSearch

# Where 16-bit integers, floats, 32-bit byte offsets and 32-bit indices run out.
_POWERS = (15, 16, 24, 28, 29, 30, 31, 32)
# Those that people time, with the squares of the leaderboard and of this book.
_ROUND = (
    *(2**p for p in (16, 18, 20, 22, 24, 26, 28, 30)),
    *(10**p for p in range(5, 10)),
)
# With this many threads a loop reaches 2³² in a few hundred turns, and yet its
# stride is far from overflowing.
_MANY_THREADS = 2**23
_WIDEN = "Make the length a long long, and the indices too."


def sweep_large(search: "LengthSearch") -> None:
    """Try round lengths, others between them, and some just past the powers of two."""
    limit, lengths = search.preset.max_length(search.dtype), _lengths(search)
    if limit < 2**33:
        lengths = [n for n in lengths if n <= limit * 0.9]
    passing, prober, failed = max(search.clean), Prober(search), search.failed
    for n in (n for n in lengths if n > passing or n in _ROUND):
        try:
            finding = None if n in search.clean else prober.probe(n)
        except TooLong:
            search.unchecked.append(
                f"Lengths above {passing:,}: the loop is too long to follow that far, "
                "so it is neither proved right nor endless there."
            )
            _skip_to_the_last(search, prober, passing, lengths[-1])
            break
        if finding:
            below = passing if passing < n else max(k for k in search.clean if k < n)
            search.keep_large(prober.onset(below, finding))
            break
        passing = max(passing, n)
    else:
        if not prober.tiled and not search.preset.fixed:
            search.unchecked.append(
                f"That every element is written, and no index wraps, at lengths above "
                f"{max(search.clean):,}: the blocks do not each keep to their own "
                "stretch of the array."
            )
    if limit < 2**33 and search.failed == failed:
        search.keep(_true_limit(search, prober, passing, limit))
    elif prober.tiled and not search.failed and isinstance(search.kernel, CudaKernel):
        _past_all_threads(search, prober, passing)


def _past_all_threads(search: "LengthSearch", prober: Prober, passing: int) -> None:
    """With several elements each, a thread's own number wraps later than 2³²."""
    threads = search.preset.launch(16, search.dtype).block.size
    n = (2**32 + 2 * search.per_block) * search.per_block // threads
    with suppress(TooLong):
        if n > passing and (finding := prober.probe(n)):
            found = prober.onset(passing, finding)
            what = (
                f"the kernel is right only up to n = {(found.length or 0) - 1:,}. "
                f"With one more, {found.what}"
            )
            search.keep(Finding("warning", "index-overflow", what, OUTGROWN))


def _lengths(search: "LengthSearch") -> list[int]:
    per_block, draw = search.per_block, random.Random(0)
    margin = 2 * per_block + 16 * 3
    lengths = {
        2**p + margin + odd for p in _POWERS for odd in ((0, 9) if p > 30 else (9,))
    }
    lengths |= {*_ROUND, 2**32 + 4 * per_block}
    for p in range(13, 32):  # in turn, a whole number of blocks and not
        between = int(2**p * draw.uniform(1.1, 1.7))
        lengths.add(between | 1 if p % 2 else between + -between % (16 * per_block))
    if search.preset.fixed:  # an unrolled loop has a case for each of several turns
        grid = search.preset.launch(2**30, search.dtype).grid.size
        turns = (k * grid * per_block + 3 for k in (1, 2, 3, 4, 5, 7, 8, 15, 16))
        lengths |= {n for n in turns if n < 2**32}
    return sorted(lengths)


def _skip_to_the_last(
    search: "LengthSearch", prober: Prober, passing: int, n: int
) -> None:
    """An overflow in where a block starts shows in its first few turns.

    One in a loop that suits any grid comes at the same index on all of them.
    """
    with suppress(TooLong):
        if finding := prober.probe(n):
            return search.keep_large(prober.onset(passing, finding))
    with suppress(TooLong):
        if (wide := _enlarged(search)) and (finding := Prober(search, wide).probe(n)):
            finding = Prober(search, wide).probe(min(n, 2**31 + 1)) or finding
            what = f"on a grid enlarged so that the loop gets that far, {finding.what}"
            search.keep(
                replace(finding, kind="index-overflow", what=what, why=OUTGROWN)
            )


def _enlarged(search: "LengthSearch") -> Preset | None:
    """The kernel on a very large grid, if it is right on others than its own."""
    if not search.preset.fixed:
        return None
    launch, case = (
        search.preset.launch(16, search.dtype),
        search.case(5 * search.per_block + 3),
    )

    def on(grid: int) -> Preset:
        return preset_of(
            search.kernel.replace(grid=grid + -grid % launch.binary.cluster.x)
        )

    trials = (search.attempt(replace(case, preset=on(g))) for g in (2, 3, 7))
    # Blocks that repeat one another's work get the right sums, and only a warning.
    if any(
        f.severity == "error" or f.kind == "race" for t in trials for f in diagnose(t)
    ):
        return None
    return on(_MANY_THREADS // launch.block.size)


def _true_limit(
    search: "LengthSearch", prober: Prober, passing: int, limit: int
) -> Finding:
    """An index may wrap before the length: in the last block, or at `i += stride`."""
    what = (
        f"the length parameter holds at most {limit:,}, so longer tensors are refused"
    )
    try:
        if finding := prober.probe(limit):
            found = prober.onset(passing, finding)
            what = (
                f"the kernel is right only up to n = {(found.length or 0) - 1:,}, "
                "short of all that its length parameter holds. With one more, "
                f"{found.what}"
            )
    except TooLong:
        what = _limit_of_a_loop(search, limit) or what
    return Finding("warning", "index-overflow", what, _WIDEN)


def _limit_of_a_loop(search: "LengthSearch", limit: int) -> str | None:
    """On a very large grid, it shows how many strides short of the end a loop wraps."""
    unknown = (
        f"the length parameter holds at most {limit:,}, and the loop's counter may "
        "wrap before that"
    )
    if (wide := _enlarged(search)) is None:
        return unknown
    prober, threads = Prober(search, wide), wide.launch(limit, search.dtype).block.size
    grid, blocks = (
        x.launch(limit, search.dtype).grid.size for x in (search.preset, wide)
    )
    with suppress(TooLong):
        if not prober.probe(limit):
            return None
        for k in (1, 2, 4, 8, 16):
            if not prober.probe(limit + 1 - k * blocks * threads):
                resident = getattr(search.kernel, "grid", None) == "resident"
                return (
                    "the kernel is right only up to n = "
                    + (
                        f"{limit + 1:,} less {k} for each thread of the grid"
                        if resident
                        else f"{limit + 1 - k * grid * threads:,}"
                    )
                    + ": past that, the loop's last step wraps its counter"
                )
    return unknown

"""A transformer's memory-bound kernels: where they are, and how fast they run."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from vecadd.plots import sketch
from vecadd.plots.picture import Picture
from vecadd.plots.roofline import roofline_axes
from vecadd.plots.style import (
    BLUE,
    CEILING_LINE,
    GREY,
    INK,
    ORANGE,
    SKY,
    WHITE_BOX,
    Measured,
    bandwidth_axis,
    ceiling_of,
    chart,
    colour,
    column,
    grouped,
    log_axis,
    note,
    on_same_card,
)


def _ink(kernel: str) -> str:
    return BLUE if kernel == "ours" else colour(kernel)


def layer() -> Picture:
    """A layer, with the width of a row at each step."""
    title = "Memory-bound kernels run between the matrix multiplications"
    steps = [
        ("attention", GREY, "4,096"),
        ("add, and\nRMSNorm", BLUE, "4,096"),
        ("multiply by\na matrix", GREY, "2 × 14,336"),
        ("gate", BLUE, "14,336"),
        ("multiply by\na matrix", GREY, "4,096"),
        ("add, and\nRMSNorm", BLUE, "4,096"),
    ]
    with sketch.sheet(title, 2.1, 23, 5) as ax:
        for k, (name, ink, width) in enumerate(steps):
            x = 3.85 * k
            sketch.box(ax, x, 1.7, 3.05, name, ink, h=1.7)
            sketch.arrow(ax, (x + 3.05, 2.55), (x + 3.8, 2.55))
            sketch.say(ax, x + 1.5, 3.9, width, "center")
        for start, end in ((0, 4.9), (5.9, 20.3)):
            ax.plot([start, end], [0.8, 0.8], color=INK, linewidth=1)
            sketch.arrow(ax, (end, 0.8), (end, 1.7))
        ax.vlines([5.9, 21.3], 0.8, 1.7, color=INK, linewidth=1)
        sketch.arrow(ax, (21.3, 0.8), (23.05, 0.8))
        sketch.say(ax, 13.1, 0.3, "the residual", "center")
        note(
            ax,
            "elements in the result of each step, for one token",
            (11.5, 4.9),
            (0, 0),
            ha="center",
        )
    return sketch.done(
        ax,
        "A chain of six steps: attention, an add with a norm, a matrix multiplication, "
        "the gate, another multiplication, and another add with a norm. The residual "
        "goes directly from one add to the next.",
    )


def two_directions() -> Picture:
    """Draw six rows shared between two programs, and each program's partial sums."""
    title = "The backward pass sums along each row, and down each column"
    inks = SKY, ORANGE
    with sketch.sheet(title, 3.0, 23, 8.2) as ax:
        for row in range(6):
            sketch.cells(ax, 3, 1 + row, [""] * 6, inks[row % 2])
            sketch.say(ax, 2.7, 1.5 + row, f"program {row % 2}", "right")
        sketch.say(ax, 6, 0.4, "along a row, for dx", "center")
        sketch.arrow(ax, (3.3, 1.5), (8.7, 1.5))
        sketch.arrow(ax, (3.5, 2.2), (3.5, 6.8))
        sketch.say(ax, 3, 7.6, "down a column, for dw")
        for program, ink in enumerate(inks):
            sketch.cells(ax, 16, 1 + program, [""] * 6, ink)
        sketch.arrow(ax, (9.4, 2), (15.6, 2))
        sketch.say(ax, 12.5, 3, "each program sums\nits rows, in registers", "center")
        sketch.say(ax, 19, 0.4, "parts, in float32", "center")
        sketch.arrow(ax, (19, 3.3), (19, 5.7))
        sketch.say(ax, 19.3, 4.5, "parts.sum(0)")
        sketch.cells(ax, 16, 6, [""] * 6, GREY)
        sketch.say(ax, 19, 7.6, "dw", "center")
    return sketch.done(
        ax,
        "A matrix whose rows alternate between two programs. Each program writes one "
        "row of partial sums, and those two rows are added to give dw.",
    )


@chart(
    "The backward pass is fastest with a few programs for each SM",
    "Bandwidth climbs steeply from 32 programs, peaks at a few hundred, and falls "
    "to about half with a program for each row.",
)
def programs(ax: Axes, result: Measured) -> None:
    """The backward pass's bandwidth against the size of its grid."""
    rows = result.rows
    counts, rates = column(rows, "programs"), column(rows, "gb_per_s")
    ax.plot(counts, rates, "o-", color=BLUE)
    bandwidth_axis(ax, rows)
    ax.set_ylabel("bytes needed ÷ time (GB/s)")
    log_axis(ax, f"programs, for {rows[0]['rows']:,} rows", counts)
    ax.set_xticks(counts, [f"{count:,}" for count in counts])
    words = "too few bytes in flight"
    note(ax, words, (counts[0], rates[0]), (10, -6), bbox=WHITE_BOX)
    words = "the partial sums\ndouble the traffic"
    note(ax, words, (counts[-1], rates[-1]), (4, -30), ha="right", bbox=WHITE_BOX)
    best = max(rows, key=lambda row: row["gb_per_s"])
    at, words = (best["programs"], best["gb_per_s"]), f"{best['time_us']:,.0f} µs"
    note(ax, words, at, (0, 7), ha="center", color=BLUE)


@chart(
    "On an H100, torch.compile is as fast as all five of our kernels",
    "Bars for eager PyTorch, torch.compile with each timer, and our kernel, in five "
    "cases. Eager PyTorch is far below the ceiling in every case. The others are "
    "about equal, and near the ceiling.",
    height=6.4,
)
def times(ax: Axes, result: Measured) -> None:
    """A group of bars for each case, as shares of the ceiling."""
    y, places = 0.0, []
    for name, rows in grouped(result.rows, "case").items():
        ax.annotate(name, (0, y - 1), (3, 0), "data", "offset points", **_HEADING)
        for row in rows:
            share = 100 * row["of_ceiling"]
            ax.barh(y, share, 0.8, color=_ink(row["kernel"]))
            words = f"{row['time_us']:,.0f} µs"
            note(ax, words, (share, y), **_INSIDE if share > 18 else _OUTSIDE)
            places.append((y, row["kernel"]))
            y += 1
        y += 1.3
    ax.set_yticks(*zip(*places, strict=True), size=9)
    ax.set(ylim=(y - 1.5, -1.8), xlim=(0, 104))
    ax.set_xlabel("bytes needed ÷ time (% of the ceiling)")
    ax.tick_params(axis="y", length=0)
    ax.axvline(100, **CEILING_LINE)
    words = f"ceiling for an add, {ceiling_of(result.rows):,.0f} GB/s"
    note(ax, words, (100, -1), (-3, 0), ha="right", va="center")


_HEADING: dict[str, Any] = {"size": 9.5, "weight": "bold", "va": "center"}
_OUTSIDE: dict[str, Any] = {"offset": (3, -1), "color": INK, "va": "center"}
_INSIDE = _OUTSIDE | {"offset": (-3, -1), "color": "white", "ha": "right"}


@chart(
    "All five kernels are memory-bound, far left of the ridge point",
    "The sloping part of the roofline, with an inset of all of it. Our five "
    "kernels lie just under it, between a third of a FLOP and about one FLOP a "
    "byte. The eager versions are further down and to the left.",
    height=4.8,
)
def roofline(
    ax: Axes, result: Measured, comparison: Any, counts: Mapping[str, tuple[int, int]]
) -> None:
    """Draw each case on the roofline.

    `counts` gives each case's FLOPs and eager PyTorch's bytes, both per element.
    """
    left, right = 0.025, 2.5
    ceilings = on_same_card(comparison, result).ceilings
    slope = ceilings.add_gb_per_s / 1e3
    ax.plot([left, right], [left * slope, right * slope], color=INK, linewidth=1.2)
    for name, rows in grouped(result.rows, "case").items():
        (flops, eager_bytes), at = counts[name], {}
        for row in rows:
            n, eager = row["rows"] * row["cols"], row["kernel"] == "eager"
            moved = eager_bytes if eager else row["bytes"] / n
            at[row["kernel"]] = flops / moved, flops * n / row["time_us"] / 1e6
        for kernel, style in _MARKS.items():
            if kernel in at:
                ax.plot(*at[kernel], color=_ink(kernel), label=kernel, **style)
        if name == "norm + backward":  # on its left, the label would name the gate
            note(ax, name, at["ours"], (9, -6), va="center", color=BLUE)
        else:
            note(ax, name, at["ours"], (-10, 5), ha="right", color=BLUE)
        note(ax, name, at["eager"], (6, -4), va="center", color=INK, bbox=WHITE_BOX)
    roofline_axes(ax, [0.03, 0.1, 0.3, 1], [0.01, 0.03, 0.1, 0.3, 1, 3, 10])
    ax.set(xlim=(left, right), ylim=(0.7 * left * slope, right * slope))
    ax.grid(color="#eeeeee")
    marks = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(marks.values(), marks, loc="lower right", fontsize=9)
    note(ax, "the roofline", (0.07, 0.07 * slope), (-4, 4), ha="right", color=INK)
    _whole_roofline(ax.inset_axes((0.04, 0.68, 0.3, 0.3)), ceilings, left, right)


_MARKS: dict[str, dict[str, Any]] = {
    "eager": {"marker": "s", "markersize": 5, "linestyle": ""},
    "torch.compile": {"marker": "o", "markersize": 10, "mfc": "none", "linestyle": ""},
    "ours": {"marker": "o", "markersize": 5.5, "linestyle": ""},
}


def _whole_roofline(ax: Axes, ceilings: Any, left: float, right: float) -> None:
    slope, peak = ceilings.add_gb_per_s / 1e3, ceilings.half_tflop_per_s
    ax.loglog([left, peak / slope, 3000], [left * slope, peak, peak], color=INK, lw=1)
    size = right - left, (right - left) * slope
    ax.add_patch(Rectangle((left, left * slope), *size, fc=sketch.TINTS[SKY], ec=SKY))
    note(ax, "this figure", (right, 0.15 * slope), (4, 0), va="center", size=8)
    words = f"ridge point in float16: {peak / slope:.0f}"
    note(ax, words, (peak / slope, peak), (0, 4), ha="center", size=8)
    ax.set_ylim(top=10 * peak)
    ax.tick_params(which="both", left=False, bottom=False)
    ax.set(xticklabels=[], yticklabels=[])

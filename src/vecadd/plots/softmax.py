"""Figures about softmax: its traffic, its online form, and its kernels' speeds."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes

from vecadd.plots import sketch
from vecadd.plots.picture import Picture
from vecadd.plots.style import (
    BLUE,
    CEILING_LINE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    VIOLET,
    WHITE_BOX,
    Measured,
    bandwidth_axis,
    ceiling_of,
    chart,
    colour,
    column,
    grouped,
    label_ends,
    label_rows,
    note,
)
from vecadd.system.wording import count_of

_INKS = {
    "warp_per_row": ORANGE,
    "block_per_row": PURPLE,
    "online": SKY,
    "in_registers": BLUE,
    "cluster_per_row": VIOLET,
}
_PEERS = {
    "vecadd": (RED, "o"),
    "eager": (colour("eager"), "x"),
    "torch.compile": (colour("torch.compile"), "s"),
    "torch.compile, stock timer": (colour("torch.compile"), "|"),
    "Triton": (GREEN, "^"),
    "Liger": (ORANGE, "v"),
}


@chart(
    "Five eager steps take over four times as long as a copy",
    "Bars of time for the five steps of an eager softmax, for all five together, "
    "for torch.softmax and for a copy. A mark on each bar shows how long its "
    "traffic would take at the ceiling. The subtraction, the division and "
    "torch.softmax take about twice as long as that, or more.",
    height=3.4,
)
def steps(ax: Axes, result: Measured) -> None:
    """Each step's time, beside what its traffic would take at the ceiling."""
    inks = {"all five": BLUE, "torch.softmax": INK, "a copy": GREY}
    for k, row in enumerate(result.rows):
        time, passes = row["time_us"], row["passes"]
        name = f"{row['step']} (traffic {passes}×)"
        if row["step"] == "torch.softmax":  # its traffic was not measured
            name = row["step"]
        bar = ax.barh(name, time, 0.62, color=inks.get(row["step"], SKY))
        ax.bar_label(bar, fmt="{:,.0f}", padding=4, size=9)
        floor = time * row["of_ceiling"]
        ax.plot([floor, floor], [k - 0.4, k + 0.4], color=RED, linewidth=1.6)
        if row["step"] == "all five":
            words = "time at the ceiling"
            note(ax, words, (floor, k - 0.4), (0, 3), color=RED, ha="center")
    ax.invert_yaxis()
    ax.margins(x=0.08)
    ax.set_xlabel("time (µs)")
    ax.tick_params(axis="y", length=0)


def joins() -> Picture:
    """Draw how the (maximum, sum) pairs of a row of eight are combined in a tree."""
    row = 1, 3, 2, 2, 5, 4, 0, 5
    title = "To combine two pairs, rescale the sum that has the lower maximum"
    with sketch.sheet(title, 3.2, 20, 8.4) as ax:
        sketch.say(ax, 0, 0.5, "the row")
        sketch.say(ax, 0, 2.7, "maximum, sum")
        for k, value in enumerate(row):
            sketch.box(ax, 4 + 2 * k + 0.1 + 0.1 * (k % 2 == 0), 0, 1.7, f"{value:g}")
        for level, size in enumerate((2, 4, 8)):
            y = 2.2 + 2.5 * level
            for first in range(0, len(row), size):
                part, middle = row[first : first + size], 4 + 2 * first + size
                total = sum(math.exp(value - max(part)) for value in part)
                text = f"{max(part):g},  {total:.2f}"
                sketch.box(ax, middle - 1.4, y, 2.8, text, BLUE)
                for side, half in (-1, part[: size // 2]), (1, part[size // 2 :]):
                    start = middle + side * size / 2, y - (1.5 if level else 1.2)
                    sketch.arrow(ax, start, (middle + side * 0.5, y))
                    if level and (lower := max(part) - max(half)):
                        at = middle + side * (size / 4 + 0.9), y - 0.5
                        words = f"× exp(−{lower:g})"
                        sketch.say(ax, *at, words, "left" if side > 0 else "right")
    return sketch.done(
        ax,
        "A tree over eight numbers. Each box holds a maximum and a sum. When two "
        "boxes are combined, the sum with the lower maximum is multiplied by the "
        "exponential of the difference between the maxima.",
    )


def cluster() -> Picture:
    """A row that is spread over the registers of several SMs."""
    blocks = 4
    title = "A cluster holds the row, and only the pairs move between its SMs"
    with sketch.sheet(title, 3.1, 4.2 + 5 * blocks, 8.3) as ax:
        for y, words in (0.5, "DRAM"), (3.3, "registers"), (6.6, "shared memory"):
            sketch.say(ax, 0, y, words)
        sketch.box(ax, 4.2, 0, 5 * blocks - 0.4, "one row, read once", ORANGE)
        for k in range(blocks):
            x = 4.2 + 5 * k
            sketch.box(ax, x, 2.3, 4.6, ink=INK, h=5.9)
            sketch.say(ax, x + 2.3, 7.7, f"block {k}", "center")
            sketch.box(ax, x + 0.3, 2.8, 4, "its part", ORANGE)
            sketch.arrow(ax, (x + 2.3, 1), (x + 2.3, 2.8))
            for j in range(blocks):
                width = 4 / blocks
                ink = BLUE if j == 1 else GREY
                sketch.box(ax, x + 0.3 + j * width, 6.1, width, str(j), ink)
            sketch.arrow(ax, (11, 4.9), (x + 0.3 + 6 / blocks, 6.1))
        sketch.box(ax, 9.9, 4.05, 2.4, "its pair", BLUE, h=0.85)
    return sketch.done(
        ax,
        f"A row in the DRAM is split among the registers of {blocks} blocks. Block 1 "
        "writes its pair into slot 1 of the shared memory of every block.",
    )


@chart(
    "On long rows, the caches cannot hide the extra reads",
    "Bandwidth against the length of a row. A warp for each row is faster on "
    "the shortest rows, but its bandwidth drops sooner and further. A block for each "
    "row is slow at 2,048 to 8,192 elements, recovers, and then drops to just under "
    "half of the ceiling on the longest rows.",
)
def teams(ax: Axes, result: Measured) -> None:
    """Compare the kernels with three reads that give each row a warp, and a block."""
    kernels = "warp_per_row", "block_per_row"
    _by_row_length(ax, result, kernels, reads=(3,))


@chart(
    "Hold the row in one block while it fits, and then in a cluster",
    "Bandwidth against the length of a row, with a line for each design. The row "
    "in registers is near the ceiling until it spills, and then drops steeply. On "
    "the longest rows the cluster is fastest, then online, then block_per_row.",
)
def designs(ax: Axes, result: Measured) -> None:
    """Compare the CUDA kernels that give each row at least a block."""
    kernels = "block_per_row", "online", "in_registers", "cluster_per_row"
    _by_row_length(ax, result, kernels, reads=(2, 3))


@chart(
    "vecadd leads these peers most on long rows and on odd lengths",
    "A mark for the bandwidth of each of five softmaxes, on each shape. On rows of "
    "1,024 to 32,768 elements, the fastest few are close together. On the other "
    "shapes, vecadd is clearly faster than the other four.",
    height=4.1,
)
def peers(ax: Axes, result: Measured) -> None:
    """A mark for each library on each shape, by the graph method."""
    rows = [r for r in result.rows if r["method"] == "graph" and "gb_per_s" in r]
    cases = list(grouped(rows, "case"))
    for name, (ink, marker) in _PEERS.items():
        if not (own := [row for row in rows if row["kernel"] == name]):
            continue
        heights = [cases.index(row["case"]) for row in own]
        rates, fill = column(own, "gb_per_s"), ink if name == "vecadd" else "none"
        label = "our Triton" if name == "Triton" else name
        ax.plot(rates, heights, marker, color=ink, mfc=fill, ms=6.5, label=label)
    ceiling = ceiling_of(rows)
    ax.axvline(ceiling, **CEILING_LINE)
    at = ceiling, len(cases) - 1
    note(ax, "ceiling for an add", at, (-4, -3), ha="right", bbox=WHITE_BOX)
    label_rows(ax, [c.removeprefix("softmax ") for c in cases])
    ax.set(xlim=(0, 1.03 * ceiling), ylim=(len(cases) - 0.5, -2.1))
    ax.set(xlabel="effective bandwidth (GB/s)", ylabel="rows × length")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.grid(axis="y")
    spacing = {"handletextpad": 0, "columnspacing": 0.6, "borderaxespad": 0}
    ax.legend(ncols=3, loc="upper left", fontsize=9, **spacing)


def _by_row_length(
    ax: Axes, result: Measured, names: Sequence[str], reads: Sequence[int]
) -> None:
    """Plot the bandwidth of the kernels in `names` against the length of a row.

    For each count in `reads`, a dotted line marks the best bandwidth that is possible
    if a row is read from the DRAM that many times.
    """
    lengths = sorted(set(column(result.rows, "cols")))
    bandwidth_axis(ax, result.rows)
    ceiling, across = ceiling_of(result.rows), ax.get_yaxis_transform()
    for count in reads:
        y = 2 / (count + 1) * ceiling
        ax.axhline(y, color=GREY, linestyle=":", linewidth=1)
        note(ax, count_of(count, "read"), (0.11, y), (0, -11), across)
    ends = {}
    for name, rows in grouped(result.rows, "kernel").items():
        if name not in names:
            continue
        cols, rates = column(rows, "cols"), column(rows, "gb_per_s")
        ax.plot(cols, rates, "o-", color=_INKS[name], markersize=3.5)
        if cols[-1] == lengths[-1]:
            ends[name] = rates[-1]
        else:
            note(ax, name, (cols[-1], rates[-1]), (6, -3), color=_INKS[name])
    label_ends(ax, ends)
    for label in ax.texts:
        label.set_color(_INKS.get(label.get_text(), GREY))
    ax.set_xscale("log", base=2)
    ax.set_xticks(lengths[::2], [f"{n:,}" for n in lengths[::2]])
    ax.set(xlabel="elements in a row", ylabel="effective bandwidth (GB/s)")
    ax.minorticks_off()

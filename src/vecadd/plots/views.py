"""Views: how they are read, and how fast each library adds them."""

from typing import Any

from matplotlib.axes import Axes

from vecadd.plots import sketch
from vecadd.plots.picture import Picture
from vecadd.plots.style import (
    BLUE,
    CEILING_LINE,
    GREY,
    ORANGE,
    SKY,
    Measured,
    colour,
    grouped,
    label_rows,
    note,
    stacked,
)


def shifted_load() -> Picture:
    """A misaligned vector, extracted from two aligned ones."""
    title = "A thread extracts its eight elements from two aligned loads"
    with sketch.sheet(title, 2.3, 21, 5.6) as ax:
        sketch.say(ax, 0, 1.7, "v in memory")
        for k in range(16):
            sketch.box(ax, 5 + k, 1.2, 1, str(k), BLUE if 3 <= k < 11 else GREY)
        for x, name in ((5, "first"), (13, "second")):
            sketch.arrow(ax, (x, 0.9), (x + 8, 0.9), "<->")
            sketch.say(ax, x + 4, 0.35, f"{name} 16-byte load", "center")
        sketch.say(ax, 0, 4.7, "in registers")
        sketch.cells(ax, 5, 4.2, range(3, 11), BLUE)
        sketch.arrow(ax, (12, 2.3), (9, 4.1))
        sketch.say(ax, 13.6, 4.7, "the first vector of v[3:]")
    return sketch.done(
        ax,
        "Sixteen elements in two aligned groups of eight. Elements 3 to 10, which "
        "lie partly in each group, are shifted down into one vector.",
    )


def tile() -> Picture:
    """A tile is read by rows, and leaves shared memory by columns."""
    title = "Only shared memory is ever read down a column"
    with sketch.sheet(title, 2.7, 22, 6.9) as ax:
        for x, name in (
            (0, "a, in global memory\nloaded by rows"),
            (8.5, "the tile, in shared memory\nwritten by rows, read by columns"),
            (17, "c, in global memory\nstored by rows"),
        ):
            for row in range(5):
                for k in range(5):
                    ink = GREY
                    if x < 17 and row == 1:
                        ink = SKY
                    if (0 < x < 17 and k == 3) or (x == 17 and row == 3):
                        ink = ORANGE
                    place = (k, row) if x == 17 else (row, k)
                    sketch.box(ax, x + k, row, 1, "{}{}".format(*place), ink)
            sketch.say(ax, x + 2.5, 6, name, "center")
        sketch.arrow(ax, (5.3, 1.5), (8.2, 1.5))
        sketch.arrow(ax, (13.8, 3.5), (16.7, 3.5))
    return sketch.done(
        ax,
        "Three grids. A row of a becomes a row of the tile, and a column of the tile "
        "becomes a row of c.",
    )


# For each library, how far below the middle of a row its mark is, and its style.
_LIBRARY_MARKS: dict[str, tuple[float, dict[str, Any]]] = {
    "vecadd.add": (0.24, {"marker": "o", "ms": 6}),
    "torch.add": (-0.24, {"marker": "s", "ms": 6}),
    "torch.compile": (0, {"marker": "D", "ms": 5}),
    "torch.compile, stock timer": (0, {"marker": "D", "ms": 8.5, "mfc": "none"}),
}


def layouts(result: Measured) -> Picture:
    """Each library's share of the ceiling, on each layout."""

    def draw(ax: Axes, result: Measured) -> None:
        groups = grouped([row for row in result.rows if "time_us" in row], "layout")
        for y, rows in enumerate(groups.values()):
            shares = {row["kernel"]: 100 * row["of_ceiling"] for row in rows}
            ax.axhspan(y - 0.4, y + 0.4, color="#f3f3f3", zorder=0)
            for kernel, (dy, style) in _LIBRARY_MARKS.items():
                if kernel in shares:
                    at, label = (shares[kernel], y + dy), kernel * (y == 0)
                    ax.plot(*at, ls="", color=colour(kernel), label=label, **style)
        ax.axvline(100, **CEILING_LINE)
        note(ax, "ceiling", (100, 1), (0, 3), ax.get_xaxis_transform(), ha="center")
        label_rows(ax, list(groups))
        ax.set(xlim=(0, 104), ylim=(len(groups) - 0.4, -0.6))
        ax.set_xlabel("effective bandwidth, as % of the ceiling for an add")
        ax.legend(
            loc="upper center", bbox_to_anchor=(0.45, -0.2), ncols=2, frameon=False
        )

    return stacked(
        result,
        "With a suitable kernel, a view is almost as fast as a contiguous array",
        "A dot for each library on each layout. vecadd.add and torch.compile are near "
        "the ceiling on all of them. torch.add is far below it on the strided ones.",
        draw,
        height=2.0 + 0.36 * len(grouped(result.rows, "layout")),
    )

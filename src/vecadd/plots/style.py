"""The colours, layouts and labels that all figures share."""

import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from vecadd.display import Row, elements_label, size_label
from vecadd.plots.picture import Picture

# After Okabe and Ito's palette, which the colour-blind can tell apart.
ORANGE, SKY, BLUE = "#d98e00", "#3ea3dc", "#0063a0"
PURPLE, GREEN, RED = "#c0679a", "#009e73", "#c9500a"
VIOLET = "#6a4fb3"
INK, GREY, PALE = "#222222", "#6e6e6e", "#e6e6e6"
# A white box behind a label hides any grid line that crosses the label.
WHITE_BOX = {"fc": "white", "ec": "none", "pad": 1}
CEILING_LINE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
_KERNELS = {
    "naive": ORANGE,
    "half2": SKY,
    "float4": BLUE,
    "grid_stride": PURPLE,
    "triton_add": GREEN,
    "triton_autotuned": "#00614a",
    "vecadd.add": RED,
    "torch.add": INK,
    "scattered": VIOLET,
    **{"crossed": ORANGE, "tiled": PURPLE, "padded": BLUE},
    **{"fused": BLUE, "triton_fused": GREEN, "torch.compile": VIOLET, "eager": INK},
}
_RC = {
    "font.size": 10,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.07,
    "text.color": INK,
    "text.parse_math": False,  # a reader's label may hold a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "legend.edgecolor": "none",
    "legend.framealpha": 1,
    "grid.color": PALE,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
}
_WHOSE_TITLE = "The title is what the book's cards show."
_WIDTH = 6.6  # inches
Extra = ParamSpec("Extra")


class Measured(Protocol):
    """The members of `Result` that figures use. This package cannot import timing."""

    @property
    def rows(self) -> list[Row]: ...
    @property
    def card(self) -> Any: ...
    @property
    def live(self) -> bool: ...
    @property
    def beside(self) -> "Measured | None": ...
    def where(self, **wanted: Any) -> "Measured": ...


def colour(label: str, otherwise: str = GREY) -> str:
    """Return a kernel's colour. Launch options after a comma in `label` are ignored."""
    return _KERNELS.get(label.split(",")[0], otherwise)


def text_on(fill: str) -> str:
    """Return a text colour that is legible on the background colour `fill`."""
    red, green, blue = to_rgb(fill)
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 0.53 else "white"


@contextmanager
def canvas(title: str, height: float) -> Iterator[Figure]:
    """A figure in the book's style, whatever the reader's own settings."""
    with matplotlib.style.context(["default", _RC]):
        figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        wrapped = textwrap.fill(title, 66)
        figure.suptitle(wrapped, x=0.01, ha="left", size=11.5, weight="bold")
        yield figure


def subtitle(ax: Axes, text: str, pad: float | None = None) -> None:
    """Write a small grey heading above a panel."""
    ax.set_title(text, loc="left", size=9, color=GREY, pad=pad)


def footnote(figure: Figure, text: str) -> None:
    """Write a small grey line of text at the bottom of a figure."""
    figure.supxlabel(text, size=9, color=GREY)


def chart(
    title: str, alt: str, height: float = 3.7, height_per_row: float = 0
) -> Callable[
    [Callable[Concatenate[Axes, Any, Extra], None]],
    Callable[Concatenate[Measured, Extra], Picture],
]:
    """Turn a function that draws one panel into a function that returns a `Picture`.

    The function is written as `draw(ax, result, ...)`, and is then called without `ax`.
    `stacked` lays out the panels.
    """

    def decorate(draw: Callable[..., None]) -> Any:
        @wraps(draw)
        def picture(result: Measured, *args: Any, **kwargs: Any) -> Picture:
            return stacked(
                result,
                title,
                alt,
                lambda ax, each: draw(ax, each, *args, **kwargs),
                height + height_per_row * len(result.rows),
            )

        del picture.__wrapped__  # or help() would show the parameter `ax`
        return picture

    return decorate


def stacked(
    result: Measured,
    title: str,
    alt: str,
    draw: Callable[[Axes, Any], None],
    height: float = 3.7,
    finding: bool = True,
) -> Picture:
    """Draw a panel for `result`, and below it a panel for `result.beside`, if any.

    `finding` means that the title states what the book's cards show. Pass False if the
    title was computed from the rows.
    """
    results = [r for r in (result, result.beside) if r and r.rows]
    with canvas(title, height * len(results)) as figure:
        panels = figure.subplots(len(results), squeeze=False)[:, 0]
        for ax, each in zip(panels, results, strict=True):
            draw(ax, each)
            subtitle(ax, conditions(each), pad=14)
        if finding:
            _ask_reader_to_compare(figure, results)
    return Picture(figure, title, alt)


def side_by_side(
    results: Sequence[Measured],
    title: str,
    alt: str,
    draw: Callable[[Axes, Any], None],
    height: float = 3.7,
    key: str = "",
) -> Picture:
    """Draw a panel for each card's result, in one row with a shared vertical axis.

    `key` is a footnote. Without one, the title is taken to state what the book's cards
    show, and a reader with live results is asked whether their card agrees.
    """
    with canvas(title, height) as figure:
        panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
        for ax, each in zip(panels, results, strict=True):
            draw(ax, each)
            subtitle(ax, conditions(each, "\n"))
            ax.label_outer()
        if key:
            footnote(figure, key)
        else:
            _ask_reader_to_compare(figure, results)
    return Picture(figure, title, alt)


def _ask_reader_to_compare(figure: Figure, results: Sequence[Measured]) -> None:
    if any(result.live for result in results):
        footnote(figure, f"{_WHOSE_TITLE} Does yours agree?")


def conditions(result: Measured, before_size: str = ", ") -> str:
    """Name the card, whether the result is live, and any size that all rows share."""
    words = f"{result.card.short_name}, {'just now' if result.live else 'recorded'}"
    sizes = {row.get("n") for row in result.rows}
    if len(sizes) == 1 and (n := sizes.pop()):
        named = result.rows[0].get("sizes")
        words += before_size + (named or elements_label(n))
    return words


def provenance(result: Measured) -> str:
    """Say where a result is from, for a figure whose title states a finding."""
    if result.live:
        return f"{conditions(result)}.\n{_WHOSE_TITLE}"
    return f"{conditions(result)}."


def column(rows: Sequence[Row], key: str) -> list[Any]:
    """Each row's value for `key`."""
    return [row[key] for row in rows]


def grouped(rows: Sequence[Row], key: str) -> dict[Any, list[Row]]:
    """Group the rows by their value for `key`. Rows without `key` are left out."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        if key in row:
            groups.setdefault(row[key], []).append(row)
    return groups


def ceiling_of(rows: Sequence[Row]) -> float:
    """The ceiling, in GB/s, that these timings were measured against."""
    return float(rows[0]["gb_per_s"] / rows[0]["of_ceiling"])


def on_same_card(result: Measured, other: Measured) -> Any:
    """Return `result` or `result.beside`, whichever was measured where `other` was.

    Returns None if neither was.
    """
    both = result, result.beside
    return next((each for each in both if each and each.live == other.live), None)


def plot_rows(
    ax: Axes, rows: Sequence[Row], x: str, y: str, marks: str = "o-", **style: Any
) -> None:
    """Plot the column `y` of the rows against the column `x`."""
    ax.plot(column(rows, x), column(rows, y), marks, **style)


def label_rows(ax: Axes, labels: Collection[str]) -> None:
    """Label the positions 0, 1, 2, ... of the vertical axis, with no tick marks."""
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(axis="y", length=0)


def bandwidth_axis(ax: Axes, rows: Sequence[Row]) -> None:
    """Make the vertical axis show GB/s from zero, and draw the ceiling for an add."""
    ceiling = ceiling_of(rows)
    ax.axhline(ceiling, **CEILING_LINE)
    note(ax, "ceiling for an add", (0.01, ceiling), (0, 3), ax.get_yaxis_transform())
    ax.set_ylim(0, 1.09 * max(ceiling, *column(rows, "gb_per_s")))
    ax.set_ylabel("bandwidth (GB/s)")
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.grid(axis="y")


def log_axis(ax: Axes, label: str, ticks: Sequence[float], axis: str = "x") -> None:
    """A logarithmic axis with plainly written ticks."""
    ax.set(**{f"{axis}scale": "log", f"{axis}label": label})
    scale = ax.xaxis if axis == "x" else ax.yaxis
    scale.set_ticks(ticks)
    scale.set_major_formatter(FuncFormatter(_short))
    scale.set_minor_locator(NullLocator())


def half_decades(low: float, high: float) -> list[int]:
    """Return those of the ticks 1, 3, 10, 30, ... that lie from `low` to `high`."""
    return [t for k in range(9) for t in (10**k, 3 * 10**k) if low <= t <= high]


def _short(value: float, _: object) -> str:
    return size_label(int(value)) if value % 1 == 0 else f"{value:g}"


def note(
    ax: Axes,
    text: str,
    at: tuple[float, float],
    offset: tuple[float, float],
    coords: Any = "data",
    **style: Any,
) -> None:
    """Small text, `offset` points from `at`."""
    style = {"size": 9, "color": GREY, **style}
    ax.annotate(text, at, offset, coords, "offset points", **style)


def label_ends(
    ax: Axes,
    ends: Mapping[str, float],
    gap: float = 0.065,
    at: float = 0.96,
    margin: float = 0.04,
) -> None:
    """Name each line in the right margin, near its last height, without overlaps."""
    low, high = ax.get_ylim()
    heights = {label: (y - low) / (high - low) for label, y in ends.items()}
    labels = sorted(heights, key=lambda label: -heights[label])
    places = [heights[label] for label in labels]
    for _ in range(100):  # neighbours that are too close push each other apart
        for k in range(len(places) - 1):
            push = max(0, gap - (places[k] - places[k + 1])) / 2
            places[k], places[k + 1] = places[k] + push, places[k + 1] - push
    for label, place in zip(labels, places, strict=True):
        ink = colour(label)
        ax.annotate(
            label,
            (at, heights[label]),
            (1 + margin, place),
            "axes fraction",
            color=ink,
            size=9,
            va="center",
            arrowprops={"arrowstyle": "-", "color": ink, "lw": 0.5, "relpos": (0, 0.5)},
        )

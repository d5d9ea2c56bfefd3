"""Contenders' bandwidth under the card's ceiling."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from vecadd.plots.picture import Picture
from vecadd.plots.style import (
    CEILING_LINE,
    INK,
    Measured,
    bandwidth_axis,
    ceiling_of,
    colour,
    column,
    grouped,
    label_ends,
    label_rows,
    log_axis,
    note,
    plot_rows,
    side_by_side,
    stacked,
    text_on,
)


def draw_bandwidth(result: Measured, title: str | None = None) -> Picture:
    """Bars if the rows are of one size, and otherwise a line for each contender."""
    sizes = grouped(result.rows, "n")
    last = sizes[max(sizes)]
    best = max(column(last, "of_ceiling"))
    title = title or f"The fastest reaches {best:.0%} of the ceiling for an add"
    figures = ", ".join(f"{r['kernel']} {r['gb_per_s']:,.0f}" for r in last)
    if len(sizes) == 1:
        alt = f"Bars of bandwidth in GB/s: {figures}."
        return stacked(
            result, title, alt, _bars, 1.45 + 0.33 * len(last), finding=False
        )
    alt = f"Bandwidth against size. At the largest size, in GB/s: {figures}."
    return stacked(result, title, alt, _lines, finding=False)


def draw_cards(results: Sequence[Measured]) -> Picture:
    """Draw a panel of bars for each card, as shares of that card's peak bandwidth."""
    names = list(dict.fromkeys(r["kernel"] for each in results for r in each.rows))

    def draw(ax: Axes, result: Measured) -> None:
        for row in result.rows:
            y, share = names.index(row["kernel"]), 100 * row["of_pin"]
            labelled_bar(ax, y, share, row["kernel"], f"{share:.0f}%", share > 30)
        peak = result.card.pin_gb_per_s
        ceiling = 100 * ceiling_of(result.rows) / peak
        ax.axvline(ceiling, **CEILING_LINE)
        ax.set(xlim=(0, 102 * max(1, *column(result.rows, "of_pin"))))
        ax.set(xticks=[0, 50, 100], xlabel=f"% of {peak:,.0f} GB/s")
        label_rows(ax, names)
        ax.yaxis.set_inverted(True)

    def shares(result: Measured) -> str:
        each = ", ".join(f"{r['kernel']} {r['of_pin']:.0%}" for r in result.rows)
        return f"{result.card.short_name}: {each}."

    return side_by_side(
        results,
        "The ladder on each card, as a share of its own peak bandwidth",
        " ".join(["A panel of bars for each card.", *map(shares, results)]),
        draw,
        height=1.6 + 0.3 * len(names),
        key="Dashed lines are the ceilings.",
    )


def draw_bars(ax: Axes, result: Measured, labels: Sequence[str]) -> None:
    """A bar for each row, with its figures, against the ceiling and the peak."""
    rows = result.rows
    ceiling, peak = ceiling_of(rows), result.card.pin_gb_per_s
    right = 1.12 * max(peak, *column(rows, "gb_per_s"))
    for y, row in enumerate(rows):
        rate = row["gb_per_s"]
        text = f"{rate:,.0f} GB/s, {row['time_us']:,.1f} µs"
        labelled_bar(ax, y, rate, row["kernel"], text, inside=rate > 0.4 * right)
    ax.axvline(ceiling, **CEILING_LINE)
    ax.axvline(peak, color=INK, linewidth=1)
    top = ax.get_xaxis_transform()
    note(ax, "ceiling", (ceiling, 1), (0, 3), top, ha="right")
    note(ax, "peak", (peak, 1), (0, 3), top, color=INK)
    label_rows(ax, labels)
    ax.set(xlim=(0, right), ylim=(len(rows) - 0.4, -0.6), xlabel="bandwidth (GB/s)")
    ax.xaxis.set_major_formatter("{x:,.0f}")


def labelled_bar(
    ax: Axes, y: int, length: float, kernel: str, text: str, inside: bool, pad: int = 5
) -> None:
    """Draw a bar in the kernel's colour, with `text` at `pad` points from its end."""
    fill = colour(kernel)
    ax.barh(y, length, 0.74, color=fill)
    note(
        ax,
        text,
        (length, y),
        (-pad if inside else pad, -0.5),
        ha="right" if inside else "left",
        va="center",
        color=text_on(fill) if inside else INK,
        weight="bold",
    )


def _bars(ax: Axes, result: Measured) -> None:
    draw_bars(ax, result, column(result.rows, "kernel"))


def _lines(ax: Axes, result: Measured) -> None:
    ends = {}
    for kernel, rows in grouped(result.rows, "kernel").items():
        rows = sorted(rows, key=lambda row: row["n"])
        plot_rows(ax, rows, "n", "gb_per_s", color=colour(kernel))
        ends[kernel] = rows[-1]["gb_per_s"]
    sizes = sorted(grouped(result.rows, "n"))
    log_axis(ax, "elements", sizes[:: -(-len(sizes) // 5)])
    bandwidth_axis(ax, result.rows)
    label_ends(ax, ends)

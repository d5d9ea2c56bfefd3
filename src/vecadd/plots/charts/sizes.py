"""The three limits that an array meets as it grows."""

from matplotlib.axes import Axes

from vecadd.plots.style import (
    BLUE,
    CEILING_LINE,
    GREY,
    WHITE_BOX,
    Measured,
    bandwidth_axis,
    chart,
    column,
    log_axis,
    note,
    on_same_card,
    plot_rows,
)


@chart(
    "As arrays grow, the launch, the L2 and the DRAM set the limit",
    "Bandwidth is near zero for small arrays. Warm, it peaks while the arrays "
    "fit in the L2. All three lines meet under the ceiling at large sizes.",
    height=4.2,
)
def size_sweep(ax: Axes, result: Measured, comparison: Measured) -> None:
    """Plot bandwidth against size: with a cold L2, a warm L2, and in a graph."""
    float4 = result.where(kernel="float4")
    for name, method, cold, marks in (
        ("warm, back to back", "graph", False, "^:"),
        ("warm", "single", False, "s--"),
        ("cold", "single", True, "o-"),
    ):
        plot_rows(
            ax,
            float4.where(method=method, cold=cold).rows,
            "n",
            "gb_per_s",
            marks,
            color=BLUE,
            label=f"float4, {name}",
            markerfacecolor=BLUE if cold else "white",
            linewidth=1.3,
        )
    largest = max(column(float4.rows, "n"))
    log_axis(ax, "elements", [16**k for k in range(3, 8) if 16**k <= largest])
    bandwidth_axis(ax, float4.rows)
    l2 = on_same_card(comparison, result).ceilings.l2_gb_per_s
    ax.axhline(l2, **CEILING_LINE)
    left = ax.get_yaxis_transform()
    note(ax, "L2 ceiling, reading", (0.01, l2), (0, 4), left, bbox=WHITE_BOX)
    ax.set_ylim(0, max(1.09 * l2, ax.get_ylim()[1]))
    full = result.card.l2_bytes / 6
    ax.axvline(full, color=GREY, linewidth=1)
    top = ax.get_xaxis_transform()
    note(ax, "the arrays no longer\nfit in the L2", (full, 0.87), (5, 0), top, va="top")
    ax.legend(loc=(0.01, 0.66), fontsize=9)

"""A decoder's step: its launches, the gaps between them, and its rate of tokens."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from vecadd.display import Row
from vecadd.plots.picture import Picture
from vecadd.plots.sketch import arrow, box, done, say, sheet
from vecadd.plots.style import (
    BLUE,
    CEILING_LINE,
    GREEN,
    INK,
    ORANGE,
    Measured,
    canvas,
    colour,
    column,
    conditions,
    footnote,
    grouped,
    label_rows,
    note,
    provenance,
    subtitle,
)

_SKETCH = "A sketch, not a measurement. Time runs from left to right."
_LAYER = "project_qkv", "project_add (out)", "project_gate", "project_add (down)"
_WAYS = {
    "vecadd.Decoder": BLUE,
    "torch.compile": colour("torch.compile"),
    "transformers": INK,
}


def product_floors(floors: Mapping[int, Sequence[float]], about: str) -> Picture:
    """The floor in µs of each of a layer's four products, for two numbers of bits."""
    title = "Some products of a small model have only a microsecond of work"
    with canvas(title, 3.1) as figure:
        ax = figure.subplots()
        styles = (-0.2, BLUE), (0.2, ORANGE)
        for (bits, times), (shift, ink) in zip(floors.items(), styles, strict=True):
            bars = ax.barh(np.arange(len(times)) + shift, times, 0.38, color=ink)
            labels = [f"{us:.1f}" for us in times]
            labels[0] += f" at {bits} bits"
            ax.bar_label(bars, labels, padding=3, size=9)
        label_rows(ax, _LAYER)
        ax.invert_yaxis()
        ax.margins(x=0.1)
        ax.set_xlabel("floor (µs): the matrix's bytes over the peak bandwidth")
        subtitle(ax, f"{about}; calculated, not measured")
    alt = (
        "Pairs of bars for the four products of a layer. The two products of attention "
        "are much the shortest, and each 4-bit bar is a quarter of its 16-bit bar."
    )
    return Picture(figure, title, alt)


def early_loads() -> Picture:
    """A sketch of what the DRAM does while one kernel hands over to the next."""
    title = "Early loads give the DRAM work to do between two kernels"
    ways = {"ordinary\nlaunch": 11.5, "PDL": 10, "PDL and\nearly loads": 10}
    with sheet(title, 4.3, 22, 12.6) as ax:
        for k, (way, released) in enumerate(ways.items()):
            y, is_early = 4.3 * k, k == 2
            end = released + (7.5 if is_early else 10)
            say(ax, 0, y + 1.6, way)
            box(ax, 4, y, 5, "first kernel", BLUE)
            box(ax, released, y + 1.1, end - released, "second kernel", ORANGE)
            if k:
                box(ax, 6, y + 1.1, 4, "loads, waits" if is_early else "waits")
            box(ax, 4, y + 2.2, 3.5, "DRAM busy", BLUE)
            if is_early:
                box(ax, 7.5, y + 2.2, 2.5, "weights", ORANGE)
            else:
                say(ax, (8 + released) / 2, y + 2.7, "idle", "center")
            start = released + 0.5
            box(ax, start, y + 2.2, end - 1.5 - start, "DRAM busy", ORANGE)
        footnote(ax.figure, _SKETCH)  # type: ignore[arg-type]
        return done(
            ax,
            "Three timelines of two kernels, with the DRAM's work below each. PDL "
            "shortens the DRAM's idle time, and early loads fill most of what is left, "
            "so the second kernel ends sooner each time.",
        )


def samples(draws: Mapping[float, Sequence[int]], logits: Sequence[float]) -> Picture:
    """How often each token was drawn at each temperature, beside its probability."""
    title = "The largest noisy logit is a sample from the softmax"
    with canvas(title, 3.2) as figure:
        panels = figure.subplots(1, len(draws), sharey=True, squeeze=False)[0]
        for ax, (temperature, tokens) in zip(panels, draws.items(), strict=True):
            weights = np.exp((np.array(logits) - max(logits)) / temperature)
            exact, places = weights / weights.sum(), range(len(logits))
            shares = np.bincount(tokens, minlength=len(logits)) / len(tokens)
            spread = 2 * np.sqrt(exact * (1 - exact) / len(tokens))
            ax.bar(places, shares, color="#9cc6e3", label="drawn by the kernels")
            ax.errorbar(places, exact, spread, fmt="o", color=INK, label="softmax")
            ax.set_xticks(places, [f"{logit:g}" for logit in logits])
            ax.set_xlabel("the token's logit")
            subtitle(ax, f"temperature {temperature:g}; {len(tokens)} simulated draws")
        panels[0].set_ylabel("share of the draws")
        panels[0].yaxis.set_major_formatter("{x:.0%}")
        panels[0].legend(reverse=True)
        footnote(figure, "Each line spans two standard errors on either side.")
    alt = (
        "Bars of how often each token was drawn end near dots that mark the softmax. "
        "At the lower temperature, the largest logit takes more of the draws."
    )
    return Picture(figure, title, alt)


def bursts() -> Picture:
    """A sketch of a host that waits for each token, and of one that keeps ahead."""
    title = "The GPU never waits for a host that keeps one burst ahead"
    with sheet(title, 3.5, 24, 10.2) as ax:
        for y, heading in (0, "Waiting for each token"), (5.4, "One burst ahead"):
            ax.text(0, y + 0.4, heading, size=9.5, weight="bold", va="center")
            say(ax, 0, y + 1.6, "host")
            say(ax, 0, y + 3.6, "GPU")
        for k in range(5):
            x = 2 + 4.2 * k
            box(ax, x, 1.1, 2.2, f"queue {k + 1}")
            box(ax, x + 2.2, 3.1, 2, f"step {k + 1}", BLUE)
            if k:
                say(ax, x + 1.1, 3.6, "idle", "center")
                arrow(ax, (x, 3.1), (x, 2.1))
        _keeping_ahead(ax, 6.5)
        footnote(ax.figure, _SKETCH)  # type: ignore[arg-type]
        return done(
            ax,
            "Above, the GPU is idle after every step, while the host reads a token and "
            "queues the next step. Below, the host reads four tokens while the next "
            "four steps run, and the GPU's steps are parted only by the copies.",
        )


def _keeping_ahead(ax: Axes, y: float) -> None:
    box(ax, 2, y, 3.2, "queue 1–4", BLUE)
    box(ax, 5.2, y, 3.2, "queue 5–8", ORANGE)
    for k in range(10):
        ink = (BLUE, ORANGE, GREEN)[k // 4]
        box(ax, 3.4 + 2 * k + 0.2 * (k // 4), y + 2, 2, f"step {k + 1}", ink)
    for x, text, ink in (11.6, "read 1–4", BLUE), (19.8, "read 5–8", ORANGE):
        ax.add_patch(Rectangle((x - 0.2, y + 2), 0.2, 1, color=INK, lw=0))
        arrow(ax, (x - 0.1, y + 2), (x - 0.1, y + 1))
        box(ax, x - 0.1, y, 2.8, text, ink)
    box(ax, 14.3, y, 3.5, "queue 9–12", GREEN)
    say(ax, 11.8, y + 1.5, "copy")


def layer_timeline(result: Measured, layer: int = 7) -> Picture:
    """Draw the five kernels of one layer, from a profile of each way to launch them."""
    title = "PDL shortens a layer a little, and early loads shorten it more"
    names = _LAYER[0], "attend", *_LAYER[1:]
    ways = grouped(result.rows, "way")
    with canvas(title, 5.0) as figure:
        panels = figure.subplots(len(ways), sharex=True)
        for ax, (way, rows) in zip(panels, ways.items(), strict=True):
            own = rows[5 * layer : 5 * layer + 6]  # and the kernel before them
            starts = np.array(column(own, "started_us"))
            ends = starts + column(own, "time_us")
            starts, ends = starts[1:] - ends[0], ends - ends[0]
            released = np.maximum(starts, ends[:-1])
            ax.barh(range(5), released - starts, 0.75, starts, color="#c9c9c9")
            ax.barh(range(5), ends[1:] - released, 0.75, released, color=BLUE)
            ax.axvline(0, **CEILING_LINE)
            note(
                ax, f"{ends[-1]:.1f} µs", (ends[-1], 4), (4, 0), va="center", color=INK
            )
            label_rows(ax, names)
            ax.tick_params(axis="y", labelsize=9)
            ax.invert_yaxis()
            subtitle(ax, way, pad=2)
        panels[-1].set_xlim(right=1.15 * panels[-1].get_xlim()[1])
        panels[-1].set_xlabel("time since the previous layer ended (µs)")
        key = "A bar is grey until the previous kernel has ended."
        footnote(figure, f"{key} {provenance(result)}")
    alt = (
        "Three staircases of five bars. With ordinary launches, each bar starts just "
        "after the one before it ends. With PDL, the bars start early and overlap, and "
        "the last ends a little sooner. With early loads, it ends much sooner."
    )
    return Picture(figure, title, alt)


def rates(results: Sequence[Measured]) -> Picture:
    """Draw tokens a second at each number of bits, with a panel for each model."""
    title = "Our decoder comes closer to the floor than the libraries do"
    with canvas(title, 4.4) as figure:
        panels = figure.subplots(1, len(results), squeeze=False, sharey=True)[0]
        for ax, result in zip(panels, results, strict=True):
            places, labels, y = [], [], 0.0
            for bits, rows in grouped(result.rows, "bits").items():
                for way, rate in _best_rates(rows).items():
                    bar = ax.barh(y, rate, 0.8, color=_WAYS.get(way, "#c9c9c9"))
                    ax.bar_label(bar, fmt="{:,.0f}", padding=3, size=9)
                    places.append(y)
                    labels.append(way if way in _WAYS else f"{bits} bits, {way}")
                    y += 1
                y += 0.7
            ax.set_yticks(places, labels)
            ax.tick_params(axis="y", length=0)
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.margins(x=0.2)
            ax.set_xlabel("tokens a second")
            subtitle(
                ax, f"the sizes of {result.rows[0]['model']}\n{conditions(result)}"
            )
        panels[0].invert_yaxis()
        footnote(figure, "Each panel has its own scale.")
    alt = (
        "Bars of tokens a second at 16, 8 and 4 bits, for two models, below a grey bar "
        "for the peak. Our decoder is always ahead of the libraries. At 16 bits it "
        "nearly reaches the floor. At 4 bits it falls further short, but is about "
        "twice as fast as torch.compile, or more."
    )
    return Picture(figure, title, alt)


def _best_rates(rows: Sequence[Row]) -> dict[str, float]:
    """Return the floor's rate, and that of each way with its best options."""
    best = {"at peak bandwidth": rows[0]["tokens_per_s"] / rows[0]["of_pin"]}
    for way in _WAYS:
        if own := [row["tokens_per_s"] for row in rows if row["way"].startswith(way)]:
            best[way] = max(own)
    return best

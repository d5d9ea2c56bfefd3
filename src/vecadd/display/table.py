"""Rows of plain values, shown as aligned text or as HTML."""

import html
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from vecadd.display.code import FOLDED
from vecadd.display.prose import prose_html

Row = dict[str, Any]


def describe(sizes: dict[str, int]) -> str:
    """Formats sizes as in "rows = 3, cols = 1,025"."""
    return ", ".join(f"{name} = {size:,}" for name, size in sizes.items())


def size_label(n: int) -> str:
    """Formats a large square number as in "16384²", and any other in plain digits."""
    side = math.isqrt(n)
    return f"{side}²" if side * side == n and side > 100 else f"{n:,}"


def elements_label(n: int) -> str:
    """Formats a count of elements as in "16384² elements"."""
    return "1 element" if n == 1 else f"{size_label(n)} elements"


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.{0 if value >= 1000 else 1 if value >= 10 else 2}f}"
    return f"{value:,}" if type(value) is int else str(value)


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f}"


# Any other key is its own heading, with spaces for underscores, and a percentage if it
# starts with stall_ or share_.
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "n": ("elements", size_label),
    "time_us": ("time (µs)", _number),
    "events_us": ("between events (µs)", _number),
    "stopwatch_us": ("on the CPU's clock (µs)", _number),
    "host_us": ("host time (µs)", _number),
    "time_ms": ("time (ms)", _number),
    "spread": ("spread", "{:.1%}".format),
    "gb_per_s": ("GB/s", "{:,.0f}".format),
    "tflop_per_s": ("TFLOP/s", _number),
    "of_ceiling": ("of ceiling", "{:.1%}".format),
    "of_pin": ("of peak", "{:.1%}".format),
    "vs_torch": ("vs torch.add", "{:.3f}×".format),
    "vs_reference": ("vs reference", "{:.3f}×".format),
    "of_peak": ("of peak", "{:.1%}".format),
    "over_torch": ("vs eager or compile", "{:.3f}×".format),
    "over_fastest": ("vs fastest peer", "{:.3f}×".format),
    "eager_us": ("eager PyTorch (µs)", _number),
    "predicted_us": ("predicted (µs)", _number),
    "dram_read_bytes": ("DRAM read (MB)", _megabytes),
    "dram_written_bytes": ("DRAM written (MB)", _megabytes),
    "l2_read_sectors": ("L2 sectors read", _number),
    "latency_ns": ("latency (ns)", "{:,.0f}".format),
    "dispatch_ns": ("dispatch (ns a block)", _number),
    "lifetime_ns": ("lifetime (ns)", "{:,.0f}".format),
    "per_ns": ("per nanosecond", _number),
    "tokens_per_s": ("tokens a second", "{:,.0f}".format),
    "build_s": ("build (s)", _number),
    "worst_error": ("worst error", "{:.4f}".format),
    "cold": ("L2", lambda cold: "cold" if cold else "warm"),
    "blocks_per_sm": ("blocks per SM", _number),
    "kib_in_flight": ("KiB in flight per SM", "{:g}".format),
    "occupancy": ("occupancy", "{:.0%}".format),
    "line": ("source line", str),
    "used": ("used", "{:.0%}".format),
    "coalesced": ("coalesced", "{:.0%}".format),
    "bank_conflicts": ("bank conflicts", lambda x: f"{x:.3g}-way" if x > 1 else "none"),
}


@dataclass(frozen=True, repr=False)
class Table:
    """A table that shows the given `columns` of `rows`, with `notes` below it."""

    rows: Sequence[Row]
    columns: Sequence[str]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        grid, numeric = self._cells()
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(cells, widths, numeric, strict=True)
            ).rstrip()
            for cells in grid
        ]
        return "\n".join(lines + [textwrap.fill(note, 78) for note in self.notes])

    def _repr_html_(self) -> str:
        (heading, *body), numeric = self._cells()

        def line(tag: str, cells: list[str]) -> str:
            return "<tr>{}</tr>\n".format(
                "".join(
                    f'<{tag} style="text-align:{"right" if right else "left"}">'
                    f"{html.escape(cell)}</{tag}>"
                    for cell, right in zip(cells, numeric, strict=True)
                )
            )

        notes = "<br>".join(map(prose_html, self.notes))
        return (
            f'{FOLDED}<div class="vecadd-table"><table>\n'
            f"<thead>{line('th', heading)}</thead>"
            f"<tbody>\n{''.join(line('td', cells) for cells in body)}</tbody></table>"
            f"<p><small>{notes}</small></p></div>"
        )

    def _cells(self) -> tuple[list[list[str]], list[bool]]:
        """The heading and rows as text, and which columns hold numbers."""
        columns = []
        for key in self.columns:
            heading, show = _COLUMNS.get(key, (key.replace("_", " "), _number))
            if key.startswith(("stall_", "share_")):
                heading, show = key[6:].replace("_", " "), "{:.1%}".format
            values = [row.get(key) for row in self.rows]
            columns.append([heading, *("" if v is None else show(v) for v in values)])
        numeric = [
            any(isinstance(row.get(key), int | float) for row in self.rows)
            for key in self.columns
        ]
        return [list(cells) for cells in zip(*columns, strict=True)], numeric

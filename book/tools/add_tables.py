"""The figures of `vecadd.add`, for its results page."""

from markdown_tables import settings_table, speed_up, table, us_of
from vecadd import experiments
from vecadd.display import Row
from vecadd.records.record import Record
from vecadd.timing.layouts import HEADLINE, LAYOUTS
from vecadd.timing.result import Result


def section(record: Record) -> str:
    parts = [f"## {record.card.short_name}\n"]
    peers = ["torch.add", "torch.compile", "Triton", "CUB"]
    timed = experiments.against_peers.read(record)
    for method, title in (("graph", "Graphs"), ("single", "Single calls")):
        result = experiments.at_their_best(timed.where(method=method))
        rows = []
        for layout in LAYOUTS:
            ours, *ratios = _speed_ups(result, layout)
            times = {r["kernel"]: us_of(r) for r in result.where(layout=layout).rows}
            rows.append(
                [layout, us_of(ours), *(times.get(p, "") for p in peers), *ratios]
            )
        heading = ["operands", "ours", "torch", "compile", *peers[2:]]
        parts += [
            f"**{title}, float16, in µs.**\n",
            table([*heading, "vs torch", "vs fastest"], rows),
        ]
    parts += [settings_table(timed.where(method="graph").rows, "layout")]

    others = experiments.other_dtypes.read(record)
    rows = [[layout] for layout in HEADLINE]
    for dtype in ("bfloat16", "float32"):
        for cells in rows:
            ours, ratio, _ = _speed_ups(others.where(dtype=dtype), cells[0])
            cells += [us_of(ours), f"{ours['of_pin']:.0%}", ratio]
    heading = ["operands"]
    for dtype in ("bfloat16", "float32"):
        heading += [f"{dtype}, µs", "of peak", "vs torch"]
    parts += ["**Other dtypes, in graphs.**\n", table(heading, rows)]

    rows = [
        [row["call"], f"{row['host_us']:.1f}", f"{row['spread']:.0%}"]
        for row in experiments.host_time.read(record).rows
    ]
    parts += ["**Host time.**\n", table(["call", "µs", "spread"], rows)]
    return "\n".join(parts)


def _speed_ups(result: Result, layout: str) -> tuple[Row, str, str]:
    """Our row, then our speed-up over torch.add, and over the fastest peer."""
    ours = result.row(layout=layout, kernel="vecadd.add")
    rows = result.where(layout=layout).rows
    peers = [row for row in rows if row is not ours and "time_us" in row]
    torch_add = result.row(layout=layout, kernel="torch.add")
    return ours, speed_up(ours, [torch_add]), speed_up(ours, peers)

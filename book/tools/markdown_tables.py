"""What the generated tables have in common."""

from vecadd.display import Row
from vecadd.plots.style import grouped
from vecadd.timing.compiler_peers import STOCK
from vecadd.timing.timers import verdict

MARKS = {"tie": " =", "faster": " ↑", "slower": " ↓", None: ""}
_SETTINGS = {
    STOCK: "compile, stock timer",
    "torch.compile": "compile, our timer",
    "torch.compile, PDL": "compile, our timer and PDL",
    "Triton": "Triton",
    "Triton, PDL": "Triton, PDL",
}


def table(heading: list[str], rows: list[list[str]], align: str = "--:") -> str:
    rule = [":--"] + [align] * (len(heading) - 1)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows])


def us_of(row: Row) -> str:
    us = row.get("time_us")
    return "" if us is None else f"{us:.{2 if us < 100 else 1}f}"


def speed_up(ours: Row, peers: list[Row]) -> str:
    """Over the fastest of the peers, with the mark of the verdict."""
    peer = min(peers, key=lambda row: row["time_us"])
    said = verdict(ours["time_us"], ours["spread"], peer["time_us"], peer["spread"])
    ratio = peer["time_us"] / ours["time_us"]
    return f"{ratio:.{3 if ratio < 1.1 else 2}f}×{MARKS[said]}".replace(" ", "&nbsp;")


def settings_table(rows: list[Row], key: str) -> str:
    """Give the time of each setting of torch.compile and Triton, for each `key`."""
    lines = []
    for case, own in grouped(rows, key).items():
        us = {row["kernel"]: us_of(row) for row in own}
        lines.append([case, *(us.get(name, "") for name in _SETTINGS)])
    title = "**Each setting of `torch.compile` and Triton, in graphs, in µs.**\n\n"
    return title + table([key, *_SETTINGS.values()], lines)

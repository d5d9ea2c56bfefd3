"""The figures of the three reductions, for their results page."""

from markdown_tables import settings_table, speed_up, table, us_of
from vecadd import experiments
from vecadd.display import Row
from vecadd.experiments.reductions import AGAINST_PEERS
from vecadd.records.record import Record

_LIBRARIES = "CUB", "Liger"


def section(record: Record) -> str:
    parts = [f"## {record.card.short_name}\n"]
    peers = "eager", "torch.compile", "Triton"
    heading = ["case", "ours", "of peak", "eager", "compile", "Triton", "CUB or Liger"]
    for method, title in (("graph", "Graphs"), ("single", "Single calls")):
        rows = []
        for case, timed in _cases(record, method).items():
            ours = timed["vecadd"]
            library = next((timed[name] for name in _LIBRARIES if name in timed), {})
            times = [us_of(row) for row in (*(timed[p] for p in peers), library)]
            peak = f"{ours['of_pin']:.1%}"
            rows.append([case, us_of(ours), peak, *times, *_leads(timed)])
        parts += [
            f"**{title}, in µs.**\n",
            table([*heading, "vs torch", "vs fastest"], rows),
        ]
    graphs = (each.read(record).where(method="graph") for each in AGAINST_PEERS)
    parts += [settings_table([row for each in graphs for row in each.rows], "case")]
    host: dict[str, dict[str, str]] = {}
    for row in experiments.reductions_host_time.read(record).rows:
        host.setdefault(row["case"], {})[row["kernel"]] = f"{row['host_us']:.1f}"
    names = "vecadd", "eager", "Triton"
    rows = [[case, *(us.get(name, "") for name in names)] for case, us in host.items()]
    parts += ["**Host time, in µs.**\n", table(["case", "ours", *names[1:]], rows)]
    return "\n".join(parts)


def _cases(record: Record, method: str) -> dict[str, dict[str, Row]]:
    """The row of each library at its best, by case and then by library."""
    cases: dict[str, dict[str, Row]] = {}
    for experiment in AGAINST_PEERS:
        timed = experiment.read(record).where(method=method)
        for row in experiments.at_their_best(timed).rows:
            cases.setdefault(row["case"], {})[row["kernel"]] = row
    return cases


def _leads(timed: dict[str, Row]) -> list[str]:
    """Ours over the better of eager and torch.compile, and over the fastest peer."""
    peers = [row for name, row in timed.items() if name != "vecadd"]
    torchs = [timed["eager"], timed["torch.compile"]]
    return [speed_up(timed["vecadd"], rows) for rows in (torchs, peers)]

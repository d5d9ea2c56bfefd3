"""Summarises a comparison with other libraries, each timed with several settings."""

from dataclasses import replace

from vecadd.display import Row
from vecadd.timing.compiler_peers import STOCK
from vecadd.timing.result import Result
from vecadd.timing.timers import verdict

_TORCH = "eager", "torch.compile"
_COLUMNS = "case", "time_us", "of_peak", "over_torch", "fastest_peer", "over_fastest"


def at_their_best(result: Result) -> Result:
    """Keep each library's fastest setting in each case, under the library's own name.

    The row of torch.compile with its stock timer is kept too, as it is.
    """
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in (row for row in result.rows if "time_us" in row):
        case = row.get("case"), row.get("layout"), row["dtype"], row["method"]
        names = [STOCK, _library(row)] if row["kernel"] == STOCK else [_library(row)]
        for name in names:
            groups.setdefault((*case, name), []).append(row | {"kernel": name})
    rows = [min(group, key=lambda row: row["time_us"]) for group in groups.values()]
    beside = result.beside and at_their_best(result.beside)
    return replace(result, rows=rows, beside=beside)


def _library(row: Row) -> str:
    """Return the name of a row without its setting, which follows a comma."""
    return str(row["kernel"]).partition(",")[0]


def leads(result: Result, method: str = "graph") -> Result:
    """For each case, give vecadd's time and its speed-up over the other libraries.

    One speed-up is over the faster of eager PyTorch and torch.compile, and the other is
    over the fastest library of all.
    """
    timed = [row for row in result.where(method=method).rows if "time_us" in row]
    rows = []
    for ours in (row for row in timed if row["kernel"] == "vecadd"):
        peers = [r for r in timed if r["case"] == ours["case"] and r is not ours]
        peers.sort(key=lambda row: row["time_us"])
        best, best_torch = peers[0], next(r for r in peers if _library(r) in _TORCH)
        figures = ours["time_us"], ours["spread"], best["time_us"], best["spread"]
        rows.append(
            {key: ours[key] for key in ("case", "method", "time_us")}
            | {"of_peak": ours["of_pin"], "fastest_peer": best["kernel"]}
            | {"over_torch": best_torch["time_us"] / ours["time_us"]}
            | {"over_fastest": best["time_us"] / ours["time_us"]}
            | {"verdict": verdict(*figures)}
        )
    beside = result.beside and leads(result.beside, method)
    return replace(result, rows=rows, beside=beside, columns=(*_COLUMNS, "verdict"))

"""The record: one card's measurements, as a JSON file with a format version."""

import dataclasses
import json
import math
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vecadd.display import Row
from vecadd.records.card import Card, Ceilings

# A change to what a stored key means needs a new number and a migration in `load`.
FORMAT = 1

# What `compare` and its pictures read from any timing that they find in a record.
_FIGURES = "n", "time_us", "gb_per_s", "of_ceiling", "of_pin"
_COSTS = "block", "dispatch_ns", "lifetime_ns", "shared_bytes_per_sm"  # and `predict`


class RecordError(RuntimeError):
    """A record is missing, damaged, or lacks what was asked of it."""


@dataclass(frozen=True)
class Entry:
    """One run of one experiment. `software` has the driver and libraries."""

    fingerprint: str
    date: str
    method: str
    software: dict[str, str]
    rows: list[Row]


@dataclass(frozen=True)
class Record:
    """The experiments that have been run on `card`, by name."""

    card: Card
    experiments: dict[str, Entry]

    def entry(self, name: str) -> Entry:
        """That experiment's, or an error that says how to record it."""
        if name not in self.experiments:
            raise RecordError(
                f"the record of {self.card.name}, {file_name(self.card)}, has no "
                f"{name}. On that card, run `vecadd record --only {name}`."
            )
        return self.experiments[name]

    @property
    def ceilings(self) -> Ceilings:
        """The card's, as they were recorded."""
        return Ceilings(**self.entry("ceilings").rows[0])


def file_name(card: Card) -> str:
    """The name of that card's record."""
    return re.sub(r"[^a-z0-9]+", "-", card.name.lower()).strip("-") + ".json"


def load(path: Path) -> Record:
    """Read a record, or say what is wrong with the file."""
    try:
        stored = json.loads(path.read_bytes())
        if type(stored["format"]) is not int or stored["format"] < 1:
            raise ValueError(f"its format is {stored['format']!r}")
        if stored["format"] > FORMAT:
            raise RecordError(
                f"{path} has format {stored['format']!r}, and this vecadd reads "
                f"format {FORMAT}. Upgrade vecadd to read it."
            )
        entries = {name: _build(Entry, e) for name, e in stored["experiments"].items()}
        for name, entry in entries.items():
            _validate_rows(name, entry.rows)
        record = Record(_build(Card, stored["card"]), entries)
        facts = dataclasses.asdict(record.card)
        _require_positive("the card", facts, [key for key in facts if key != "name"])
        if "ceilings" in entries:
            figures = dataclasses.asdict(record.ceilings)
            _require_positive("ceilings", figures, figures)
        return record
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise RecordError(
            f"{path} cannot be read as a record: {cause}. Restore it, or move it "
            "away and run `vecadd record` again."
        ) from None


def save(record: Record, path: Path) -> None:
    """Replace the file in one step, so that an interruption leaves the old one."""
    text = _dump({"format": FORMAT, **dataclasses.asdict(record)}) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / "draft"
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _validate_rows(name: str, rows: list[Row]) -> None:
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise TypeError(f"the rows of {name} are not a list of objects")
    for number, row in enumerate(rows, 1):
        where = f"row {number} of {name}"
        if any(isinstance(value, list | dict) for value in row.values()):
            raise TypeError(f"{where} is not flat")
        if "fingerprint" in row and "verdict" in row:
            _require_positive(where, row, _FIGURES)
        if name == "block_costs":
            _require_positive(where, row, _COSTS)
        for key, value in row.items():
            if key.endswith(("_us", "_ns", "_per_s")) and isinstance(value, str):
                raise TypeError(f"in {where}, {key} is {value!r}")


def _require_positive(where: str, values: Row, keys: Iterable[str]) -> None:
    for key in keys:
        value = values.get(key)
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise ValueError(f"in {where}, {key} is {value!r}")


def _build(kind: Any, stored: dict[str, Any]) -> Any:
    values = {field.name: stored[field.name] for field in dataclasses.fields(kind)}
    for field in dataclasses.fields(kind):
        expected: Any = getattr(field.type, "__origin__", field.type)
        if not isinstance(values[field.name], expected):
            raise TypeError(f"{field.name} is not of type {expected.__name__}")
    return kind(**values)


def _dump(value: object, indent: str = "") -> str:
    """JSON with one row a line, so that two records can be read as a diff."""
    inner = indent + " "
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_dump(v, inner)}" for key, v in value.items()]
        brackets = "{}"
    elif isinstance(value, list):
        items = [json.dumps(_rounded(row), allow_nan=False) for row in value]
        brackets = "[]"
    else:
        return json.dumps(value)
    body = ",\n".join(inner + item for item in items)
    return f"{brackets[0]}\n{body}\n{indent}{brackets[1]}"


def _rounded(row: Row) -> Row:
    return {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in row.items()}

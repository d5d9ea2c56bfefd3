"""Runs experiments into a record, and finds stale entries."""

import datetime
import platform
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import torch

from vecadd.compiling import nvrtc
from vecadd.experiments.experiment import Experiment
from vecadd.experiments.roofline import ceilings
from vecadd.launching import driver
from vecadd.records import record as records
from vecadd.records.fingerprint import fingerprint
from vecadd.records.record import Entry, Record
from vecadd.timing.device import current_card
from vecadd.timing.errors import CannotMeasure


def run_into(
    folder: Path,
    experiments: Iterable[Experiment],
    report: Callable[[str], None],
) -> Path:
    """Merge a run into this card's record; return its path.

    Nothing is written until every experiment has ended, so an
    interrupted run leaves the record as it was.
    """
    if not driver.has_usable_gpu():
        raise CannotMeasure(
            "a record is made by measuring, and there is no GPU to "
            "use. `vecadd doctor` says why."
        )
    card = current_card()
    path = folder / records.file_name(card)
    # Find a damaged record or a bad folder before the long part.
    entries = records.load(path).experiments if path.exists() else {}
    folder.mkdir(parents=True, exist_ok=True)

    experiments = list(experiments)
    if "ceilings" not in entries and ceilings not in experiments:
        experiments.insert(0, ceilings)  # timings are read against it
    failed = []
    for experiment in experiments:
        report(f"measuring {experiment.name}")
        measured = fingerprint(experiment.measure)
        try:
            rows = experiment.run()
        except CannotMeasure as reason:
            report(f"skipped {experiment.name}: {reason}")
            continue
        except Exception as error:  # the rest are still of use
            report(f"failed {experiment.name}: {error}")
            failed.append(experiment.name)
            continue
        entries[experiment.name] = Entry(
            fingerprint=measured,
            date=datetime.date.today().isoformat(),
            method=experiment.method,
            software=_software(),
            rows=rows,
        )
    records.save(Record(card, entries), path)
    if failed:
        raise RuntimeError(
            f"{', '.join(failed)} failed. The rest is in {path}."
        )
    return path


def stale(
    record: Record, experiments: Iterable[Experiment]
) -> dict[str, str]:
    """The experiments that `record` lacks or has outdated."""
    found = {}
    for experiment in experiments:
        entry = record.experiments.get(experiment.name)
        if entry is None:
            found[experiment.name] = "not recorded"
        elif entry.fingerprint != fingerprint(experiment.measure):
            found[experiment.name] = f"changed since {entry.date}"
    return found


def _software() -> dict[str, str]:
    return {
        "driver": _driver_release(),
        "cuda": "{}.{}".format(*driver.version()),
        "nvrtc": "{}.{}".format(*nvrtc.version()),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "triton": version("triton"),
        "cuda-bindings": version("cuda-bindings"),
    }


def _driver_release() -> str:
    query = ["--query-gpu=driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.CalledProcessError, IndexError):
        said = subprocess.check_output(["nvidia-smi", *query])
        return said.decode().split()[0]
    return "unknown"

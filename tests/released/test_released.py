"""What readers wrote or stored with a release still works.

A folder here is named after a release, and is never edited. It has the code cells of
its chapters and the examples of its manual, and one record that it wrote.
"""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import vecadd
from vecadd import exercises, experiments
from vecadd.kernels import LADDER, float4

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/programs.json"))


def todays(name):
    path = Path(__file__).parents[2] / "chapters" / name
    cells = json.loads(path.read_bytes())["cells"] if path.exists() else []
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


# A chapter whose code is still today's has just been run by `make notebooks`.
PROGRAMS = [
    pytest.param(
        cells,
        id=f"{release.name}-{name}",
        marks=[pytest.mark.sweep] * (cells == todays(name)),
    )
    for release in RELEASES
    for name, cells in json.loads((release / "programs.json").read_bytes()).items()
]
AS_A_NOTEBOOK = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in json.load(sys.stdin):
    shell.run_cell(cell).raise_error()
"""


@pytest.mark.parametrize("cells", PROGRAMS)
def test_a_released_program_runs(cells, tmp_path, recorded):
    (tmp_path / "answer.cu").write_text(exercises.get("tail").starter)
    done = subprocess.run(
        [sys.executable, "-c", AS_A_NOTEBOOK],
        input=json.dumps(cells),
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def stored(request, own_folder, recorded, monkeypatch):
    """The release's record, under a name that no shipped one could fill in for."""
    data = gzip.decompress(next(request.param.glob("*.json.gz")).read_bytes())
    own_folder.mkdir()
    (own_folder / "mine.json").write_bytes(data)
    monkeypatch.setenv("VECADD_CARD", "mine")
    return json.loads(data)


def test_a_released_record_opens_whole(stored):
    for name, entry in stored["experiments"].items():
        result = getattr(experiments, name)()
        assert (result.rows, result.date) == (entry["rows"], entry["date"])
    assert {key: getattr(result.card, key) for key in stored["card"]} == stored["card"]


def test_its_timings_and_counters_are_still_found(stored):
    def times(experiment, n):
        rows = stored["experiments"][experiment]["rows"]
        return {row["kernel"]: row["time_us"] for row in rows if row["n"] == n}

    race = vecadd.compare([*LADDER, vecadd.add], sizes=[4096**2])
    assert {r["kernel"]: r["time_us"] for r in race.rows} == times("ladder", 4096**2)
    assert vecadd.compare([float4.replace(block=512)]).rows[0]["time_us"] > 0
    counted = stored["experiments"]["ladder_counters"]["rows"][: len(LADDER)]
    assert vecadd.profile(LADDER).rows == counted

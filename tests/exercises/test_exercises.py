"""Each starter fails for the reason intended, and each solution passes."""

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from subprocess import PIPE

import pytest
import torch
from helpers import edited_answer, why_not

from vecadd import check, exercises
from vecadd.cli import main
from vecadd.exercises.exercise import Exercise, file_of, load_answer

# Those in plain Python are quick, and these stand for the other kinds.
QUICK = "tail", "masks", "column_sums"
each = pytest.mark.parametrize(
    "exercise",
    [
        pytest.param(
            e,
            id=e.name,
            marks=[] if type(e) is Exercise or e.name in QUICK else [pytest.mark.sweep],
        )
        for e in exercises.ALL
    ],
)


@each
def test_the_starter_fails_for_its_reason(exercise):
    grade = exercise.grade(file_of(exercise, "starter"))
    assert not grade.passed and grade.of_ceiling is None
    marks = import_module(f"vecadd.exercises.files.{exercise.name}.marks")
    assert why_not(grade) == marks.STARTER_FAILS, grade


@each
def test_the_solution_passes(exercise):
    grade = exercise.grade(file_of(exercise, "solution"))
    assert grade.passed, grade
    assert grade.report is None or not grade.report.findings, grade.report
    timed = grade.report is not None and torch.cuda.is_available()
    assert ("On this GPU" in repr(grade)) == timed
    assert ("The model predicts" in repr(grade)) == (grade.report is not None)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("answers/*.py")), ids=lambda p: p.stem
)
def test_an_answer_unlike_the_solution_passes(path):
    grade = exercises.get(path.stem.rpartition("_")[0]).grade(path)
    assert grade.passed, grade


@pytest.mark.parametrize(
    ("narrow", "why"), [("int", None), ("short", "index-overflow")]
)
def test_a_size_is_searched_as_far_as_the_task_allows(narrow, why, tmp_path):
    """The task has up to 2²⁴ columns, which an int holds and a short does not."""
    edit = "row * cols + col)", f"row * cols + {narrow}(col))"
    answer = edited_answer(tmp_path, "column_sums", [edit])
    grade = exercises.get("column_sums").grade(answer)
    assert why_not(grade) == why, grade
    assert "the host code stops" not in repr(grade.report)


@pytest.mark.sweep
def test_a_limit_on_a_sum_lets_one_of_its_sizes_be_large(tmp_path):
    """The answer is wrong only with 4,097 to 8,191 keys, which the task allows."""
    edit = "else 8192", "else 4096 if keys < 8192 else 8192"
    answer = edited_answer(tmp_path, "causal_softmax", [edit])
    grade = exercises.get("causal_softmax").grade(answer)
    assert not grade.passed and grade.report.errors, grade


@pytest.mark.parametrize("exercise", exercises.ALL, ids=lambda e: e.name)
def test_hints_open_one_at_a_time_with_the_solution_last(exercise):
    assert len(exercise.hints) >= 2
    opened, closed = exercise.help.split("</details>", 1)
    assert opened.count("<details>") == len(exercise.hints) + 1
    assert opened.rstrip().endswith(exercise.solution) and "<details" not in closed


def test_the_command_line(capsys, tmp_path):
    def run(*words):
        return main(["exercise", *map(str, words)]), capsys.readouterr().out

    assert len(json.loads(run("--json")[1])) == len(exercises.ALL)
    assert run("tail", "--hint", 2)[1].strip() == exercises.get("tail").hints[1]
    (path := tmp_path / "my answer.cu").write_text(run("tail", "--starter")[1])
    status, out = run("tail", path, "--json")
    assert status == 1 and json.loads(out)["findings"][0]["kind"] == "unwritten"
    status, out = run("tail", exercises.get("tail")._path("solution"), "--json")
    assert status == 0 and json.loads(out)["passed"] is True
    for words in (["tale"], ["tail", "--hint", 9], ["little", path], ["tail", "no.cu"]):
        assert run(*words) == (2, "")


def test_progress_shows_what_has_passed(capsys):
    def passed():
        return [row["name"] for row in exercises.progress().rows if row["passed"]]

    floor = exercises.get("floor_us")
    floor.grade(file_of(floor, "starter"))
    assert passed() == []
    for part in ("solution", "starter"):  # a fresh copy of the chapter undoes nothing
        floor.grade(file_of(floor, part))
        assert passed() == ["floor_us"]
    assert main(["exercise"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert f"passed 1 of {len(exercises.ALL)}" in said and "next is residual" in said


def test_a_grade_needs_no_folder_to_write_in(own_folder):
    own_folder.write_text("a file in its place")
    floor = exercises.get("floor_us")
    assert floor.grade(file_of(floor, "solution")).passed
    assert "passed 0 of" in repr(exercises.progress())


def test_the_checker_keeps_to_the_sizes_that_a_task_allows():
    exercise = exercises.get("top_p")
    with pytest.raises(ValueError, match="does not allow these sizes"):
        exercise.inputs(2**18 + 1)
    solution = load_answer(exercise, file_of(exercise, "solution"))
    report = check(solution, inputs=exercise.inputs, reference=exercise.reference)
    assert report.passed, report


def test_a_closed_pipe_ends_the_command_quietly():
    command = [sys.executable, "-m", "vecadd", "exercise", "tail", "--solution"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141

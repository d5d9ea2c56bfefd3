"""`vecadd grade`."""

import argparse
import csv
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from threading import Event

from tqdm import tqdm

from vecadd import exercises
from vecadd.compiling.errors import require_linux
from vecadd.display import Row, Table
from vecadd.exercises.classroom.answers import (
    Student,
    find_answer,
    not_read,
    students_in,
)
from vecadd.exercises.classroom.marking import mark
from vecadd.exercises.exercise import Exercise, answer_name

_STATUSES = "passed", "failed", "missing", "error"


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.epilog = "Grading a Python answer runs its code. It is not a sandbox."
    option = parser.add_argument
    option("folder", type=Path, help="holds a folder, or a notebook, for each student")
    option(
        "--chapter",
        type=int,
        action="append",
        metavar="N",
        help="just this chapter's exercises; may be repeated",
    )
    option("--seconds", type=int, default=120, help="for each answer (default: 120)")
    option("--csv", action="store_true", help="print a row for each answer, as CSV")


def run(options: argparse.Namespace) -> int:
    """0 once all is graded, however the students did."""
    require_linux()
    chapters = {exercise.chapter for exercise in exercises.ALL}
    if unknown := set(options.chapter or ()) - chapters:
        raise ValueError(
            f"there is no chapter {min(unknown)}; there are 1 to {max(chapters)}"
        )
    if options.seconds < 1:
        raise ValueError(f"--seconds is {options.seconds}, but must be 1 or more")
    chosen = [e for e in exercises.ALL if e.chapter in (options.chapter or chapters)]
    students = students_in(options.folder, _warn)
    names = {answer_name(exercise) for exercise in exercises.ALL}
    for student in students:
        for path in not_read(student, names):
            _warn(path)
    pairs, stop = list(product(students, chosen)), Event()
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        marks = pool.map(
            lambda pair: _row(pair[0], pair[1], options.seconds, stop), pairs
        )
        rows = list(tqdm(marks, "grading", len(pairs), leave=False, disable=None))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    if options.csv:
        writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    else:
        _summarise(rows)
    return 0


def _warn(path: Path) -> None:
    why = (
        "it is neither a notebook, nor a student's file that is named after an exercise"
    )
    why = "unzip it first" if path.suffix.lower() == ".zip" else why
    print(f"vecadd grade: {path} is not read: {why}", file=sys.stderr)


def _row(student: Student, exercise: Exercise, seconds: int, stop: Event) -> Row:
    try:
        answer = find_answer(student, exercise)
    except ValueError as error:
        status, detail = "error", str(error)
    else:
        status, detail = "missing", ""
        if answer is not None:
            status, detail = mark(exercise, answer, seconds, stop)
            detail = detail and f"in {answer.where}: {detail}"
    return {
        **{"student": student.name, "chapter": exercise.chapter},
        **{"exercise": exercise.name, "status": status},
        "detail": " ".join(detail.split())[:400],
    }


def _summarise(rows: list[Row]) -> None:
    totals: dict[str, Row] = {}
    for row in rows:
        name = row["student"]
        totals.setdefault(name, {"student": name} | dict.fromkeys(_STATUSES, 0))
        totals[name][row["status"]] += 1
    print(Table(list(totals.values()), ("student", *_STATUSES)))
    for row in rows:
        if row["detail"]:
            print("\n{student}, {exercise}: {status}\n  {detail}".format(**row))

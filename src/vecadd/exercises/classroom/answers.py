"""Finds the students in a folder, and each one's answer to an exercise."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vecadd.compiling.errors import CompileError
from vecadd.compiling.source_file import read_source
from vecadd.exercises.classroom import notebooks
from vecadd.exercises.exercise import Exercise, answer_name


@dataclass(frozen=True)
class Student:
    """`files` are all that they handed in, each with the name that messages use."""

    name: str
    files: dict[Path, str]


@dataclass(frozen=True)
class Answer:
    """The `text` of a file, or of a `%%cuda` cell, which came from `where`."""

    where: str
    text: str


def students_in(folder: Path, skipped: Callable[[Path], None]) -> list[Student]:
    """Each has a folder, or a notebook, under their own name. The rest is `skipped`."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    found: dict[str, dict[Path, str]] = {}
    for path in filter(lambda p: _is_handed_in(p.name), sorted(folder.iterdir())):
        if path.is_dir():
            inside = {p.relative_to(path): p for p in sorted(path.rglob("*"))}
            found.setdefault(path.name, {}).update(
                (file, str(name))
                for name, file in inside.items()
                if file.is_file() and all(map(_is_handed_in, name.parts))
            )
        elif _is_notebook(path):
            found.setdefault(path.stem, {})[path] = path.name
        else:
            skipped(path)
    if not found:
        raise ValueError(
            f"{folder} must hold a folder, or a notebook, for each student, and has "
            "neither"
        )
    return [Student(name, files) for name, files in found.items()]


def find_answer(student: Student, exercise: Exercise) -> Answer | None:
    """Their one answer; the starter only if they have no other.

    It is a ValueError if they have two, or if theirs may be in a damaged file.
    """
    is_cuda = answer_name(exercise).endswith(".cu")
    attempts: dict[str, Answer] = {}
    untouched = damaged = None
    for path, where in student.files.items():
        try:
            if _is_notebook(path):
                found = notebooks.definitions(path, exercise.name, is_cuda)
            elif path.name.lower() == answer_name(exercise):
                found = [(text := str(read_source(path)), text)]
            else:
                continue
        except (OSError, ValueError, LookupError, TypeError, CompileError):
            damaged = where
            continue
        changed = [x for x in found if x[0].split() != exercise.starter.split()]
        for code, text in changed[-1:]:
            attempts.setdefault(" ".join(code.split()), Answer(where, text))
        untouched = untouched or (Answer(where, found[0][1]) if found else None)
    if len(attempts) > 1:
        names = " and ".join(answer.where for answer in attempts.values())
        raise ValueError(f"{names} hold different answers")
    if damaged and not attempts:
        raise ValueError(f"{damaged} cannot be read")
    return next(iter(attempts.values()), untouched)


def not_read(student: Student, names: set[str]) -> list[Path]:
    """Their files that are neither notebooks nor named as one of the `names`."""
    return [
        path
        for path in student.files
        if not _is_notebook(path) and path.name.lower() not in names
    ]


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def _is_handed_in(name: str) -> bool:
    """Editors and archivers leave files of their own."""
    return not name.startswith((".", "__"))

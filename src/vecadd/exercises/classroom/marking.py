"""Marks one file in a process of its own, which it may hang or crash."""

import json
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import astuple, dataclass
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path, PurePath
from threading import Event, RLock
from typing import cast

from tqdm import tqdm

from vecadd import exercises
from vecadd.exercises.classroom.answer_files import grade_file
from vecadd.exercises.classroom.verdicts import Verdict

_MOST_RESTARTS = 5
_SECONDS_TO_START = 600


@dataclass(frozen=True)
class HandIn:
    """The file `name`, which may answer the `wanted` exercises.

    It is run in a folder with copies of `files`. A notebook is its `cells`.
    """

    name: PurePath
    wanted: tuple[str, ...]
    files: tuple[tuple[PurePath, Path], ...]
    cells: tuple[str, ...] | None = None


class _Stuck(Exception):
    def __init__(self, step: str, why: str) -> None:
        self.step, self.why = step, why


def start_server() -> None:
    """It does the slow imports once, and each child is a fork of it."""
    replay = __name__.replace("marking", "replay")
    forkserver.set_forkserver_preload(
        [__name__, replay, "vecadd.magic", "torch._dynamo"]
    )
    resource_tracker.ensure_running()
    # Ctrl-C goes to the whole process group, and is for us alone to answer.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def mark(given: HandIn, seconds: int, stop: Event) -> dict[str, Verdict]:
    """A step that crashes or takes over `seconds` is left out of another run."""
    left_out: dict[str, str] = {}
    why = "grading was interrupted"
    while len(left_out) <= _MOST_RESTARTS and not stop.is_set():
        try:
            return _run_apart(given, left_out, seconds, stop)
        except _Stuck as stuck:
            # What follows a grade in its cell cannot be left out by itself.
            step = stuck.step.split(", after ")[0]
            why = f"{step or 'as it starts'}: {stuck.why}"
            if step in left_out or not step:
                break
            left_out[step] = stuck.why
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
            break
    return dict.fromkeys(given.wanted, Verdict("error", why))


def _run_apart(
    given: HandIn, left_out: dict[str, str], seconds: int, stop: Event
) -> dict[str, Verdict]:
    context = multiprocessing.get_context("forkserver")
    reader, writer = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, reader:
        job = given, left_out, Path(folder), seconds, writer
        child = context.Process(target=_work, args=job)
        with writer:
            child.start()
        step, deadline = "", time.monotonic() + _SECONDS_TO_START
        try:
            while True:
                while not reader.poll(0.2):
                    if stop.is_set() or time.monotonic() > deadline:
                        raise _Stuck(step, f"it is still running after {seconds} s")
                said = json.loads(reader.recv_bytes())
                if isinstance(said, dict):
                    return {name: Verdict(*fields) for name, fields in said.items()}
                step, deadline = said, time.monotonic() + seconds
                if stop.is_set():
                    raise _Stuck(step, "grading was interrupted")
        except EOFError:
            raise _Stuck(step, "it ends the process") from None
        finally:
            with suppress(ProcessLookupError):  # with anything that it started
                os.killpg(cast(int, child.pid), signal.SIGKILL)
            child.kill()
            child.join()


def _work(
    given: HandIn,
    left_out: dict[str, str],
    folder: Path,
    seconds: int,
    writer: Connection,
) -> None:
    os.setsid()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    tqdm.set_lock(RLock())  # its own is a semaphore, which a killed process leaks
    path = _move_in(given, folder)
    begun: set[str] = set()

    def begin(step: str) -> str | None:
        if step not in begun:  # or an endless loop of grades would never run out
            begun.add(step)
            signal.alarm(seconds + 5)  # in case no one is left to stop it
            writer.send_bytes(json.dumps(step).encode())
        return left_out.get(step)

    if given.cells is None:
        [name] = given.wanted
        found = {name: grade_file(exercises.get(name), path, begin)}
    else:
        from vecadd.exercises.classroom.replay import Replay

        found = Replay(given.cells, list(given.wanted), begin).verdicts()
    writer.send_bytes(json.dumps({k: astuple(v) for k, v in found.items()}).encode())


def _move_in(given: HandIn, folder: Path) -> Path:
    """Where the file is now. It writes beside a copy, not the student's own."""
    # With no GPU and only the book's record, a grade is the same on every machine.
    os.environ.update(CUDA_VISIBLE_DEVICES="", VECADD_CARD="", VECADD_RECORDED="1")
    os.environ.update(VECADD_RECORDS=str(folder), IPYTHONDIR=str(folder))
    os.environ.update(MPLBACKEND="Agg", PIP_NO_INDEX="1", PIP_DRY_RUN="1")
    home = folder / "work"
    for name, original in given.files:
        with suppress(OSError):  # whatever needs it will say so
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, home / name)
    path = home / given.name
    path.parent.mkdir(parents=True, exist_ok=True)
    os.chdir(path.parent)
    sys.path.append(str(path.parent))
    return path

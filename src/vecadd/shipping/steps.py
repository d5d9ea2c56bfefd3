"""Runs a leaderboard submission step by step, in a child process that may crash."""

import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from vecadd.compiling.source_file import read_source
from vecadd.launching.capture import captured
from vecadd.launching.fake_timers import FakeTimers
from vecadd.launching.routing import Route
from vecadd.shipping.boards import Board, board_of
from vecadd.shipping.harness import FailedTest, raise_pending_error
from vecadd.shipping.supplied import task, utils
from vecadd.simulator import BadAccess, LimitExceeded, UnsupportedInstruction


def main(path: str, where: str, *done: str) -> None:
    """Run the submission's remaining steps. `where` is "gpu" or "simulator"."""
    board = board_of(read_source(Path(path)))
    if where == "gpu":
        return _take_steps(path, board, done)
    os.environ.update(CUDA_VISIBLE_DEVICES="", TORCHDYNAMO_DISABLE="1")
    FakeTimers()
    with captured(Route()):
        _take_steps(path, board, (*done, *board.timings, "side-stream"))


def _take_steps(path: str, board: Board, done: tuple[str, ...]) -> None:
    """Run and report each step that is not in `done`. Exit with 1 after a GPU fault."""
    parent: Connection[Any, Any] = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # hide the pipe from the submission

    def attempt(step: str, action: Callable[[], Any]) -> bool:
        parent.send({"step": step})
        try:
            outcome = action() or {}
        except (Exception, SystemExit) as error:
            lines = str(error).strip().splitlines() or [""]
            said = next((line for line in lines if "error:" in line), lines[0])[:300]
            kind = "" if isinstance(error, FailedTest) else f"{type(error).__name__}: "
            outcome = {"problem": kind + said}
            if isinstance(error, BadAccess):
                outcome = {"problem": error.what, "fault": (error.kind, error.line)}
            elif isinstance(error, UnsupportedInstruction | LimitExceeded):
                outcome = {"problem": said, "unsupported": True}
        parent.send({"step": step, "outcome": outcome})
        return "problem" not in outcome

    sys.modules.update(task=task, utils=utils, reference=board.reference)
    torch.manual_seed(0)
    loaded: dict[str, Any] = {}
    if not attempt(
        "import",
        lambda: loaded.update(
            kernel=runpy.run_path(path, run_name="submission")["custom_kernel"]
        ),
    ):
        return
    kernel = loaded["kernel"]
    required: dict[str, Callable[[], Any]] = {
        **{k: partial(board.test, kernel, size) for k, size in board.tests.items()},
        "a second call": partial(board.second_call, kernel),
        **{k: partial(board.time, kernel, size) for k, size in board.timings.items()},
    }
    if not all(
        attempt(step, action) for step, action in required.items() if step not in done
    ):
        return
    for step, (_, extra) in board.extras.items():
        if step not in done and not attempt(step, partial(extra, kernel)):
            try:
                raise_pending_error()
            except RuntimeError:
                os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])

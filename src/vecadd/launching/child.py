"""Runs Python in a child process, with a time limit."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress


def run_python(
    arguments: list[str], seconds: float, under: Sequence[str] = ()
) -> tuple[int | None, str]:
    """Its exit status, which is None if it ran out of time, and all that it printed.

    `under` is the command line of a tool that is to start it.
    """
    # It finds the same packages as we do; -P keeps its own folder from hiding any.
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen(
        [*under, sys.executable, "-P", *arguments],
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as child:
        try:
            printed = child.communicate(timeout=seconds)[0]
            return child.returncode, printed
        except subprocess.TimeoutExpired:
            return None, ""
        finally:  # a compiler that it started goes with it
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

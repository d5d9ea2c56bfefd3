"""The one way in which a child process is started, spoken to, and stopped."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self


class Lost(Exception):
    """The child has died, or has not answered in time."""

    def __init__(self, timed_out: bool) -> None:
        self.timed_out = timed_out


class Child:
    """Python with `arguments`, perhaps `under` the command line of a tool.

    Its standard input is a socket that carries objects both ways, as `Connection(0)`.
    It is stopped, with all that it started, when the `with` block ends.
    """

    def __init__(self, arguments: Sequence[str], under: Sequence[str] = ()) -> None:
        # It finds the same packages as we do; -P keeps its own folder from hiding any.
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [*under, sys.executable, "-P", *arguments],
                env=env,
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def send(self, message: object) -> None:
        """If the child is gone, the next `receive` will say so."""
        with suppress(OSError):
            self._connection.send(message)

    def receive(self, seconds: float) -> Any:
        """Its next message."""
        try:
            if self._connection.poll(seconds):
                return self._connection.recv()
        except (EOFError, OSError):
            raise Lost(timed_out=False) from None
        raise Lost(timed_out=True)

    def finish(self, seconds: float) -> tuple[int | None, str]:
        """Hang up. Its exit status, or None if it goes on, and all that it printed."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._output.seek(0)
        return self._process.returncode, self._output.read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """At once, with all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._connection.close()
        self._output.close()


def run_python(arguments: Sequence[str], seconds: float) -> tuple[int | None, str]:
    """`Child.finish`, for a child that is told nothing."""
    with Child(arguments) as child:
        return child.finish(seconds)

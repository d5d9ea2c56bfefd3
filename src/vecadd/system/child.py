"""The one way in which a child process is started, spoken to, and stopped."""

import codecs
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

Echo = Callable[[str], object]
NO_SANDBOX = "This runs the file's code with your rights. It is not a sandbox."


class Lost(Exception):
    """The child has died, or has not answered in time."""

    def __init__(self, timed_out: bool) -> None:
        self.timed_out = timed_out


class Process:
    """`command`, with `env` added to ours. `options` are for `subprocess.Popen`.

    Its standard input is a socket that carries messages both ways, as `Connection(0)`.
    With `echo`, which is then given all that it prints, it keeps our own input, and
    the socket's number is in VECADD_SOCKET. It is stopped, with all that it started,
    when the `with` block ends.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        echo: Echo | None = None,
        **options: Any,
    ) -> None:
        ours, theirs = socket.socketpair()
        self._connection, number = Connection(ours.detach()), theirs.fileno()
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        if echo:
            options["pass_fds"] = (*options.get("pass_fds", ()), number)
            env = {**env, "VECADD_SOCKET": str(number)}
        with theirs:
            self._process = subprocess.Popen(
                command,
                env={**os.environ, **env},
                stdin=None if echo else number,
                stdout=subprocess.PIPE if echo else self._output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )
        self.pid = self._process.pid
        self._passing = threading.Lock()
        self._pump = threading.Thread(target=self._pass_on, args=(echo,), daemon=True)
        if echo:
            self._pump.start()

    def _pass_on(self, echo: Echo) -> None:
        assert self._process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with self._process.stdout as pipe:
            while select.select([pipe], [], []):
                with self._passing:
                    data = os.read(pipe.fileno(), 2**16)
                    echo(decoder.decode(data, final=not data))
                if not data:
                    return

    def drain(self) -> None:
        """Wait until `echo` has been given all that it has printed so far."""
        assert self._process.stdout
        while self._pump.is_alive():
            with self._passing, suppress(ValueError):  # the pipe may be closing
                if not select.select([self._process.stdout], [], [], 0)[0]:
                    return
            self._pump.join(0.001)

    def send(self, message: object) -> None:
        """Bytes go as they are. If the child is gone, the next `receive` says so."""
        with suppress(OSError):
            if isinstance(message, bytes):
                self._connection.send_bytes(message)
            else:
                self._connection.send(message)

    def receive(self, seconds: float, raw: bool = False) -> Any:
        """Its next message: an object, or if `raw`, bytes."""
        try:
            if self._connection.poll(seconds):
                return self._connection.recv_bytes() if raw else self._connection.recv()
        except (EOFError, OSError):
            raise Lost(timed_out=False) from None
        raise Lost(timed_out=True)

    def signal(self, number: int) -> None:
        """To it alone."""
        self._process.send_signal(number)

    def finish(self, seconds: float) -> tuple[int | None, str]:
        """Hang up. Its exit status, or None if it goes on, and all that it printed."""
        self._connection.close()
        status = self.wait(seconds)
        self._output.seek(0)
        return status, self._output.read()

    def wait(self, seconds: float) -> int | None:
        """Its exit status, or None if it goes on."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode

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
        if self._pump.is_alive():
            self._pump.join(5)


class Child(Process):
    """Python with `arguments`, perhaps `under` the command line of a tool."""

    def __init__(
        self,
        arguments: Sequence[str],
        under: Sequence[str] = (),
        echo: Echo | None = None,
        env: Mapping[str, str] = {},
    ) -> None:
        # It finds the same packages as we do; -P keeps its own folder from hiding any.
        env = {**env, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        super().__init__([*under, sys.executable, "-P", *arguments], env, echo)


def run_python(arguments: Sequence[str], seconds: float) -> tuple[int | None, str]:
    """`Child.finish`, for a child that is told nothing."""
    with Child(arguments) as child:
        return child.finish(seconds)

"""Keeps one child process for NVRTC, and limits each compilation's time and memory."""

import atexit
import os
import threading
from pathlib import Path

from vecadd.compiling.errors import CompileError, CompileLimit
from vecadd.system.child import Child, ChildLost
from vecadd.system.progress import ticking

MOST_SECONDS, MOST_BYTES = 30, 2**31
_CAUSES = "Look for a macro, a template or an unrolled loop that multiplies the code."


class _Worker:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.child: Child | None = None

    def stop(self) -> None:
        if self.child:
            self.child.stop()
        self.child = None


_workers: dict[int, _Worker] = {}  # by process id, since a fork needs its own child
atexit.register(lambda: _workers.pop(os.getpid(), _Worker()).stop())


def compile_in_child(
    names: list[bytes], texts: list[bytes], expression: bytes, options: list[bytes]
) -> tuple[str, str, bytes]:
    """Runs `nvrtc_child.compiled` in the child process, which is started if needed."""
    worker, name = _workers.setdefault(os.getpid(), _Worker()), names[0].decode()
    with worker.lock:
        try:
            if worker.child is None:
                script = Path(__file__).with_name("nvrtc_child.py")
                worker.child = Child([str(script), str(MOST_BYTES)])
            worker.child.send((names, texts, expression, options))
            answer = _wait_for_answer(worker.child, name)
        except BaseException:  # Ctrl-C too
            worker.stop()
            raise
    if isinstance(answer, str) and "catastrophic error: out of memory" in answer:
        raise CompileLimit(
            f"{name} takes the compiler more than {MOST_BYTES >> 30} GiB. {_CAUSES}"
        )
    if isinstance(answer, str):
        raise CompileError(answer)
    return answer


def _wait_for_answer(child: Child, name: str) -> tuple[str, str, bytes] | str:
    with ticking(f"compiling {name}", " s") as tick:
        for _ in range(MOST_SECONDS):
            try:
                answer: tuple[str, str, bytes] | str = child.receive(1)
                return answer
            except ChildLost as lost:
                if not lost.timed_out:
                    last = child.finish(1)[1].strip().rpartition("\n")[2]
                    raise CompileLimit(
                        f"the compiler died on {name}. It may take "
                        f"{MOST_BYTES >> 30} GiB of memory. {_CAUSES} {last}".strip()
                    ) from None
            tick(1)
    raise CompileLimit(
        f"{name} is still compiling at the limit of {MOST_SECONDS} s. {_CAUSES}"
    )

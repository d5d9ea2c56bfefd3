"""Hands launches to gpu_child.py, where a fault costs nothing."""

import pickle
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from vecadd.compiling.binary import Plan
from vecadd.launching import gpu_child
from vecadd.launching.child import run_python

Answer = list[bytes] | str  # the arenas after a launch, or the name of its fault


@dataclass(frozen=True)
class Launch:
    """A `plan` on arrays that begin at `starts` in their `arenas`.

    An arena is its bytes, or only their number. `last` is the argument that follows
    the pointers.
    """

    plan: Plan
    last: int | bytes
    arenas: Sequence[bytes | int]
    starts: Sequence[int]

    def plain(self) -> dict[str, object]:
        """For the child, which has none of our types."""
        plan, last = self.plan, self.last
        return {
            **{"cubin": plan.binary.cubin, "entry": plan.binary.entry},
            **{"grid": plan.grid, "block": plan.block},
            "shared_bytes": plan.shared_bytes,
            "last": last if isinstance(last, bytes) else last.to_bytes(8, "little"),
            **{"arenas": self.arenas, "starts": self.starts},
        }


@dataclass(frozen=True)
class Outcome:
    """The `answers` end at the first fault, and are None if the child was lost."""

    answers: list[Answer] | None
    timed_out: bool
    printed: str


def run_launches(
    launches: Sequence[Launch],
    seconds: float = 60,
    in_all: float = 300,
    under: Sequence[str] = (),
) -> Outcome:
    """Make them in order, each within `seconds`, perhaps `under` a tool's command."""
    torch.cuda.empty_cache()  # the child cannot use what torch is holding
    job = {"device": torch.cuda.current_device(), "seconds": seconds}
    with tempfile.TemporaryDirectory() as folder:
        given, answers = Path(folder, "job"), Path(folder, "answers")
        given.write_bytes(pickle.dumps((job, [each.plain() for each in launches])))
        arguments = [gpu_child.__file__, str(given), str(answers)]
        status, printed = run_python(arguments, in_all, under)
        said = pickle.loads(answers.read_bytes()) if answers.exists() else None
    return Outcome(said, status is None, printed)

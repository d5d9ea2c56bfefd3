"""Runs PTX on the CPU, in NumPy. It knows nothing of vector addition or torch."""

from vecadd.simulator.errors import (
    Aborted,
    BadAccess,
    LimitExceeded,
    SimulatorError,
    UnsupportedInstruction,
)
from vecadd.simulator.job import Job, Poison, Shape
from vecadd.simulator.journal import Journal
from vecadd.simulator.machine import run
from vecadd.simulator.memory import Access, Buffer, Memory
from vecadd.simulator.ptx import Program, parse

__all__ = [
    "Aborted",
    "Access",
    "BadAccess",
    "Buffer",
    "Job",
    "Journal",
    "LimitExceeded",
    "Memory",
    "Poison",
    "Program",
    "Shape",
    "SimulatorError",
    "UnsupportedInstruction",
    "parse",
    "run",
]

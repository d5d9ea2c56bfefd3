"""A launch as the simulator sees it: a program, two shapes, and numbers."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Program

Number = TypeVar("Number", int, Array)


class Shape(NamedTuple):
    """Of a grid or a block. Its members are numbered with x changing fastest."""

    x: int
    y: int = 1
    z: int = 1

    @property
    def size(self) -> int:
        """How many members it has."""
        return self.x * self.y * self.z

    def place(self, number: Number) -> tuple[Number, Number, Number]:
        """The x, y and z of the member with that number."""
        return number % self.x, number // self.x % self.y, number // (self.x * self.y)

    def name(self, number: int) -> str:
        """What a message calls that member: by the axes that the shape uses."""
        return self._spell(self.place(number))

    def __str__(self) -> str:
        return self._spell(self)

    def _spell(self, values: tuple[int, ...]) -> str:
        axes = 3 if self.z != 1 else 2 if self.y != 1 else 1
        return f"{values[0]:,}" if axes == 1 else str(tuple(values[:axes]))


@dataclass(frozen=True)
class Job:
    """`grid` blocks of `block` threads, each running `program` on `arguments`.

    If `approximate`, functions whose last bits only the hardware knows may be run.
    """

    program: Program
    grid: Shape
    block: Shape
    arguments: tuple[int, ...]
    shared_bytes: int = 0
    approximate: bool = False


def who(grid: Shape, block: Shape, thread: int) -> str:
    """What a message calls a thread, which is counted through the grid."""
    number, within = divmod(int(thread), block.size)
    own = str(within) if block.size == block.x else block.name(within)
    return f"thread {own} of block {grid.name(number)}"

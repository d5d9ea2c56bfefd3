"""Counts which way the threads of a launch go at each branch and predicate."""

from collections import Counter

from vecadd.ptx.instructions import Instruction
from vecadd.simulator import Observer


class BranchCounter(Observer):
    """Counts the threads for which each guard was `true`, and for which it was `false`.

    `divergent` has the instructions at which threads that ran together disagreed.
    """

    def __init__(self) -> None:
        self.true, self.false = Counter[Instruction](), Counter[Instruction]()
        self.divergent: set[Instruction] = set()

    def on_guard(self, instruction: Instruction, true: int, false: int) -> None:
        self.true[instruction] += true
        self.false[instruction] += false
        if true and false:
            self.divergent.add(instruction)

"""A parsed kernel: its instructions and their operands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from vecadd.ptx.variables import Variable

# These instructions have no destination. In the others, it is the first operand.
_NO_DESTINATION = re.compile(r"bra|nanosleep|call|bar(rier)?\.(?!.*red)|cp\.")


@dataclass(frozen=True)
class Register:
    """A register, a special register such as `%tid.x`, or a kernel's parameter.

    A predicate may be `negated`. The name `_` discards what is written to it.
    """

    name: str
    negated: bool = False


@dataclass(frozen=True)
class Constant:
    """An immediate value, as it is written. Its bits depend on its instruction."""

    text: str

    @property
    def integer(self) -> int | None:
        """The constant's value, if it is written as an integer."""
        if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0|[1-9]\d*)U?", self.text):
            return int(self.text.rstrip("U"), 0)
        return None


@dataclass(frozen=True)
class Address:
    """`[base+offset]`."""

    base: Register | Constant
    offset: int = 0


@dataclass(frozen=True)
class Vector:
    """`{a, b}`: the elements of a vector, or the parts of a wider value."""

    parts: tuple["Operand", ...]


@dataclass(frozen=True)
class Pair:
    """`a|b`: the two destinations of one instruction."""

    parts: tuple["Operand", ...]


Operand = Register | Constant | Address | Vector | Pair
DISCARD = Register("_")


def parts_of(operand: Operand) -> tuple[Operand, ...]:
    """The parts of a vector or a pair. Any other operand is its own only part."""
    return operand.parts if isinstance(operand, Vector | Pair) else (operand,)


def registers_in(*operands: Operand) -> Iterator[str]:
    """The names of the registers that the operands mention."""
    for operand in operands:
        if isinstance(operand, Register):
            yield operand.name
        elif isinstance(operand, Address):
            yield from registers_in(operand.base)
        elif not isinstance(operand, Constant):
            yield from registers_in(*operand.parts)


@dataclass(frozen=True, eq=False)
class Instruction:
    """`@guard mnemonic operands;`, compiled from source line `line`.

    `place` is the instruction's index in the program. A branch has no operands, and
    `jump` is the index of its target.
    """

    mnemonic: str
    operands: tuple[Operand, ...]
    guard: Register | None
    line: int | None
    place: int
    jump: int | None = None

    @cached_property
    def addresses(self) -> tuple[Address, ...]:
        """The operands that are addresses."""
        return tuple(each for each in self.operands if isinstance(each, Address))

    @cached_property
    def inputs(self) -> tuple[Operand, ...]:
        """The operands other than the destination."""
        stores = self.operands[:1] == self.addresses[:1]
        if stores or _NO_DESTINATION.match(self.mnemonic):
            return self.operands
        return self.operands[1:]

    @cached_property
    def writes(self) -> frozenset[str]:
        """The registers that the instruction sets."""
        return frozenset(registers_in(*self.operands[: -len(self.inputs) or None]))

    @cached_property
    def reads(self) -> frozenset[str]:
        """The registers that the instruction reads, including its guard."""
        return frozenset(registers_in(*self.inputs, *filter(None, [self.guard])))


@dataclass(frozen=True, eq=False)
class Program:
    """One kernel. `registers` maps each name to its width in bits, 1 for a predicate.

    The static shared arrays take `shared_bytes`, and a launch may add more after them.
    Blocks run in clusters of the shape `cluster`. `not_unrolled` has the index of the
    first instruction of each loop that ptxas is told not to unroll.
    """

    parameters: tuple[str, ...]
    registers: dict[str, int]
    instructions: tuple[Instruction, ...]
    variables: tuple[Variable, ...]
    shared_bytes: int
    local_bytes: int
    source: str
    cluster: tuple[int, ...]
    not_unrolled: frozenset[int]

    @cached_property
    def jumps(self) -> dict[int, int]:
        """Maps the place of each branch to the place that it goes to."""
        return {i.place: i.jump for i in self.instructions if i.jump is not None}

    @cached_property
    def setters(self) -> dict[str, list[Instruction]]:
        """Maps each register to the instructions that set it."""
        found: dict[str, list[Instruction]] = {}
        for i in self.instructions:
            for name in i.writes:
                found.setdefault(name, []).append(i)
        return found

    @cached_property
    def _words(self) -> str:
        names = {name for i in self.instructions for name in (i.mnemonic, *i.reads)}
        return "\n".join(names)

    def uses(self, pattern: str) -> bool:
        """Whether a mnemonic, or a register that is read, starts with the pattern."""
        return bool(re.search(f"(?m)^(?:{pattern})", self._words))

    def where(self, instruction: Instruction) -> str:
        """The instruction's source line, quoted for an error message."""
        lines = self.source.split("\n")
        if instruction.line is None or instruction.line > len(lines):
            return "  (the PTX gives no source line)"
        return f"  line {instruction.line}: {lines[instruction.line - 1].strip()}"

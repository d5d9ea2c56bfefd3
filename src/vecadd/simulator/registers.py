"""The registers of many threads at once: one NumPy array for each register."""

import re
from functools import cache

import numpy as np

from vecadd.simulator.errors import Refused
from vecadd.simulator.job import Shape
from vecadd.simulator.numbers import DTYPES, Array, bits_of, storage

# Which threads of the batch take part: a slice when they are consecutive, which
# is the usual case and much the faster, and otherwise their sorted indices.
Active = slice | Array

_RAW = {name: storage(bits_of(name)) for name in DTYPES}


class Registers:
    """Raw bits for the threads of `blocks`."""

    def __init__(
        self, widths: dict[str, int], blocks: Array, grid: Shape, block: Shape
    ) -> None:
        self._widths = widths
        within = np.arange(block.size)
        self.threads: Array = (blocks[:, None] * block.size + within).ravel()
        self._grid, self._block = grid, block
        self._values: dict[str, Array] = {}

    def read(self, operand: str, ptx_type: str, active: Active) -> Array:
        """The operand's value in each active thread."""
        raw_type = _RAW[ptx_type]
        if operand in self._values:
            raw = np.ascontiguousarray(self._values[operand][active], raw_type)
        elif operand[0] == "!":
            return ~self.read(operand[1:], ptx_type, active)
        elif operand[0] == "{":  # narrower registers, packed from the low end
            parts, part_type = _parts(operand, ptx_type)
            raw = np.stack([self.read(p, part_type, active) for p in parts], axis=1)
        elif operand[0].isdigit() or operand[0] == "-":
            raw = np.empty(len(self.threads[active]), raw_type)
            raw.fill(_literal(operand, ptx_type))
        else:
            raw = np.ascontiguousarray(self._register(operand)[active], raw_type)
        return raw.view(DTYPES[ptx_type]).ravel()

    def write(self, operand: str, ptx_type: str, active: Active, values: Array) -> None:
        """Set the operand in each active thread; a wider register is extended."""
        if operand[0] == "{":
            parts, part_type = _parts(operand, ptx_type)
            columns = values.view(DTYPES[part_type]).reshape(-1, len(parts)).T
            for part, column in zip(parts, columns, strict=True):
                self.write(part, part_type, active, column)
        elif "|" in operand:  # a predicate for each half of a pair
            if len(values) != 2 * len(self.threads[active]):
                raise Refused(operand)
            for k, part in enumerate(operand.split("|")):
                self.write(part, ptx_type, active, values[k::2])
        elif operand != "_":
            raw = values if ptx_type[0] == "s" else values.view(_RAW[ptx_type])
            self._register(operand)[active] = raw

    def _register(self, name: str) -> Array:
        if name not in self._values:
            if self._widths.get(name) in (1, 8, 16, 32, 64):
                self._values[name] = np.zeros(
                    len(self.threads), storage(self._widths[name])
                )
            else:
                self._values[name] = np.full(
                    len(self.threads), self._special(name), "u4"
                )
        return self._values[name]

    def _special(self, name: str) -> Array | int:
        blocks, within = np.divmod(self.threads, self._block.size)
        register, _, axis = name.partition(".")
        if axis in ("x", "y", "z") and register in ("%tid", "%ctaid"):
            shape, number = (
                (self._block, within) if register == "%tid" else (self._grid, blocks)
            )
            return shape.place(number)["xyz".index(axis)]
        if axis in ("x", "y", "z") and register in ("%ntid", "%nctaid"):
            return getattr(self._block if register == "%ntid" else self._grid, axis)
        own = 1 << within % 32
        special: dict[str, Array | int] = {
            **{"%laneid": within % 32, "WARP_SZ": 32, "%lanemask_eq": own},
            **{"%lanemask_lt": own - 1, "%lanemask_le": 2 * own - 1},
            **{"%lanemask_ge": 2**32 - own, "%lanemask_gt": 2**32 - 2 * own},
        }
        if name not in special:
            raise Refused(name)
        return special[name]


def _parts(operand: str, ptx_type: str) -> tuple[list[str], str]:
    parts = operand[1:-1].split(",")
    return parts, f"b{bits_of(ptx_type) // len(parts)}"


@cache
def _literal(text: str, ptx_type: str) -> int:
    """The bits of an integer, or of a float written in hex or in decimal."""
    bits = bits_of(ptx_type)
    if match := re.fullmatch(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})", text):
        digits = match[1] or match[2]
        if 4 * len(digits) == bits:
            return int(digits, 16)
    elif re.fullmatch(r"-?\d+\.\d*", text) and ptx_type in ("f32", "f64"):
        return int(np.array(float(text), DTYPES[ptx_type]).view(storage(bits)))
    elif re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0|[1-9]\d*)U?", text):
        value = int(text.rstrip("U"), 0)
        if "f" not in ptx_type or value == 0:
            return value % (1 << bits)
    raise Refused(text)

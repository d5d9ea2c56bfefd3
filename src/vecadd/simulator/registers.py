"""The registers of many threads at once: one NumPy array for each register."""

import copy
import re
from collections.abc import Callable
from functools import cache

import numpy as np

from vecadd.simulator.errors import Refused
from vecadd.simulator.job import Job
from vecadd.simulator.journal import Source
from vecadd.simulator.numbers import DTYPES, Array, bits_of, storage

# Which threads of the batch take part: a slice when they are consecutive, which
# is the usual case and much the faster, and otherwise their sorted indices.
Active = slice | Array

_TICKS = 2**20  # between two readings of a clock, so that a wait for it is short
_RAW = {name: storage(bits_of(name)) for name in DTYPES}


def active_among(threads: Array) -> Active:
    """For those sorted indices."""
    first, last = int(threads[0]), int(threads[-1])
    return slice(first, last + 1) if last - first + 1 == len(threads) else threads


class Registers:
    """Raw bits for the threads of `blocks`.

    Those that are `watched` may be read before they are set, and then give what
    `undefined` does. A name in brackets is a register of the simulator's own.
    """

    def __init__(
        self,
        job: Job,
        blocks: Array,
        watched: set[str],
        undefined: Callable[[Source, int], int],
    ) -> None:
        self._job, self._widths = job, job.program.registers
        within = np.arange(job.block.size)
        self.threads: Array = (blocks[:, None] * job.block.size + within).ravel()
        self._values: dict[str, Array] = {}
        self._unset = {name: np.ones(len(self.threads), bool) for name in watched}
        self._undefined, self._ticks = undefined, 0

    def copy(self) -> dict[str, Array]:
        """Of all their values."""
        return {name: values.copy() for name, values in self._values.items()}

    def repeated(
        self, active: Array, turns: int, names: set[str], steps: dict[str, Array]
    ) -> "Registers":
        """Those registers of those threads, for each turn, with `steps` added."""
        wide = copy.copy(self)
        wide.threads, wide._unset = np.tile(self.threads[active], turns), {}
        wide._values = {k: np.tile(self._register(k)[active], turns) for k in names}
        for name, step in steps.items():
            wide._values[name] += np.outer(
                np.arange(turns, dtype=step.dtype), step
            ).ravel()
        return wide

    def hold(self, old: dict[str, Array]) -> bool:
        """Whether they are as they were then."""
        for name, values in old.items():
            if not np.array_equal(values, self._values[name]):
                others = {k: old.pop(k) for k in list(old) if k != name}
                old |= others  # it is likely to differ the next time too
                return False
        return len(old) == len(self._values)

    def read(self, operand: str, ptx_type: str, active: Active) -> Array:
        """The operand's value in each active thread."""
        raw_type = _RAW[ptx_type]
        if operand in self._unset and self._unset[operand][active].any():
            index = np.arange(len(self.threads))[active][self._unset[operand][active]]
            poison = self._undefined("register", index[0])
            values = self._register(operand)
            values[index] = np.full(values.itemsize, poison, np.uint8).view(
                f"u{values.itemsize}"
            )
        if operand in self._values:
            raw = np.ascontiguousarray(self._values[operand][active], raw_type)
        elif operand.startswith("%clock") and self._job.clock:
            self._ticks += _TICKS
            raw = np.full(len(self.threads[active]), self._ticks).astype(raw_type)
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
            whole = len(raw) == len(self.threads) and values.flags.owndata
            if whole and self._widths.get(operand) == (
                1 if raw.dtype == bool else 8 * raw.itemsize
            ):
                self._values[operand] = raw.view(
                    storage(self._widths[operand])
                )  # it is no one else's
            else:
                self._register(operand)[active] = raw
            if operand in self._unset:
                self._unset[operand][active] = False

    def _register(self, name: str) -> Array:
        if name not in self._values:
            if self._widths.get(name) in (1, 8, 16, 32, 64):
                self._values[name] = np.zeros(
                    len(self.threads), storage(self._widths[name])
                )
            else:
                shape = len(self.threads) // self._job.block.size, self._job.block.size
                self._values[name] = np.full(shape, self._special(name), "u4").ravel()
        return self._values[name]

    def _special(self, name: str) -> Array | int:
        """For each block, or for each thread of one, or for all."""
        job = self._job
        blocks = self.threads[:: job.block.size, None] // job.block.size
        within = np.arange(job.block.size)
        register, _, axis = name.partition(".")
        sizes = {"%ntid": job.block, "%nctaid": job.grid}
        sizes |= {"%cluster_nctaid": job.cluster, "%nclusterid": job.clusters}
        if name[0] == "(":
            return 0
        if axis in ("x", "y", "z") and register in sizes:
            return sizes[register]["xyz".index(axis)]
        places = {"%tid": (job.block, within), "%ctaid": (job.grid, blocks)}
        if "cluster" in name:
            places["%cluster_ctaid"] = job.cluster, job.rank_of(blocks)
            places["%clusterid"] = job.clusters, job.cluster_of(blocks)
        if axis in ("x", "y", "z") and register in places:
            shape, number = places[register]
            return shape.place(number)["xyz".index(axis)]
        own = 1 << within % 32
        special: dict[str, Array | int] = {
            **{"%laneid": within % 32, "WARP_SZ": 32, "%lanemask_eq": own},
            **{"%lanemask_lt": own - 1, "%lanemask_le": 2 * own - 1},
            **{"%lanemask_ge": 2**32 - own, "%lanemask_gt": 2**32 - 2 * own},
        }
        if "cluster" in name:
            special["%cluster_ctarank"] = job.rank_of(blocks)
            special["%cluster_nctarank"] = job.cluster.size
        special["%dynamic_smem_size"] = job.shared_bytes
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

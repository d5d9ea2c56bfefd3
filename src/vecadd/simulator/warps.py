"""Instructions in which the lanes of a warp act together."""

import re
from typing import Any

import numpy as np

from vecadd.simulator.batch import Batch
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active
from vecadd.simulator.rules.table import UFUNCS

SHUFFLE = re.compile(r"shfl\.sync\.(?P<mode>up|down|bfly|idx)\.b32")
VOTE = re.compile(r"vote\.sync\.(?P<mode>ballot(?=\.b32)|all|any|uni)\.(?:pred|b32)")
REDUCE = re.compile(r"redux\.sync\.(?P<name>add|min|max|and|or|xor)\.(?P<t>[bsu]32)")
MATCH = re.compile(r"match\.any\.sync\.(?P<t>b32|b64)")
ACTIVE_MASK = re.compile(r"activemask\.b32")
SYNC = re.compile(r"bar\.warp\.sync")


def shuffle(batch: Batch, instruction: Instruction, active: Active, mode: str) -> None:
    """Each lane takes another's value. That of an absent lane is all ones: a NaN."""
    targets, value, *operands = instruction.operands
    values = batch.registers.read(value, "b32", active)
    by, bounds = (batch.registers.read(o, "s32", active) for o in operands[:2])
    threads, lanes = _lanes(batch, active)
    by, segment = by & 31, bounds >> 8 & 31
    limit = lanes & segment | bounds & 31 & ~segment
    source = {
        "up": lanes - by,
        "down": lanes + by,
        "bfly": lanes ^ by,
        "idx": lanes & segment | by & ~segment,
    }[mode]
    inside = source >= limit if mode == "up" else source <= limit
    wanted = threads + np.where(inside, source - lanes, 0)
    at = np.minimum(np.searchsorted(threads, wanted), len(threads) - 1)
    present = (threads[at] == wanted) & (
        wanted // batch.block == threads // batch.block
    )
    target, _, flag = targets.partition("|")
    batch.registers.write(
        target, "b32", active, np.where(present, values[at], ~np.uint32())
    )
    batch.registers.write(flag or "_", "pred", active, inside)


def vote(batch: Batch, instruction: Instruction, active: Active, mode: str) -> None:
    """Each lane learns how those in its mask answered."""
    target, predicate, mask = instruction.operands
    members = batch.registers.read(mask, "b32", active) & _ballot(batch, active, True)
    ayes = members & _ballot(
        batch, active, batch.registers.read(predicate, "pred", active)
    )
    results = {"ballot": ayes, "all": ayes == members, "any": ayes != 0}
    results["uni"] = results["all"] | ~results["any"]
    t = "b32" if mode == "ballot" else "pred"
    batch.registers.write(target, t, active, results[mode])


def reduce(
    batch: Batch, instruction: Instruction, active: Active, name: str, t: str
) -> None:
    """Each lane learns the sum, or the like, of the values of those in its mask."""
    target, value, mask = instruction.operands
    values, members = _of_each_lane(batch, active, value, t, mask)
    own = batch.registers.read(value, t, active)[:, None]
    neutral = np.zeros_like(own) if name in ("add", "xor") else own
    ufunc: Any = UFUNCS[name]
    result = ufunc.reduce(np.where(members, values, neutral), axis=1, dtype=own.dtype)
    batch.registers.write(target, t, active, result)


def match(batch: Batch, instruction: Instruction, active: Active, t: str) -> None:
    """Each lane learns which of those in its mask have its value."""
    target, value, mask = instruction.operands
    values, members = _of_each_lane(batch, active, value, t, mask)
    same = members & (values == batch.registers.read(value, t, active)[:, None])
    lanes = np.packbits(same, axis=1, bitorder="little").view(np.uint32).ravel()
    batch.registers.write(target, "b32", active, lanes)


def active_mask(batch: Batch, instruction: Instruction, active: Active) -> None:
    """Each lane learns which are with it."""
    batch.registers.write(
        instruction.operands[0], "b32", active, _ballot(batch, active, True)
    )


def sync(batch: Batch, instruction: Instruction, active: Active) -> None:
    """`__syncwarp`: the lanes have met, so their accesses are now in order."""
    batch.syncs[active] += 1


def _lanes(batch: Batch, active: Active) -> tuple[Array, Array]:
    threads = batch.registers.threads[active]
    return threads, threads % batch.block % 32


def _ballot(batch: Batch, active: Active, ayes: Array | bool) -> Array:
    threads, lanes = _lanes(batch, active)
    _, starts, warps = np.unique(
        threads - lanes, return_index=True, return_inverse=True
    )
    ballots: Array = np.add.reduceat((1 << lanes) * ayes, starts)[warps]
    return ballots.astype(np.uint32)


def _of_each_lane(
    batch: Batch, active: Active, value: str, t: str, mask: str
) -> tuple[Array, Array]:
    """A row for each thread: its warp's 32 values, and which are in its mask."""
    threads, lanes = _lanes(batch, active)
    starts, warps = np.unique(threads - lanes, return_inverse=True)
    own = batch.registers.read(value, t, active)
    values = np.zeros((len(starts), 32), own.dtype)
    values[warps, lanes] = own
    members = batch.registers.read(mask, "b32", active) & _ballot(batch, active, True)
    return values[warps], members[:, None] >> np.arange(32) & 1 == 1

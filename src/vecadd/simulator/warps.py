"""Instructions in which the lanes of a warp act together.

A lane waits until every live lane in its mask has come, with that mask, to an
instruction of the same kind. It need not be the same instruction.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from vecadd.simulator.batch import Batch
from vecadd.simulator.journal import WARP, Sync, warp_of
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active, active_among
from vecadd.simulator.rules.table import UFUNCS

ACTIVE_MASK = re.compile(r"activemask\.b32")
Queue = dict[int, Array]


class _Meeting:
    """The lanes in `queue`, in order. They are at instructions of one mnemonic."""

    def __init__(self, batch: Batch, queue: Queue) -> None:
        self.batch, self.queue = batch, queue
        code = batch.program.instructions
        self._parts = [(code[k], active_among(each)) for k, each in queue.items()]
        self.index = np.concatenate(list(queue.values()))
        self._order = np.argsort(self.index) if len(queue) > 1 else slice(None)
        self.places = np.repeat(list(queue), [len(x) for x in queue.values()])[
            self._order
        ]
        self.index = self.index[self._order]
        self.warps, self.lanes = warp_of(
            batch.registers.threads[self.index], batch.block
        )
        self.masks = self.read(-1, "b32")
        # A group is the lanes of a warp that give one mask.
        keys, self.group = np.unique(self.warps << 32 | self.masks, return_inverse=True)
        self.groups = keys >> 32, keys % 2**32
        self.members = self.ballot(True)

    def read(self, k: int, t: str) -> Array:
        """Each lane's operand at that place."""
        values = []
        for instruction, active in self._parts:
            self.batch.instruction = instruction
            values.append(self.batch.registers.read(instruction.operands[k], t, active))
        return np.concatenate(values)[self._order]

    def write(self, t: str, values: Array, half: int = 0) -> None:
        """Set each lane's first operand, or that half of it if it is `d|p`."""
        for counter, (instruction, active) in zip(self.queue, self._parts, strict=True):
            target = (instruction.operands[0] + "|_").split("|")[half]
            self.batch.registers.write(
                target, t, active, values[self.places == counter]
            )

    def ballot(self, ayes: Array | bool) -> Array:
        """For each lane, those of its group that say aye."""
        bits = np.bincount(self.group, (1 << self.lanes) * ayes)
        return bits.astype(np.uint32)[self.group]

    def rows(self, t: str) -> tuple[Array, Array, Array]:
        """Each lane's value, a row of its group's 32, and which of them are there."""
        own = self.read(1, t)
        values = np.zeros((len(self.groups[0]), WARP), own.dtype)
        values[self.group, self.lanes] = own
        return (
            own,
            values[self.group],
            self.members[:, None] >> np.arange(WARP) & 1 == 1,
        )

    def at(self, k: int) -> tuple[Instruction, int]:
        """Where that lane is, and its number in the batch."""
        return self.batch.program.instructions[self.places[k]], self.index[k]

    def missing(self) -> Array:
        """For each lane, the live ones in its mask that have not come."""
        batch = self.batch
        alive = np.zeros((len(batch.blocks), -(-batch.block // WARP) * WARP), bool)
        alive[:, : batch.block] = batch.alive.reshape(-1, batch.block)
        bits = np.packbits(alive, axis=1, bitorder="little").view(np.uint32)
        live = bits[self.index // batch.block, self.warps % WARP]
        absent: Array = self.masks & live & ~self.members
        return absent


def meet(batch: Batch, waiting: Queue, force: bool = False) -> Queue:
    """Carry it out for the lanes that have all come, and return those.

    With `force`, nothing else can run, so those at the first place go on regardless.
    """
    code, passing = batch.program.instructions, Queue()
    for mnemonic in dict.fromkeys(code[k].mnemonic for k in sorted(waiting)):
        queue = {k: each for k, each in waiting.items() if code[k].mnemonic == mnemonic}
        meeting = _Meeting(batch, queue)
        missing = meeting.missing()
        if (outside := meeting.masks >> meeting.lanes & 1 == 0).any():
            k = int(outside.argmax())
            lane, mask = meeting.lanes[k], meeting.masks[k]
            what = f"is lane {lane}, which its own mask, {mask:#010x}, leaves out"
            batch.misuse("mask", what, *meeting.at(k))
        if force:
            lane = next(k for k in range(WARP) if missing[0] >> k & 1)
            what = (
                f"waits for lane {lane} of its mask, {meeting.masks[0]:#010x}, which "
                "is waiting elsewhere and never comes"
            )
            batch.misuse("stranded", what, *meeting.at(0))
        elif (late := (missing != 0) & ~outside).any():
            if late.all():
                continue
            places, index = meeting.places[~late], meeting.index[~late]
            meeting = _Meeting(
                batch, {int(k): index[places == k] for k in np.unique(places)}
            )
        action = _action(mnemonic)
        assert action is not None
        action(meeting)
        passing |= meeting.queue
        if force:
            break
    return passing


def _shuffle(meeting: _Meeting, mode: str) -> None:
    """Each lane takes another's value. That of a lane that is not there is poison."""
    values, lanes = meeting.read(1, "b32"), meeting.lanes
    by, bounds = meeting.read(2, "s32") & 31, meeting.read(3, "s32")
    segment = bounds >> 8 & 31
    limit = lanes & segment | bounds & 31 & ~segment
    source = {
        "up": lanes - by,
        "down": lanes + by,
        "bfly": lanes ^ by,
        "idx": lanes & segment | by & ~segment,
    }[mode]
    inside = source >= limit if mode == "up" else source <= limit
    source = np.where(inside, source, lanes)
    table = np.zeros((len(meeting.groups[0]), WARP), np.uint32)
    table[meeting.group, lanes] = values
    taken = table[meeting.group, source]
    absent = meeting.members >> source & 1 == 0
    for place in np.unique(meeting.places[absent]):
        mine = absent & (meeting.places == place)
        meeting.batch.instruction, index = meeting.at(k := int(mine.argmax()))
        poison = meeting.batch.undefined("lane", index, f"lane {source[k]}")
        taken[mine] = poison * 0x01010101
    meeting.write("b32", taken)
    meeting.write("pred", inside, half=1)


def _vote(meeting: _Meeting, mode: str) -> None:
    """Each lane learns how those in its mask answered."""
    ayes = meeting.ballot(meeting.read(1, "pred"))
    results = {"ballot": ayes, "all": ayes == meeting.members, "any": ayes != 0}
    results["uni"] = results["all"] | ~results["any"]
    meeting.write("b32" if mode == "ballot" else "pred", results[mode])


def _reduce(meeting: _Meeting, name: str, t: str) -> None:
    """Each lane learns the sum, or the like, of the values of those in its mask."""
    own, values, there = meeting.rows(t)
    neutral = 0 if name in ("add", "xor") else own[:, None]
    ufunc: Any = UFUNCS[name]
    meeting.write(t, ufunc.reduce(np.where(there, values, neutral), 1, own.dtype))


def _match(meeting: _Meeting, mode: str, t: str) -> None:
    """Each lane learns which of those in its mask have its value, or if all do."""
    own, values, there = meeting.rows(t)
    same = there & (values == own[:, None])
    lanes = np.packbits(same, axis=1, bitorder="little").view(np.uint32).ravel()
    everyone = lanes == meeting.members
    meeting.write("b32", lanes if mode == "any" else lanes * everyone)
    meeting.write("pred", everyone, half=1)


def _sync(meeting: _Meeting) -> None:
    """`__syncwarp`: the accesses of the lanes in a mask are now in order."""
    journal, (warps, masks) = meeting.batch.journal, meeting.groups
    since, waits = np.full(len(warps), journal.time), np.ones(len(warps), bool)
    groups = np.arange(len(warps))
    journal.syncs.append(Sync(journal.time, warps, masks, groups, since, waits, False))


_ACTIONS: dict[str, Callable[..., None]] = {
    r"shfl\.sync\.(?P<mode>up|down|bfly|idx)\.b32": _shuffle,
    r"vote\.sync\.(?P<mode>ballot(?=\.b32)|all|any|uni)\.(?:pred|b32)": _vote,
    r"redux\.sync\.(?P<name>add|min|max|and|or|xor)\.(?P<t>[bsu]32)": _reduce,
    r"match\.(?P<mode>any|all)\.sync\.(?P<t>b32|b64)": _match,
    r"bar\.warp\.sync": _sync,
}


@cache
def _action(mnemonic: str) -> Callable[[_Meeting], None] | None:
    for pattern, action in _ACTIONS.items():
        if found := re.fullmatch(pattern, mnemonic):
            return partial(action, **found.groupdict())
    return None


def is_meeting(mnemonic: str) -> bool:
    """Whether it is for `meet`."""
    return _action(mnemonic) is not None


def active_mask(batch: Batch, instruction: Instruction, active: Active) -> None:
    """Each lane learns which are with it."""
    warps, lanes = warp_of(batch.registers.threads[active], batch.block)
    group = np.unique(warps, return_inverse=True)[1]
    ballots = np.bincount(group, 1 << lanes).astype(np.uint32)[group]
    batch.registers.write(instruction.operands[0], "b32", active, ballots)

"""Instructions that move data between registers and memory."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from vecadd.simulator.batch import Batch, split_address
from vecadd.simulator.errors import Refused
from vecadd.simulator.memory import Access
from vecadd.simulator.numbers import DTYPES, Array, bits_of, finish, flush, storage
from vecadd.simulator.ptx import PARAMETER_SPACING, Instruction
from vecadd.simulator.registers import Active
from vecadd.simulator.rules.table import UFUNCS
from vecadd.simulator.variables import SPACING, WINDOWS

_TYPE = r"(?P<t>[bsu](?:8|16|32|64)|f32|f64)"
# These change how fast an access is, or when others see it. One thread's view of
# its own accesses, which is all that a kernel free of races relies on, is the same.
_QUALIFIER = (
    r"\.(?:ca|cg|cs|cv|lu|wb|wt|nc|weak|volatile|relaxed|acquire|release|acq_rel"
    r"|cta|gpu|sys|L[12]::\w+)"
)
_SPACE = (
    rf"(?:{_QUALIFIER})*(?:\.(?P<space>global|const|shared|local)(?:::cta)?)?"
    rf"(?:{_QUALIFIER})*"
)

PARAMETER = re.compile(rf"ld\.param(?:\.v[24])?\.{_TYPE}")
TRANSFER = re.compile(rf"(?:ldu?|st){_SPACE}(?:\.v(?P<count>[24]))?\.{_TYPE}")
MATRICES = re.compile(
    r"(?:ld|st)matrix\.sync\.aligned\.m8n8\.x(?P<count>[124])(?P<trans>\.trans)?"
    r"\.shared\.b16"
)
COPY = re.compile(r"cp\.async\.c[ag]\.shared(?:::cta)?\.global(?:\.L2::\d+B)?")
ATOMIC = re.compile(
    rf"(?:atom|red){_SPACE}\.(?P<name>add|min|max|and|or|xor|exch|cas|inc|dec)"
    rf"(?:{_QUALIFIER})*(?:\.noftz)?\.(?P<t>[bsu](?:16|32|64)|b?f16(?:x2)?|f32|f64)"
)
_SPACES = {None: "generic", "const": "global"}


def load_parameter(
    batch: Batch, instruction: Instruction, active: Active, t: str
) -> None:
    """`ld.param`, from one of the kernel's arguments. A struct is one large integer."""
    targets, address = instruction.operands
    name, offset = split_address(address)
    if name not in batch.arguments:
        bases = np.unique(batch.registers.read(name, "s64", active))
        k, offset = divmod(int(bases[0]) + offset, PARAMETER_SPACING)
        if len(bases) > 1 or not 0 <= k < len(batch.arguments):
            raise Refused(address)
        name = batch.program.parameters[k]
    bits, value = bits_of(t), batch.arguments[name] >> 8 * offset
    for k, target in enumerate(targets.strip("{}").split(",")):
        raw = np.array([(value >> k * bits) % 2**bits], storage(bits))
        batch.registers.write(target, t, active, raw.view(DTYPES[t]))


def transfer(
    batch: Batch,
    instruction: Instruction,
    active: Active,
    space: str | None,
    count: str | None,
    t: str,
) -> None:
    """`ld` and `st`."""
    values = int(count or 1)
    width = values * bits_of(t) // 8
    access, parts = _access(batch, instruction, active, space, values, width)
    if access.kind == "load":
        _scatter(batch, parts, t, active, batch.load(access).view(DTYPES[t]))
    else:
        batch.store(access, _gather(batch, parts, t, active))


def transfer_matrices(
    batch: Batch,
    instruction: Instruction,
    active: Active,
    count: str,
    trans: str | None,
) -> None:
    """`ldmatrix` and `stmatrix`, which Triton uses to pass values between threads.

    An 8×8 matrix of 16-bit values lies in memory as eight rows of 16 bytes, and in
    registers as one pair of neighbours in each lane of a warp, in reading order.
    """
    k = int(count)
    access, parts = _access(batch, instruction, active, "shared", k, width=16)
    lanes = access.threads % batch.block % 32
    if (np.bincount(lanes, minlength=32) * 32 != len(lanes)).any():
        raise Refused("in part of a warp")
    access = access.part(lanes < 8 * k)  # each of these gives the address of one row

    def turned(values: Array) -> Array:
        matrices = np.ascontiguousarray(values).view(np.uint16).reshape(-1, 8, 8)
        return np.ascontiguousarray(matrices.swapaxes(1, 2) if trans else matrices)

    if access.kind == "load":
        pairs = turned(batch.load(access)).reshape(-1, k, 64).view(np.uint32)
        _scatter(batch, parts, "b32", active, pairs.swapaxes(1, 2).reshape(-1, k))
    else:
        pairs = _gather(batch, parts, "b32", active).reshape(-1, 32, k).swapaxes(1, 2)
        batch.store(access, turned(pairs))


def atomic(
    batch: Batch,
    instruction: Instruction,
    active: Active,
    space: str | None,
    name: str,
    t: str,
) -> None:
    """`atom` and `red`. Threads that aim at one address take turns, lowest first."""
    returns = instruction.mnemonic.startswith("atom")
    target, address, *given = (() if returns else ("_",)) + instruction.operands
    width = bits_of(t) // 8
    where = _SPACES.get(space, str(space))
    access = batch.access(instruction, "load", where, width, address, active)
    access = replace(access, atomic=True)
    count = len(access.threads)
    operands = [batch.registers.read(g, t, active).reshape(count, -1) for g in given]
    places = access.addresses
    if where == "shared" or places[0] > WINDOWS["shared"] - SPACING:
        places = places + (
            access.threads // batch.block << 24
        )  # each block has its own
    order = np.argsort(places, kind="stable")
    starts = np.flatnonzero(np.diff(places[order], prepend=places[order[0]] - 1))
    old = np.ascontiguousarray(batch.load(access)).view(DTYPES[t])
    new = np.empty_like(old)
    old[order], new[order] = _in_turn(
        name, t, starts, old[order], [x[order] for x in operands]
    )
    batch.store(access, new)  # of those at one address, the last one's stays
    batch.registers.write(target, t, active, old.ravel())


def _in_turn(
    name: str, t: str, starts: Array, old: Array, operands: list[Array]
) -> tuple[Array, Array]:
    """What each thread finds and leaves. From one start to the next is one place."""
    new, ends = np.empty_like(old), np.append(starts[1:], len(old))
    if (
        name in UFUNCS and len(starts) < (ends - starts).max()
    ):  # few places, long queues
        ufunc: Any = UFUNCS[name]
        for start, end in zip(starts, ends, strict=True):
            queue = np.concatenate([old[start : start + 1], operands[0][start:end]])
            totals = ufunc.accumulate(queue, dtype=old.dtype)
            old[start:end], new[start:end] = totals[:-1], totals[1:]
        # Unless a NaN or a subnormal came up, that is just what taking turns gives.
        if np.array_equal(new, _updated(name, t, old, *operands)):
            return old, new
    while len(starts):
        new[starts] = _updated(name, t, old[starts], *(x[starts] for x in operands))
        more = starts + 1 < ends
        starts, ends = starts[more] + 1, ends[more]
        old[starts] = new[starts - 1]
    return old, new


def copy_async(batch: Batch, instruction: Instruction, active: Active) -> None:
    """`cp.async`, which is done at once. What lies past the source's size is zeros."""
    to, source, size, *given = instruction.operands
    width = int(size, 0)
    load = batch.access(instruction, "load", "global", width, source, active)
    wanted = np.full(len(load.threads), width)
    if given:
        if batch.program.registers.get(given[0]) == 1:
            raise Refused("with a predicate for its size")
        wanted = batch.registers.read(given[0], "u32", active)
    if not np.isin(wanted, (0, width)).all():
        raise Refused("of part of its size")
    rows = np.zeros((len(wanted), width), np.uint8)
    if wanted.any():
        rows[wanted > 0] = batch.load(load.part(wanted > 0))
    batch.store(batch.access(instruction, "store", "shared", width, to, active), rows)


def _updated(name: str, t: str, old: Array, x: Array, *more: Array) -> Array:
    if name == "exch":
        return x
    if name == "cas":
        return np.where(old == x, more[0], old)
    if name == "inc":
        return np.where(old >= x, 0, old + 1)
    if name == "dec":
        return np.where((old == 0) | (old > x), x, old - 1)
    if t == "f32":  # the one atomic add that drops subnormals
        return finish(flush(old) + flush(x), flush_to_zero=True)
    return finish(old + x) if "f" in t else UFUNCS[name](old, x)


def _access(
    batch: Batch,
    instruction: Instruction,
    active: Active,
    space: str | None,
    count: int,
    width: int,
) -> tuple[Access, list[str]]:
    """Where a load or store goes, and the `count` registers that it moves."""
    loading = instruction.mnemonic.startswith("ld")
    data, address = instruction.operands[:2][:: 1 if loading else -1]
    parts = data.strip("{}").split(",")
    if len(parts) != count:
        raise Refused(data)
    where = _SPACES.get(space, str(space))
    kind = "load" if loading else "store"
    return batch.access(instruction, kind, where, width, address, active), parts  # type: ignore[arg-type]


def _gather(batch: Batch, parts: list[str], t: str, active: Active) -> Array:
    return np.stack([batch.registers.read(part, t, active) for part in parts], axis=1)


def _scatter(
    batch: Batch, parts: list[str], t: str, active: Active, rows: Array
) -> None:
    for part, column in zip(parts, rows.T, strict=True):
        batch.registers.write(part, t, active, column)

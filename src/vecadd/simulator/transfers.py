"""Instructions that move data between registers and memory."""

import re

import numpy as np

from vecadd.simulator.batch import Batch, split_address
from vecadd.simulator.errors import Refused
from vecadd.simulator.memory import Access
from vecadd.simulator.numbers import DTYPES, Array, bits_of, storage
from vecadd.simulator.ptx import PARAMETER_SPACING, Instruction
from vecadd.simulator.registers import Active

_TYPE = r"(?P<t>[bsu](?:8|16|32|64)|f32|f64)"
# These change how fast an access is, or when others see it. Here all see it at once,
# which a kernel that is free of races cannot tell from any other moment.
QUALIFIER = (
    r"\.(?:ca|cg|cs|cv|lu|wb|wt|nc|weak|volatile|relaxed|acquire|release|acq_rel"
    r"|cta|cluster|gpu|sys|L[12]::\w+)"
)
SPACE = (
    rf"(?:{QUALIFIER})*(?:\.(?P<space>global|const|shared|local)(?:::cta|::cluster)?)?"
    rf"(?:{QUALIFIER})*"
)

PARAMETER = re.compile(rf"ld\.param(?:\.v[24])?\.{_TYPE}")
TRANSFER = re.compile(rf"(?:ldu?|st){SPACE}(?:\.v(?P<count>[24]))?\.{_TYPE}")
MATRICES = re.compile(
    r"(?:ld|st)matrix\.sync\.aligned\.m8n8\.x(?P<count>[124])(?P<trans>\.trans)?"
    r"\.shared(?:::cta)?\.b16"
)


def space_named(space: str | None) -> str:
    """The one that an access is in, when its mnemonic says that."""
    return {None: "generic", "const": "global"}.get(space, str(space))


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
        batch.store(access, gather(batch, parts, t, active))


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
        pairs = gather(batch, parts, "b32", active).reshape(-1, 32, k).swapaxes(1, 2)
        batch.store(access, turned(pairs))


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
    where = space_named(space)
    kind = "load" if loading else "store"
    return batch.access(instruction, kind, where, width, address, active), parts  # type: ignore[arg-type]


def gather(batch: Batch, parts: list[str], t: str, active: Active) -> Array:
    """A row of those registers for each thread."""
    return np.stack([batch.registers.read(part, t, active) for part in parts], axis=1)


def _scatter(
    batch: Batch, parts: list[str], t: str, active: Active, rows: Array
) -> None:
    for part, column in zip(parts, rows.T, strict=True):
        batch.registers.write(part, t, active, column)

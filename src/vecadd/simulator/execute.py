"""Carries out one instruction for the threads that have reached it."""

import re
from collections.abc import Callable
from functools import cache, partial

from vecadd.simulator import transfers, warps
from vecadd.simulator.batch import Batch
from vecadd.simulator.errors import Aborted, Refused, UnsupportedInstruction
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active
from vecadd.simulator.rules import Meaning, meaning
from vecadd.simulator.rules.approximations import approximation

Handler = Callable[[Batch, Instruction, Active], None]


def execute(batch: Batch, instruction: Instruction, active: Active) -> None:
    """Run anything but a branch, a block's barrier or a return."""
    try:
        if batch.approximate and (op := approximation(instruction.mnemonic)):
            _compute(batch, instruction, active, op)
        else:
            _handler(instruction.mnemonic)(batch, instruction, active)
    except Refused as detail:
        what = f"{instruction.mnemonic} {detail}".strip()
        where = batch.program.where(instruction)
        raise UnsupportedInstruction(what, instruction.line, where) from None
    except ZeroDivisionError as error:
        what = "an integer is divided by zero, which has no defined result"
        raise _aborted(batch, instruction, active, what, error.args[0]) from None


def _aborted(
    batch: Batch, instruction: Instruction, active: Active, what: str, which: int = 0
) -> Aborted:
    thread = int(batch.registers.threads[active][which])
    return Aborted(what, instruction.line, batch.program.where(instruction), thread)


def _compute(
    batch: Batch, instruction: Instruction, active: Active, op: Meaning
) -> None:
    target, *operands = instruction.operands
    if len(operands) != len(op.sources):
        raise Refused(f"with {len(operands)} operands")
    read = batch.registers.read
    sources = [read(o, t, active) for o, t in zip(operands, op.sources, strict=True)]
    batch.registers.write(target, op.result, active, op.function(*sources))


def _trap(batch: Batch, instruction: Instruction, active: Active) -> None:
    what = "an assertion fails, or a trap is reached, which ends the launch"
    raise _aborted(batch, instruction, active, what)


def _ignore(batch: Batch, instruction: Instruction, active: Active) -> None:
    """Hints and fences change no value in a kernel that is free of races."""


def _refuse(batch: Batch, instruction: Instruction, active: Active) -> None:
    raise Refused


HANDLERS: dict[re.Pattern[str], Callable[..., None]] = {
    transfers.PARAMETER: transfers.load_parameter,
    transfers.TRANSFER: transfers.transfer,
    transfers.MATRICES: transfers.transfer_matrices,
    transfers.ATOMIC: transfers.atomic,
    transfers.COPY: transfers.copy_async,
    re.compile(r"cp\.async\.(?:commit_group|wait_group|wait_all)"): _ignore,
    warps.SHUFFLE: warps.shuffle,
    warps.VOTE: warps.vote,
    warps.REDUCE: warps.reduce,
    warps.MATCH: warps.match,
    warps.ACTIVE_MASK: warps.active_mask,
    warps.SYNC: warps.sync,
    re.compile("trap"): _trap,
    re.compile(r"(?:prefetch|createpolicy|membar|fence|nanosleep)\.[\w.:]+"): _ignore,
    re.compile(r"griddepcontrol\.\w+"): _ignore,  # launches here never overlap
}


@cache
def _handler(mnemonic: str) -> Handler:
    if op := meaning(mnemonic):
        return partial(_compute, op=op)
    for pattern, handler in HANDLERS.items():
        if match := pattern.fullmatch(mnemonic):
            return partial(handler, **match.groupdict())
    return _refuse

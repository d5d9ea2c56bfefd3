"""Carries out one instruction for the threads that have reached it."""

import re
from collections.abc import Callable
from functools import cache, partial

from vecadd.simulator import atomics, copies, mbarriers, printing, transfers, warps
from vecadd.simulator.batch import Batch
from vecadd.simulator.errors import Aborted, Refused, UnsupportedInstruction
from vecadd.simulator.journal import Mark
from vecadd.simulator.ptx import Instruction
from vecadd.simulator.registers import Active
from vecadd.simulator.rules import Meaning, meaning
from vecadd.simulator.rules.approximations import approximation
from vecadd.system.wording import count_of

_CARRY = "(carry)"
Handler = Callable[[Batch, Instruction, Active], None]


def execute(batch: Batch, instruction: Instruction, active: Active) -> None:
    """Run anything but a branch, a return, or what waits for other threads."""
    try:
        if batch.job.approximate and (op := approximation(instruction.mnemonic)):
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
    if op.carries:
        target, operands = f"{{{target},{_CARRY}}}", [*operands, _CARRY]
    if len(operands) != len(op.sources):
        raise Refused(f"with {count_of(len(operands), 'operand')}")
    read = batch.registers.read
    sources = [read(o, t, active) for o, t in zip(operands, op.sources, strict=True)]
    batch.registers.write(target, op.result, active, op.function(*sources))


def _trap(batch: Batch, instruction: Instruction, active: Active) -> None:
    what = "an assertion fails, or a trap is reached, which ends the launch"
    raise _aborted(batch, instruction, active, what)


def _ignore(batch: Batch, instruction: Instruction, active: Active) -> None:
    """A hint changes no value."""


def _mark(batch: Batch, instruction: Instruction, active: Active) -> None:
    """Nor does a fence or a wait, but a search for races needs to know of them."""
    journal, threads = batch.journal, batch.registers.threads[active]
    marks = journal.waits if "wait" in instruction.mnemonic else journal.fences
    marks.append(Mark(journal.time, instruction, threads))


def _refuse(batch: Batch, instruction: Instruction, active: Active) -> None:
    raise Refused


HANDLERS: dict[re.Pattern[str], Callable[..., None]] = {
    transfers.PARAMETER: transfers.load_parameter,
    transfers.TRANSFER: transfers.transfer,
    transfers.MATRICES: transfers.transfer_matrices,
    atomics.ATOMIC: atomics.atomic,
    copies.COPY: copies.copy,
    copies.COMMIT: copies.commit,
    copies.WAIT: copies.wait,
    mbarriers.INIT: mbarriers.init,
    mbarriers.EXPECT: mbarriers.expect,
    mbarriers.SEND: mbarriers.send,
    mbarriers.WAIT: mbarriers.wait,
    printing.CALL: printing.call,
    warps.ACTIVE_MASK: warps.active_mask,
    re.compile("trap"): _trap,
    re.compile(
        r"membar\.\w+|fence(?:\.(?:sc|acq_rel|release))?\.(?:cta|cluster|gpu|sys)"
    ): _mark,
    re.compile(r"griddepcontrol\.wait"): _mark,  # launches here never overlap
    re.compile(
        r"(?:(?:cp\.async\.bulk\.)?prefetch|createpolicy|fence|nanosleep"
        r"|griddepcontrol)\.[\w.:]+"
    ): _ignore,
}


@cache
def _handler(mnemonic: str) -> Handler:
    if op := meaning(mnemonic):
        return partial(_compute, op=op)
    for pattern, handler in HANDLERS.items():
        if match := pattern.fullmatch(mnemonic):
            return partial(handler, **match.groupdict())
    return _refuse

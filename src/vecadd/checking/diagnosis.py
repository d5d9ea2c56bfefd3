"""Reads the findings off one trial: what went wrong first, not all that followed."""

from dataclasses import replace

import numpy as np

from vecadd import simulator
from vecadd.checking import values
from vecadd.checking.ordering import Race, find_race
from vecadd.checking.trial import Case, Trial
from vecadd.display.report import Finding, Severity
from vecadd.display.strip import Strip
from vecadd.kinds.operation import ADD
from vecadd.simulator.numbers import Array


def diagnose(trial: Trial) -> list[Finding]:
    """The findings of a trial."""
    if trial.error:
        return [_ended_early(trial, trial.error)]
    if modified := _input_modified(trial):
        return [modified]
    race = find_race(trial.log)
    if race and not race.harmless:
        return [_race(trial, race)]
    # Outside the output, stores that agree do no harm.
    twice = race and race.buffer.name == trial.case.output
    return output_errors(trial) or ([_race(trial, race)] if race and twice else [])


def output_errors(trial: Trial) -> list[Finding]:
    """Elements that are wrong, and, if all blocks ran, those that are missing."""
    case = trial.case
    index, threads, lines = trial.stored()
    found, misplaced = [], False
    wrong = case.wrong(index, trial.results(index))
    if wrong.any():
        element = index[wrong].min()
        k = np.flatnonzero(index == element)[-1]
        finding, misplaced = wrong_result(
            case, int(element), trial.results(index[k : k + 1])[0]
        )
        found.append(located(finding, trial, int(threads[k]), int(lines[k])))
    if case.blocks is None and not misplaced:
        written = np.zeros(case.n, bool)
        written[index] = True
        if not written.all():
            found.append(unwritten(trial, np.flatnonzero(~written)))
    return found


def wrong_result(case: Case, element: int, got: np.generic) -> tuple[Finding, bool]:
    """The finding, and whether `got` is the sum that belongs to another element."""
    at = case.inputs(np.array([element]))
    given = [x[0] for x in at]
    right = values.expected(case.operation, at)[0]
    is_add = case.operation.reference is ADD.reference
    shown = [values.show(x) for x in given]
    formula = " + ".join(shown) if is_add else f"f({', '.join(shown)})"
    what = (
        f"element {element:,} should be {formula} = {values.show(right)}, "
        f"but is {values.show(got)}"
    )
    near = np.arange(max(0, element - 16), min(case.n, element + 17))
    others = near[values.expected(case.operation, case.inputs(near)) == got]
    typical = case.pattern is values.ordinary(case.dtype, len(given))
    misplaced = len(others) == 1 and typical and got != 0
    if misplaced:
        why = (
            f"That is the {'sum' if is_add else 'result'} for element {others[0]:,}, "
            "so the store's index differs from the loads'."
        )
    elif is_add:
        why = values.why_wrong(given[0], given[1], got)
    else:
        why = values.why_not(case.operation, given, right, got)
    return at_element(
        case, "wrong-result", what, why, element, "the wrong one"
    ), misplaced


def unwritten(trial: Trial, missing: Array) -> Finding:
    """The finding for these elements, which no store reached."""
    case, launch, first = trial.case, trial.launch, int(missing[0])
    what = f"element {first:,} is never written"
    what += f", nor are {len(missing) - 1:,} more" if len(missing) > 1 else ""
    stores = [
        i
        for i in launch.program.instructions
        if i.mnemonic.startswith(("st.", "atom", "red"))
    ]
    index, threads, lines = trial.stored()
    if not stores:
        why = "The kernel has no store: nothing is ever assigned to its output."
    elif (
        len(index) >= launch.block
        and len(np.unique(threads)) == launch.grid * launch.block
        and first >= len(index)
    ):
        why = (
            "Every thread has done its part, and the array goes on. Either the grid "
            "is too small for the elements that a thread takes, or a loop is missing."
        )
    elif len(np.unique(index)) < len(index):
        why = (
            "Other elements are written twice, so two threads share an "
            "index. Does it use blockIdx?"
        )
    else:
        why = (
            "Usually the guard is too strict, or a thread that takes several "
            "elements has no code for the tail that is left over."
        )
    finding = at_element(case, "unwritten", what, why, first, "left unwritten")
    if len(index):  # the thread that came nearest is the one to look at
        k = np.abs(index - first).argmin()
        block, thread = divmod(int(threads[k]), launch.block)
        what += f"; the nearest store is by thread {thread} of block {block:,}"
        return replace(
            finding, what=what, line=int(lines[k]) or None, block=block, thread=thread
        )
    what += "; thread 0 of block 0, like all the others, stores nothing"
    return replace(
        finding, what=what, line=stores[0].line if stores else None, block=0, thread=0
    )


def at_element(
    case: Case,
    kind: str,
    what: str,
    why: str,
    element: int,
    caption: str,
    array: str = "",
) -> Finding:
    """An error about one element of an operand."""
    array, item = array or case.names[-1], case.dtype.itemsize
    byte = element * item
    what = what.replace(
        f"element {element:,}", f"element {element:,} of {array} (byte {byte:,})", 1
    )
    strip = _strip(case, array, byte, item, caption)
    return Finding("error", kind, what, why, length=case.n, byte=byte, _strip=strip)


def located(finding: Finding, trial: Trial, thread: int, line: int | None) -> Finding:
    """The finding, with the thread that stored its element."""
    block, thread = divmod(thread, trial.launch.block)
    what = f"{finding.what}, as stored by thread {thread} of block {block:,}"
    return replace(finding, what=what, line=line or None, block=block, thread=thread)


def _strip(
    case: Case, array: str | None, byte: int, width: int, caption: str
) -> Strip | None:
    if array is None or array not in case.names:
        return None
    item = case.dtype.itemsize
    offset = case.offsets[case.names.index(array)] * item
    return Strip(array, case.n * item, item, byte, width, caption, offset)


def _ended_early(trial: Trial, error: simulator.SimulatorError) -> Finding:
    case = trial.case
    if isinstance(error, simulator.BadAccess):
        caption = f"what thread {error.thread} touches"
        return Finding(
            "error",
            error.kind,
            error.what,
            _why_bad(case, error),
            error.line,
            case.n,
            error.block,
            error.thread,
            error.byte,
            _strip(case, error.buffer, error.byte, error.width, caption),
        )
    block, thread = divmod(getattr(error, "thread", 0), trial.launch.block)
    who = f"thread {thread} of block {block:,}"
    if isinstance(error, simulator.Aborted):
        kind, what = "wrong-result", f"in {who}, {error.what}"
        why = "A kernel has to finish for every length."
    else:
        kind, what = "endless", f"{who} is still running when its budget of steps ends"
        why = "Usually a loop's step is zero, or its counter can never reach its limit."
    return Finding("error", kind, what, why, error.line, case.n, block, thread)


def _why_bad(case: Case, error: simulator.BadAccess) -> str:
    if error.kind == "misaligned" and any(case.offsets):
        return (
            f"A slice such as x[1:] can start at any element. Test all the addresses "
            f"before a {error.width}-byte access, or declare alignment={error.width} "
            "(--alignment), and such tensors will be copied first."
        )
    if error.kind == "misaligned":
        return (
            f"The array is aligned, so the index is at fault: a {error.width}-byte "
            f"access must start at a multiple of {error.width} bytes."
        )
    if error.buffer == "shared memory":
        return (
            "The array is smaller than its index needs. Is it sized for this block? "
            "An extern __shared__ array needs shared_bytes (--shared-bytes)."
        )
    if error.buffer not in case.names:
        return "An array is smaller than its index needs, or a pointer has gone astray."
    if error.byte < 0:
        return "The index has gone below zero."
    if error.byte < case.n * case.dtype.itemsize:
        return (
            "The access starts inside the array and ends outside it. A vector needs a "
            "guard or a mask that covers its last element, and a tail for the rest."
        )
    return (
        "Usually the guard or mask is missing, is off by one, or comes after this "
        "access. The last block has more threads than it has elements."
    )


def _input_modified(trial: Trial) -> Finding | None:
    for array in trial.case.names[:-1]:
        index, threads, lines = trial.stored(array)
        if len(index) and not trial.case.in_place:
            why = (
                "The last pointer is the output, and those before it are the inputs. "
                "Look for a `+=`, and declare the inputs const."
            )
            element = int(index[0])
            what = f"element {element:,} is overwritten"
            finding = at_element(
                trial.case, "input-modified", what, why, element, "overwritten", array
            )
            return located(finding, trial, int(threads[0]), int(lines[0]))
    return None


def _race(trial: Trial, race: Race) -> Finding:
    case, size = trial.case, trial.launch.block
    (block, thread), (other_block, other) = (
        divmod(p.thread, size) for p in (race.second, race.first)
    )
    what = (
        f"thread {thread} of block {block:,} {race.second.kind}s byte {race.byte:,} of "
        f"{race.buffer.name}, which thread {other} of block {other_block:,} "
        f"{race.first.kind}s on line {race.first.line}, and nothing puts them in order"
    )
    if race.harmless:
        why = (
            "They store the same value, so the sum is right. But the work is done "
            "twice, and if the output is also an input it may be added twice."
        )
    elif race.first.kind == race.second.kind and race.first.line == race.second.line:
        why = "Several threads store different values there. Give each its own place."
    elif race.buffer.name == "shared memory":
        why = (
            "Usually a __syncthreads() is missing between the two, or not every "
            "thread reaches it. A loop needs another before it reuses the space."
        )
    else:
        why = "Give each element to one thread. Blocks cannot wait for one another."
    strip = _strip(case, race.buffer.name, race.byte, 1, "touched by both threads")
    severity: Severity = "warning" if race.harmless else "error"
    return Finding(
        severity,
        "race",
        what,
        why,
        race.second.line,
        case.n,
        block,
        thread,
        race.byte,
        strip,
    )

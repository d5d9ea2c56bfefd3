"""What can be told of a program from its branches alone, without running it."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import pairwise, permutations

from vecadd.simulator.ptx import Instruction, Program

_NAME = re.compile(r"[%\w$]+")
# The first operand of any other instruction is what it sets.
_SETS_NOTHING = re.compile(r"bra|nanosleep|call|bar(rier)?\.(?!.*red)|cp\.")
_WATCHES = re.compile(
    r"atom\.|ld\S*\.(volatile|relaxed|acquire|cv)\.|mbarrier\.\w+_wait"
)
_STORES = re.compile(r"st\.(?!local)")
_TESTS = re.compile(r"(setp|and|cvt|not)\.")
_WIDENS = {"cvt.s64.s32": 31, "cvt.u64.u32": 32}  # and the bits of a positive value


class Flow:
    """Of `program`. A place in it is the number of an instruction."""

    def __init__(self, program: Program) -> None:
        self._program, self._code = program, program.instructions
        self._onward: dict[int, set[int]] = {}
        jumps = ((k, i) for k, i in enumerate(self._code) if i.mnemonic == "bra")
        self._targets = {k: program.labels[i.operands[0]] for k, i in jumps}

    def onward(self, place: int) -> set[int]:
        """The places that a thread may come to after that one."""
        if place not in self._onward:
            seen, unseen = set(), self._next(place)
            while unseen:
                if (k := unseen.pop()) not in seen:
                    seen.add(k)
                    unseen += self._next(k)
            self._onward[place] = seen
        return self._onward[place]

    @cached_property
    def spins(self) -> dict[int, list[Instruction]]:
        """The loops that may be waiting for another thread, by their last branch."""
        watching = [k for k, i in enumerate(self._code) if _WATCHES.match(i.mnemonic)]
        return {
            end: list(self._code[start:end])
            for end, start in self._targets.items()
            if any(start <= k < end for k in watching)
        }

    @cached_property
    def polls(self) -> set[Instruction]:
        """The reads in loops that only wait, and of a flag that stops a loop."""
        waiting = (
            i
            for loop in self.spins.values()
            if not any(_STORES.match(i.mnemonic) for i in loop)
            for i in loop
            if _WATCHES.match(i.mnemonic)
        )
        return self._with_copies(waiting) | self.stop_flags

    @cached_property
    def stop_flags(self) -> set[Instruction]:
        """The volatile loads that serve only to tell a loop whether to go on."""
        loads = (i for i in self._code if i.mnemonic.startswith("ld.volatile"))
        deciding = {i: self._branches_on(i) for i in loads}
        stopping = (
            i
            for end, loop in self.spins.items()
            for i in loop
            for k in deciding.get(i, ())
            if k == end or k < end < self._targets[k]
        )
        return {i for i in self._with_copies(stopping) if deciding[i]}

    def _with_copies(self, some: Iterable[Instruction]) -> set[Instruction]:
        """Those in a loop, and any copies of them that were peeled from it."""
        lines = {(i.mnemonic, i.line) for i in some}
        return {i for i in self._code if (i.mnemonic, i.line) in lines}

    def _branches_on(self, load: Instruction) -> list[int]:
        """Those that test its value against a constant; none if it has other uses."""
        branches, seen, unseen = [], set(), names_in(load)[0]
        while unseen:
            seen.add(name := unseen.pop())
            for k in self._readers.get(name, ()):
                targets, sources = names_in(self._code[k])
                alone = sources & self._program.registers.keys() == {name}
                if k in self._targets:
                    branches.append(k)
                elif alone and _TESTS.match(self._code[k].mnemonic):
                    unseen |= targets - seen
                else:
                    return []
        return branches

    @cached_property
    def _readers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for k, i in enumerate(self._code):
            for name in names_in(i)[1]:
                found.setdefault(name, []).append(k)
        return found

    @cached_property
    def heeded(self) -> set[Instruction]:
        """The atomics and volatile loads whose values are read by some instruction."""
        watching = (i for i in self._code if _WATCHES.match(i.mnemonic))
        return {i for i in watching if names_in(i)[0] & self._readers.keys()}

    @cached_property
    def narrow_loops(self) -> list[tuple[Instruction, int, int]]:
        """Those that end only when 32 bits of a counter reach a 64-bit parameter.

        Each has its test, the parameter's number, and what the counter cannot reach.
        """
        setters: dict[str, list[Instruction]] = {}
        for i in self._code:
            for name in names_in(i)[0]:
                setters.setdefault(name, []).append(i)
        only = {
            name: each[0]
            for name, each in setters.items()
            if len(each) == 1 or {i.mnemonic for i in each} <= _WIDENS.keys()
        }
        given = {f"[{name}]": k for k, name in enumerate(self._program.parameters)}
        found = []
        for end, start in self._targets.items():
            test = only.get((self._code[end].guard or "").lstrip("!"))
            inside = range(start, end)
            if not (
                inside and test and re.fullmatch(r"setp\.\w+\.[su]64", test.mnemonic)
            ):
                continue
            if any(
                j not in range(start, end + 1) for k in inside for j in self._next(k)
            ):
                continue
            for a, b in permutations(filter(None, map(only.get, test.operands[1:])), 2):
                bits = _WIDENS.get(a.mnemonic)
                if bits and b.operands[-1] in given:
                    found.append((test, given[b.operands[-1]], 2**bits))
        return found

    @cached_property
    def unset(self) -> set[str]:
        """The registers that some path reads before it has set them."""
        bits = {name: k for k, name in enumerate(self._program.registers)}

        def named(names: set[str]) -> int:
            return sum(1 << bits[name] for name in names if name in bits)

        # Each run of instructions without a branch reads some first, and sets some.
        starts = {0, *self._targets.values()}
        starts |= {k + 1 for k in range(len(self._code)) if self._next(k) != [k + 1]}
        edges = sorted(starts | {len(self._code)})
        runs = []
        for start, end in pairwise(edges):
            reads = sets = 0
            for i in self._code[start:end]:
                targets, sources = names_in(i)
                reads |= named(sources) & ~sets
                sets |= 0 if i.guard else named(targets)
            runs.append((start, reads, sets, self._next(end - 1)))
        live, changed = dict.fromkeys(edges, 0), True
        while changed:
            changed = False
            for start, reads, sets, following in reversed(runs):
                for k in following:
                    reads |= live[k] & ~sets
                changed |= reads != live[start]
                live[start] = reads
        return {name for name, k in bits.items() if live[0] >> k & 1}

    def _next(self, place: int) -> list[int]:
        instruction = self._code[place]
        if place in self._targets:
            return [self._targets[place]] + [place + 1] * bool(instruction.guard)
        ends = instruction.mnemonic in ("ret", "exit", "trap") and not instruction.guard
        return [] if ends else [place + 1]


def names_in(instruction: Instruction) -> tuple[set[str], set[str]]:
    """Those that it sets, and those that it reads."""
    operands = instruction.operands or ("[",)
    own = not (operands[0][0] == "[" or _SETS_NOTHING.match(instruction.mnemonic))
    parts = operands[:own], (instruction.guard or "", *operands[own:])
    targets, sources = (set(_NAME.findall(" ".join(each))) for each in parts)
    return targets, sources


flow_of = lru_cache(maxsize=256)(Flow)

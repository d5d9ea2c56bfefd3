"""Turns the text of one PTX kernel into instructions, each with its source line.

Device functions are inlined as they are met, and each named array becomes its
address, so that what remains is one flat list that deals in registers and numbers.
"""

import re
from collections import ChainMap
from dataclasses import dataclass

from vecadd.simulator.errors import SimulatorError
from vecadd.simulator.variables import Variable, declared, place_globals, place_shared

_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<open>\{) | (?P<close>\})
      | \.loc\s+(?P<loc>[^\n]*)
      | (?P<label>[\w$]+)\s*:(?!:)
      | (?P<statement>[^;]*);
    )""",
    re.VERBOSE,
)
_INLINE = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_STATEMENT = re.compile(r"(?:@(!?\S+)\s+)?([\w.:]+)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,]+")
_NAME = re.compile(r"[%\w$]+")
PARAMETER_SPACING = 2**16  # between the addresses of a kernel's parameters
_MOST_INSTRUCTIONS = 200_000  # past this, calls are no longer inlined

Scope = ChainMap[str, str]


@dataclass(frozen=True, eq=False)
class Instruction:
    """`@guard mnemonic operands;`, compiled from source line `line`."""

    mnemonic: str
    operands: tuple[str, ...]
    guard: str | None
    line: int | None


@dataclass(frozen=True, eq=False)
class Program:
    """One kernel. `registers` maps each name to its bits; a predicate has 1.

    Its own shared arrays take `shared_bytes`; a launch may add more after them.
    Its blocks run in clusters of the shape `cluster`.
    """

    parameters: tuple[str, ...]
    registers: dict[str, int]
    instructions: tuple[Instruction, ...]
    labels: dict[str, int]
    variables: tuple[Variable, ...]
    shared_bytes: int
    local_bytes: int
    source: str
    cluster: tuple[int, ...] = (1,)

    def where(self, instruction: Instruction) -> str:
        """The instruction's source line, quoted for an error message."""
        lines = self.source.split("\n")
        if instruction.line is None or instruction.line > len(lines):
            return "  (the PTX gives no source line)"
        return f"  line {instruction.line}: {lines[instruction.line - 1].strip()}"


def parse(
    ptx: str, entry: str, source: str = "", places: dict[str, int] | None = None
) -> Program:
    """The kernel named `entry`. `source` is what it was compiled from.

    If its variables are in memory already, `places` has their addresses.
    """
    # Triton 3.9 numbers the lines of its inline PTX as if they were the source's.
    ptx = _INLINE.sub(lambda block: re.sub(r"\.loc\s.*", "", block[0]), ptx)
    text = _COMMENT.sub("", ptx)
    header = re.search(rf"\.entry\s+{re.escape(entry)}\s*\(([^)]*)\)[^{{]*", text)
    if header is None:
        raise SimulatorError(f"the PTX has no kernel named {entry!r}")
    shared, shared_bytes = place_shared(text)
    variables = place_globals(text) if places is None else ()
    addresses = shared | (places or {each.name: each.address for each in variables})

    parameters = _names(header[1])
    for k, name in enumerate(parameters):  # a large struct is read through its address
        moved = rf"(\bmov\.\w+\s+[%\w]+,\s*){re.escape(name)}(?=\s*;)"
        text = re.sub(moved, rf"\g<1>{k * PARAMETER_SPACING}", text)

    body = _Body(text, {name: str(address) for name, address in addresses.items()})
    body.read(header.end(), {}, calls=())
    return Program(
        tuple(parameters),
        body.registers,
        (*body.instructions, Instruction("ret", (), None, body.line)),
        body.labels,
        variables,
        shared_bytes,
        body.local_bytes,
        source,
        directive(ptx, entry, "reqnctapercluster") or (1,),
    )


def directive(ptx: str, entry: str, name: str) -> tuple[int, ...]:
    """The numbers of one that comes before the kernel's body, such as `.maxntid`."""
    header = ptx.partition(f".entry {entry}(")[2].partition("{")[0]
    found = re.search(rf"\.{name}\s+([\d, ]+)", header)
    return tuple(map(int, found[1].split(","))) if found else ()


def _names(parameters: str | None) -> list[str]:
    return re.findall(r"([\w$]+)(?:\[\d+\])?\s*(?:,|$)", (parameters or "").strip())


class _Body:
    """What has been read of a kernel so far."""

    def __init__(self, text: str, symbols: dict[str, str]) -> None:
        self._text, self._symbols = text, symbols
        self._copies = 0
        self._file: str | None = None
        self.line: int | None = None
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        self.registers: dict[str, int] = {}
        self.local_bytes = 0

    def read(
        self, position: int, bound: dict[str, str], calls: tuple[str, ...]
    ) -> None:
        """Take in the function whose opening brace is next, inside `calls`."""
        self._copies += 1
        suffix = f"#{self._copies}"  # each inlined copy has labels of its own
        scope = outermost = ChainMap(bound, self._symbols)
        while token := _TOKEN.match(self._text, position):
            position, statement = token.end(), token["statement"]
            if token["open"]:
                scope = scope.new_child()
            elif token["close"]:
                scope = scope.parents
                if len(scope.maps) == len(outermost.maps):
                    self._label("end" + suffix)
                    return
            elif token["loc"]:
                self._locate(token["loc"])
            elif token["label"]:
                self._label(token["label"] + suffix)
            elif statement.startswith("."):
                self._declare(statement, scope)
            elif parts := _STATEMENT.fullmatch(statement.strip()):
                self._take(parts, scope, suffix, calls)
        raise SimulatorError("the PTX ends before the kernel's closing brace")

    def _label(self, name: str) -> None:
        if name in self.labels:
            raise SimulatorError(f"the PTX defines the label {name} twice")
        self.labels[name] = len(self.instructions)

    def _locate(self, loc: str) -> None:
        """Follow the kernel's own file, not the headers inlined into it."""
        places = re.findall(r"(?:^|inlined_at\s+)(\d+)\s+(\d+)", loc)
        self._file = self._file or places[0][0]
        for file, line in places:
            if file == self._file and int(line):
                self.line = int(line)
                return

    def _declare(self, statement: str, scope: Scope) -> None:
        # A call's arguments are private to each thread, just as local arrays are.
        if array := declared(statement, "local|param"):
            self.local_bytes += -self.local_bytes % array.alignment
            scope[array.name] = str(self.local_bytes)
            self.local_bytes += array.size
        elif found := re.fullmatch(r"\.reg\s*\.[a-z]+(\d*)(x2)?\s+(.*)", statement):
            bits = int(found[1] or 1) * (2 if found[2] else 1)
            for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", found[3]):
                names = [f"{name}{i}" for i in range(int(count))] if count else [name]
                for each in names:  # other scopes may have used the same name
                    taken = each in self.registers
                    scope[each] = f"{each}${len(self.registers)}" if taken else each
                    self.registers[scope[each]] = bits

    def _take(
        self, parts: re.Match[str], scope: Scope, suffix: str, calls: tuple[str, ...]
    ) -> None:
        def resolve(text: str) -> str:
            return _NAME.sub(lambda m: scope.get(m[0], m[0]), "".join(text.split()))

        guard, mnemonic = parts[1] and resolve(parts[1]), parts[2]
        operands = tuple(_OPERAND.findall(resolve(parts[3])))
        if mnemonic in ("call", "call.uni") and not guard:
            return self._call(operands, calls)
        if mnemonic in ("bra", "bra.uni"):
            mnemonic, operands = "bra", (operands[0] + suffix,)
        elif mnemonic == "ret" and calls:
            mnemonic, operands = "bra", ("end" + suffix,)
        elif ".param" in mnemonic and any(re.match(r"\[\d", o) for o in operands):
            mnemonic = re.sub(r"\.param(::func)?", ".local", mnemonic)
        self.instructions.append(Instruction(mnemonic, operands, guard, self.line))

    def _call(self, operands: tuple[str, ...], calls: tuple[str, ...]) -> None:
        name = next(operand for operand in operands if operand[0] != "(")
        listed = r"\s*(?:\(([^)]*)\))?\s*"
        header = re.search(
            rf"\.func{listed}{re.escape(name)}\b{listed}(?:\.noreturn\s*)?(?=\{{)",
            self._text,
        )
        actual = re.findall(r"\d+", "".join(o for o in operands if o[0] == "("))
        if header and name not in calls and len(self.instructions) < _MOST_INSTRUCTIONS:
            formal = _names(header[1]) + _names(header[2])
            line = self.line
            bound = dict(zip(formal, actual, strict=True))
            self.read(header.end(), bound, (*calls, name))
            self.line = line
        else:
            mnemonic = "trap" if name == "__assertfail" else f"call {name}"
            self.instructions.append(
                Instruction(mnemonic, tuple(actual), None, self.line)
            )

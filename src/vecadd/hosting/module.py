"""Cuts the PTX of a whole program into its kernels and its variables."""

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property

from vecadd import simulator
from vecadd.compiling.binary import Binary, Parameter, parameter_sizes
from vecadd.compiling.cuda_source import parameter_names
from vecadd.hosting.building import Build
from vecadd.simulator.variables import place_globals

_FUNCTION = re.compile(
    r"^(?:\.\w+ +)?\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^;{]*\{", re.MULTILINE
)
_BRACE = re.compile(r"//.*|[{}]")
_SHARED = re.compile(r"^[.\w ]*\.shared\b.*?([\w$]+)(?:\[\d*\])?;", re.MULTILINE)
_WORD = re.compile(r"[\w$]+")


@dataclass(frozen=True, eq=False)
class Hosted(Binary):
    """A kernel whose variables are at `places` if those are given."""

    places: dict[str, int] | None = None

    @cached_property
    def signals_host(self) -> bool:
        """Whether it may hand data to a host that has not waited for its end."""
        return bool(
            re.search(
                r"(membar|fence|atom|st)[.\w]*\.sys|st\.volatile\.global", self.ptx
            )
        )

    @cached_property
    def program(self) -> simulator.Program:
        return simulator.parse(self.ptx, self.entry, self.source, self.places)


class Module:
    """The device code of `build`. `places` has the address of each of its variables.

    If that stays None, each kernel has variables of its own.
    """

    def __init__(self, build: Build) -> None:
        self._build = build
        ptx = re.split(r"(?m)^\s*\.section\b", build.ptx)[0]
        self._functions, rest = _split(ptx)
        self._rest = rest.replace(".attribute(.managed)", "")
        self._files = dict(re.findall(r'\.file\s+(\d+) "(.*?)"', build.ptx))
        self._kernels: dict[str, Hosted] = {}
        self.variables = place_globals(self._rest)
        self.places: dict[str, int] | None = None

    def kernel(self, entry: str) -> Hosted:
        """With the functions that it calls, and only their own shared arrays."""
        if entry not in self._kernels:
            self._kernels[entry] = self._cut(entry)
        return self._kernels[entry]

    def _cut(self, entry: str) -> Hosted:
        words, reached = set(), [entry]
        for name in reached:
            words |= set(_WORD.findall(self._functions[name]))
            reached += sorted(words & self._functions.keys() - set(reached))
        rest = _SHARED.sub(lambda m: m[0] if m[1] in words else "", self._rest)
        ptx = "\n".join([rest, *(self._functions[name] for name in reached)])
        first = re.search(r"\.loc\s+(\d+) (\d+)", self._functions[entry])
        file, source = self._build.text_of(self._files[first[1]]) if first else ("", "")
        sizes, name = parameter_sizes(ptx, entry), plain_name(entry)
        lines = source.split("\n")[int(first[2]) - 1 if first else 0 :][:40]
        names = parameter_names("\n".join(lines), re.sub(r"<.*|\w+::", "", name))
        parameters = tuple(
            Parameter(
                (len(names) == len(sizes) and names[k]) or f"parameter {k + 1}", size
            )
            for k, size in enumerate(sizes)
        )
        cubin = self._build.cubin
        return Hosted(
            name, source, entry, ptx, cubin, parameters, file=file, places=self.places
        )


def _split(ptx: str) -> tuple[dict[str, str], str]:
    """The text of each function, and all that lies between them."""
    functions, rest, end = {}, "", 0
    while head := _FUNCTION.search(ptx, end):
        rest, depth = rest + ptx[end : head.start()], 1
        for brace in _BRACE.finditer(ptx, head.end()):
            if not (depth := depth + (brace[0] == "{") - (brace[0] == "}")):
                break
        functions[head[1]] = ptx[head.start() : (end := brace.end())]
    return functions, rest + ptx[end:]


def plain_name(mangled: str) -> str:
    """As the source has it, with any template arguments that are short."""
    command = ["c++filt", "--no-params", mangled]
    name = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    name = name.strip().replace("(anonymous namespace)::", "")
    return name if len(name) <= 60 else name.partition("<")[0].rpartition("::")[2]

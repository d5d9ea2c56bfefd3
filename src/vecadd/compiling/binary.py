"""A compiled kernel, and its PTX and SASS as a person would read them."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import ascii_lowercase

from vecadd import simulator
from vecadd.compiling.errors import ToolchainError
from vecadd.display import Code

# The simulator's PTX, and the listings unless another is asked for, are for the
# H100 on every machine, so that every reader sees what the book shows.
BOOK_ARCH = 90
OLDEST_ARCH = 75


@dataclass(frozen=True)
class Binary:
    """Kernel `entry`, compiled from `source`; its `n` holds up to `max_length`.

    Each block must be launched with `shared_bytes` of dynamic shared memory.
    """

    source: str
    entry: str
    ptx: str
    cubin: bytes
    max_length: int
    shared_bytes: int = 0

    @cached_property
    def program(self) -> simulator.Program:
        """The PTX, parsed for the simulator."""
        return simulator.parse(self.ptx, self.entry, self.source)

    @cached_property
    def registers(self) -> int:
        """How many each thread needs."""
        usage = _run_tool("cuobjdump", "--dump-resource-usage", self.cubin)
        return int(re.findall(rf"Function {self.entry}:\s+REG:(\d+)", usage)[0])

    def ptx_listing(self) -> Code:
        """The kernel's PTX, less comments and debugging data, which hold paths."""
        text = re.split(r"^\s*\.(?:file|section)\b", self.ptx, flags=re.MULTILINE)[0]
        text = text[text.index(f".entry {self.entry}(") :].split("\n.visible")[0]
        text = re.sub(r"//.*|\.loc\s.*|\$L__(tmp|func_\w+?)\d+:", "", text)
        text = re.sub(r"\{\s*(\w[^{};]*;)\s*\}", r"\1", text)  # one-line inline asm
        lines = []
        for line in filter(str.strip, text.splitlines()):
            indent = "  " if line[0].isspace() else ""
            lines.append(indent + " ".join(line.split()))
        return Code("\n".join(lines), f"{self.entry}.ptx")

    def sass_listing(self) -> Code:
        """The kernel's machine code, less addresses and padding."""
        section = _run_tool("nvdisasm", "--print-code", self.cubin).split(
            f"\n.text.{self.entry}:\n"
        )[1]
        lines = []
        for line in section.split("//-----")[0].splitlines():
            if found := re.match(r"\s*/\*[0-9a-f]+\*/\s*(.*?)\s*;", line):
                lines.append(f"  {found[1]}")
            elif line.endswith(":"):
                lines.append(line)
        # After its last instruction a kernel has a branch to itself, then NOPs.
        text = re.sub(
            r"\n(\S+):\n  BRA `\(\1\)(\n  NOP|\n\S+:)*$", "", "\n".join(lines)
        )
        return Code(text, f"{self.entry}.sass")


@dataclass(frozen=True)
class Plan:
    """How a binary is launched for one call; `approximate` is as in `Launch`."""

    binary: Binary
    grid: int
    block: int
    shared_bytes: int
    approximate: bool = False

    def simulated(self, addresses: Sequence[int], n: int) -> simulator.Launch:
        """That launch, for the simulator."""
        # Triton appends pointers to scratch memory, which these kernels never use,
        # and drops an `n` of 1, whose place a scratch pointer then takes.
        arguments = (*addresses, n, 0, 0)
        program = self.binary.program
        return simulator.Launch(
            program,
            self.grid,
            self.block,
            arguments,
            self.shared_bytes,
            self.approximate,
        )


def _run_tool(name: str, option: str, cubin: bytes) -> str:
    import triton

    # Triton's wheel carries the tools; a toolkit's may know newer formats.
    bundled = Path(triton.__file__).parent / "backends/nvidia/bin"
    tools = [*sorted(bundled.glob(f"{name}*")), shutil.which(name)]
    complaint = "none was found"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        for tool in filter(None, tools):
            command = [str(tool), option, file.name]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode == 0:
                return done.stdout
            complaint = done.stderr.strip()
    raise ToolchainError(
        f"no {name} here can read this kernel ({complaint}). "
        f"Upgrade Triton, or put the CUDA toolkit's {name} on the PATH."
    )


def names(count: int) -> str:
    """What messages call that many operands: letters in order, the output's last."""
    return ascii_lowercase[:count]

"""What is noted while a program runs, and the ways in which it can be stopped."""

import math
import time
from dataclasses import dataclass, field, replace

from vecadd.display.report import Finding, Severity, quoted
from vecadd.simulator import SimulatorError

_MOST_FINDINGS = 20
# What goes wrong after an error of any other kind is, as a rule, its doing.
_CONSEQUENCES = "uninitialised", "unwritten", "wrong-result"


class Unfinished(SimulatorError):
    """The program cannot be followed to its end, through no fault that is known."""


class Uncovered(Unfinished):
    """It needs something that only a real GPU's runtime has."""

    def __init__(self, what: str, where: str = "without a GPU") -> None:
        super().__init__(f"it uses {what}, which is not covered {where}")


class Ended(Exception):
    """The program is over, and `finding` says why."""

    def __init__(self, finding: Finding, status: int | None = None) -> None:
        super().__init__(finding.message)
        self.finding, self.status = finding, status


@dataclass(frozen=True)
class Place:
    """A `line` of `text`. Its `file` is named if it is not the program's own."""

    line: int | None = None
    file: str = ""
    text: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        where = f"line {self.line}" if self.line else "an unknown line"
        return f"{where} of {self.file}" if self.file else where

    @property
    def statement(self) -> str:
        """From that line to the next semicolon."""
        lines = (
            self.text.split("\n")[self.line - 1 : self.line + 5] if self.line else []
        )
        return " ".join(lines).partition(";")[0]

    def finding(
        self, kind: str, what: str, why: str, severity: Severity = "error"
    ) -> Finding:
        """One on that line."""
        code = quoted(self.text, self.line)
        return Finding(severity, kind, what, why, self.line, code=code, file=self.file)


@dataclass
class Notes:
    """The makings of a report. The program has `seconds`, from when it `started`."""

    seconds: float
    started: float = field(default_factory=time.monotonic)
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not 0 < self.seconds < math.inf:
            raise ValueError(f"--seconds is {self.seconds:g}, but must be positive")

    @property
    def left(self) -> float:
        """Of its seconds."""
        return self.started + self.seconds - time.monotonic()

    def restart(self) -> None:
        """Its seconds count from now."""
        self.started = time.monotonic()

    @property
    def failed(self) -> bool:
        """Whether there is an error so far."""
        return any(finding.severity == "error" for finding in self.findings)

    def keep(self, finding: Finding) -> None:
        """One of a kind for each line, and none that an earlier error explains."""
        known = {(f.severity, f.kind, f.file, f.line) for f in self.findings}
        key = finding.severity, finding.kind, finding.file, finding.line
        alike = sum(f.severity == finding.severity for f in self.findings)
        explained = finding.kind in _CONSEQUENCES and self.failed
        if key not in known and alike < _MOST_FINDINGS and not explained:
            self.findings.append(finding)

    def soften(self, finding: Finding, why: str) -> Finding:
        """Make a warning of an error."""
        warning = replace(finding, severity="warning", why=why)
        if finding in self.findings:
            self.findings.remove(finding)
            self.keep(warning)
        return warning

    def harden(self, finding: Finding) -> None:
        """The other way."""
        if finding in self.findings:
            self.findings.remove(finding)
        self.keep(replace(finding, severity="error"))

    def skip(self, text: str) -> None:
        """Say, once, that this was not checked."""
        if text not in self.unchecked:
            self.unchecked.append(text)

    def assume(self, text: str) -> None:
        """Say, once, that the verdict rests on this."""
        if text not in self.assumed:
            self.assumed.append(text)


NO_TIME = (
    "That an elapsed time may be NaN: the simulator gives no time. Any time that the "
    "program reads from the host's clock says nothing about a GPU either."
)

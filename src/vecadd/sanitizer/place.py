"""A line of host code."""

from dataclasses import dataclass, field

from vecadd.display.report import Finding, Severity, quoted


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
        """The text from this line to the next semicolon."""
        lines = (
            self.text.split("\n")[self.line - 1 : self.line + 5] if self.line else []
        )
        return " ".join(lines).partition(";")[0]

    def finding(
        self, kind: str, what: str, why: str, severity: Severity = "error"
    ) -> Finding:
        """A finding on this line."""
        code = quoted(self.text, self.line)
        return Finding(severity, kind, what, why, self.line, code=code, file=self.file)

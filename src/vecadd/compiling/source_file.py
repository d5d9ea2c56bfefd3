"""Reads a kernel's source as people's editors save it."""

import codecs
from pathlib import Path

from vecadd.compiling.errors import CompileError
from vecadd.display import Code

MAX_BYTES = 10**6


def read_source(path: Path) -> Code:
    """The file's text, whatever its encoding and its line endings."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    _require_small(path.name, path.stat().st_size)
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Outside comments and strings, source is ASCII in any encoding of single bytes.
    return tidy(data.decode("utf-16" if wide else "utf-8", "replace"), path.name)


def tidy(text: str, filename: str) -> Code:
    """The text with no byte-order mark, and a plain newline after each line."""
    _require_small(filename, len(text.encode(errors="replace")))
    if "\0" in text:
        raise CompileError(f"{filename} holds NUL bytes, so it is not source text")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return Code(text, filename)


def _require_small(filename: str, size: int) -> None:
    if size > MAX_BYTES:
        raise CompileError(
            f"{filename} has {size:,} bytes, and the limit for a source is 1 MB "
            f"({MAX_BYTES:,} bytes). Cut it down to the kernel and what it uses."
        )

"""Finds the kernel in a CUDA file, and leaves out all that it does not need.

NVRTC takes no host code. So the file is cut into its top-level declarations, and
those that the kernel cannot reach are blanked, which keeps every line's number.
"""

import re
from dataclasses import dataclass

from vecadd.compiling.declarations import Piece, reachable, split
from vecadd.compiling.errors import CompileError

SIGNATURE = "__global__ void add(const T* a, const T* b, T* c, long long n)"

_LITERAL = (
    r'\bR"(\w{0,16})\(.*?(?:\)\1"|\Z)'  # a raw string
    r'|"(?:\\.|[^"\\\n])*"?'
    r"|(?<!\w)'(?:\\.|[^'\\\n])*'?"
)
_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_DISABLED = re.compile(r"(?m)(?<=^#if 0)[ \t]*\n(?:(?!\s*#\s*(?:if|el|endif)).*\n)*")
_INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]*)[>"]')
_NVRTC_HEADERS = re.compile(r"cuda_(fp16|bf16|fp8)\.h")


@dataclass(frozen=True)
class Declaration:
    """A kernel, with the `text` that NVRTC is to compile.

    It is `generic` if it still needs its element type. `left_out` are the includes
    that were blanked.
    """

    name: str
    generic: bool
    text: str
    left_out: tuple[str, ...]


def without_comments(source: str) -> str:
    """The source with spaces for its comments, and every line where it was."""
    pattern = rf"{_LITERAL}|({_COMMENT})"
    return re.sub(
        pattern, lambda m: _blank(m) if m[2] else m[0], source, flags=re.DOTALL
    )


def tokens(source: str) -> list[str]:
    """The words and signs of the source: all of it but comments and layout."""
    text = re.sub(r"(?m)^[ \t]*#.*", r"\g<0> \\n", without_comments(source))
    return re.findall(r'"(?:\\.|[^"\\\n])*"|\w+|[-+&|<>=]{2}|\S', text)


def find_kernel(source: str, name: str | None) -> Declaration:
    """The kernel called `name`, or the only one. A name may give template arguments."""
    source = _DISABLED.sub(_blank, without_comments(source))
    bare = re.sub(_LITERAL, _blank, source, flags=re.DOTALL)
    pieces = list(split(_DIRECTIVE.sub(_blank, bare)))
    kernels: dict[str, list[Piece]] = {}
    for piece in pieces:
        if "__global__" in piece.code:
            declared = Piece(0, 0, piece.code.split("__global__")[1], "")
            kernels.setdefault(declared.function or "", []).append(piece)
    chosen = _choose(list(kernels), name)

    kept = reachable(pieces, kernels[chosen], _DIRECTIVE.findall(bare))
    text, left_out = _keep_only(source, bare, [p for p in pieces if p not in kept])
    first, name = kernels[chosen][0], name or chosen
    template = re.search(r"\btemplate\s*<\s*(\w+)", first.code.split("__global__")[0])
    generic = bool(template and template[1] in ("typename", "class"))
    if template and not generic and "<" not in name:
        name += "<>"  # its parameters may all have defaults
    qualified = name if "::" in name.split("<")[0] else first.namespace + name
    return Declaration(qualified, generic and "<" not in name, text, left_out)


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])


def _choose(kernels: list[str], name: str | None) -> str:
    if not kernels:
        raise CompileError(f"the source has no kernel. One looks like\n  {SIGNATURE}")
    if name is None and len(kernels) == 1:
        return kernels[0]
    bare = re.sub(r"<.*|\w+::", "", name or "")
    if bare not in kernels:
        asked = "no name was given" if name is None else f"none is named {name!r}"
        raise CompileError(
            f"the source's kernels are {', '.join(kernels)}, and {asked}. "
            "Choose one with name=, or with --name on a command line."
        )
    return bare


def _keep_only(
    source: str, bare: str, dropped: list[Piece]
) -> tuple[str, tuple[str, ...]]:
    """The source less `dropped` and the host's includes; and those includes."""
    letters = list(source)
    for piece in dropped:
        letters[piece.start : piece.end] = re.sub(
            r"[^\n]", " ", source[piece.start : piece.end]
        )
    left_out = []
    for directive in _DIRECTIVE.finditer(bare):
        span = slice(*directive.span())
        include = _INCLUDE.match(source[span])
        line = source[span]
        if include and not _NVRTC_HEADERS.fullmatch(include[1]):
            left_out.append(include[1])
            line = re.sub(r"[^\n]", " ", line)
        letters[span] = line
    return "".join(letters), tuple(left_out)

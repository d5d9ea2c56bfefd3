"""Blanks the parts of C++ that hide its structure. Every line stays where it was."""

import re

_LITERAL = (
    r'\bR"(\w{0,16})\(.*?(?:\)\1"|\Z)'  # a raw string
    r'|"(?:\\.|[^"\\\n])*"?'
    r"|(?<!\w)'(?:\\.|[^'\\\n])*'?"
)
_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_DISABLED = re.compile(r"(?m)(?<=^#if 0)[ \t]*\n(?:(?!\s*#\s*(?:if|el|endif)).*\n)*")


def blank(text: str) -> str:
    """Spaces for all but the newlines."""
    return re.sub(r"[^\n]", " ", text)


def without_comments(source: str) -> str:
    """The source with spaces for its comments."""
    pattern = rf"{_LITERAL}|({_COMMENT})"
    return re.sub(
        pattern, lambda m: blank(m[0]) if m[2] else m[0], source, flags=re.DOTALL
    )


def with_plain_spaces(source: str) -> str:
    """Code that is pasted from a web page has no-break spaces. Strings keep them."""
    pattern = rf"{_LITERAL}|{_COMMENT}|(\xa0)"
    return re.sub(pattern, lambda m: " " if m[2] else m[0], source, flags=re.DOTALL)


def without_disabled(source: str) -> str:
    """Source that has no comments, with spaces for what is under `#if 0`."""
    return _DISABLED.sub(lambda m: blank(m[0]), source)


def without_literals(source: str) -> str:
    """Source that has no comments, with spaces for its strings and characters."""
    return re.sub(_LITERAL, lambda m: blank(m[0]), source, flags=re.DOTALL)


def without_directives(bare: str) -> str:
    """Source that has no literals either, with spaces for the preprocessor's lines."""
    return _DIRECTIVE.sub(lambda m: blank(m[0]), bare)


def directives(source: str) -> list[tuple[int, int]]:
    """Where the preprocessor's lines start and end, in source with no comments."""
    return [found.span() for found in _DIRECTIVE.finditer(without_literals(source))]


def tokens(source: str) -> list[str]:
    """The words and signs of the source: all of it but comments and layout."""
    text = re.sub(r"(?m)^[ \t]*#.*", r"\g<0> \\n", without_comments(source))
    return re.findall(r'"(?:\\.|[^"\\\n])*"|\w+|[-+&|<>=]{2}|\S', text)


def listed(text: str) -> list[str]:
    """The items of the bracketed list that `text` starts with."""
    items, depth, start = [], 0, 1
    for sign in re.finditer(r"<<|[][(){}<>,]", text):
        depth += (sign[0] in ("(", "[", "{", "<")) - (sign[0] in ")]}>")
        if depth == 0 or (depth == 1 and sign[0] == ","):
            items.append(text[start : sign.start()].strip())
            start = sign.end()
        if depth == 0:
            break
    return [item for item in items if item not in ("", "void")]

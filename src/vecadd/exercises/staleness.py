"""Notices an answer that is older than its cell.

When a notebook's cell fails, its variables keep their old values. The next cell would
then grade what the reader has just replaced.
"""

import ast
import inspect
import linecache
import re
import sys
from types import FunctionType
from typing import Any

from vecadd.compiling.python_source import binds, tree_of
from vecadd.exercises.grade import Point
from vecadd.kinds.cuda_cell import Uncompiled
from vecadd.launching.torch_private import decorated


def why_stale(answer: Any) -> Point | None:
    """The point that it misses, if the last run of its cell did not make it."""
    if isinstance(answer, Uncompiled):
        return Point("it compiles", False, f"\n{answer.message}")
    if name := next(filter(None, map(_outdated, _with_helpers(answer))), None):
        detail = (
            f"the last run of the cell that defines {name} ended in an error, so this "
            "is an older version. Mend that cell, and run it again"
        )
        return Point("its cell runs", False, detail)
    return None


def defining_text(function: Any) -> str:
    """The whole cell or file in which a Python or a Triton function was written."""
    plain = _plain(function)
    return "".join(linecache.getlines(plain.__code__.co_filename)) if plain else ""


def _plain(function: Any) -> FunctionType | None:
    function = decorated(getattr(function, "jit_function", function))
    if type(function).__module__.startswith("triton."):
        return _plain(getattr(function, "fn", None))
    function = inspect.unwrap(function) if callable(function) else None
    return function if isinstance(function, FunctionType) else None


def _with_helpers(answer: Any) -> list[FunctionType]:
    """It, and the functions beside it that it names, and that those name."""
    found = list(filter(None, [_plain(answer)]))
    for function in found:
        for name in function.__code__.co_names:
            other = _plain(function.__globals__.get(name))
            if other and other.__globals__ is function.__globals__:
                found += [other] * (other not in found)
    return found


def _outdated(function: FunctionType) -> str | None:
    """Its name, if a later cell was to replace it and has not."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    name, own = function.__name__, defining_text(function).strip()
    if not shell or _plain(shell.user_ns.get(name)) is not function:
        return None
    history = getattr(shell.history_manager, "input_hist_parsed", ())
    cells = [cell.strip() for cell in reversed(history)]
    if not own or own not in cells:
        return None
    since = (_how_bound(name, cell) for cell in cells[: cells.index(own)])
    return name if next(filter(None, since), None) == "def" else None


def _how_bound(name: str, cell: str) -> str | None:
    """By a "def", or in some "other" way, such as going back to an older version."""
    try:
        found = [s for s in tree_of(cell).body if name in binds(s)]
    except SyntaxError:
        return "def" if re.search(rf"(?m)^ *def +{name}\b", cell) else None
    if not found:
        return None
    return "def" if isinstance(found[-1], ast.FunctionDef) else "other"

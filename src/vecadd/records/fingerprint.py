"""A short hash that changes whenever the code behind a measurement does."""

import ast
import hashlib
import inspect
import json
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from vecadd.compiling import python_source

# How a kernel is launched or simulated, how a contender is named and checked, and
# how a table is drawn are no part of a method.
_NOT_FOLLOWED = (
    *(
        "vecadd.compiling",
        "vecadd.launching",
        "vecadd.kinds",
        "vecadd.simulator",
        "vecadd.checking",
    ),
    *("vecadd.timing.contenders", "vecadd.display"),
)


def fingerprint(thing: object) -> str:
    """Of a kernel, or of a function with all that it names in this package.

    That takes in its kernels, timers and constants, but not comments, docstrings,
    annotations or error messages.
    """
    text = json.dumps(_describe(thing, set()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _describe(thing: Any, seen: set[object]) -> object:
    if hasattr(type(thing), "_identity"):
        return thing._identity()
    if isinstance(thing, int | float | str | slice):
        return repr(thing)
    if isinstance(thing, dict):
        thing = list(thing.items())
    if isinstance(thing, tuple | list):
        return [_describe(item, seen) for item in thing]
    if not callable(thing):
        return None
    thing = inspect.unwrap(thing)
    if not (inspect.isfunction(thing) or inspect.isclass(thing)) or thing in seen:
        return None
    seen.add(thing)
    module = inspect.getmodule(thing)
    if module is None:
        return None
    if module.__name__.startswith(_NOT_FOLLOWED):
        return None
    if len(seen) > 1 and not module.__name__.startswith("vecadd."):
        return None
    if thing.__name__ == "<lambda>":
        return _describe_lambda(thing, module, seen)
    definition: Any = python_source.parse(inspect.getsource(thing)).body[0]
    named = [_describe(value, seen) for value in _named(definition.body, module)]
    defaults = _describe(getattr(thing, "__defaults__", None), seen)
    closure = [_describe(value, seen) for value in _enclosed(thing)]
    return (
        python_source.outline(definition),
        [n for n in named if n],
        defaults,
        *closure,
    )


def _describe_lambda(thing: Any, module: ModuleType, seen: set[object]) -> object:
    """Its source is part of some statement, so it is looked for in its module's."""
    found = [
        node
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Lambda) and node.lineno == thing.__code__.co_firstlineno
    ]
    values = [*_named(found, module), *_enclosed(thing)]
    return python_source.outline(found), [_describe(value, seen) for value in values]


def _enclosed(thing: Any) -> list[object]:
    """The values that a function took from the one that made it."""
    return [cell.cell_contents for cell in getattr(thing, "__closure__", None) or ()]


def _named(body: Sequence[ast.AST], module: ModuleType) -> Iterator[object]:
    """The globals that the statements use, and those of our modules that they use."""
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Name):
            value = vars(module).get(node.id)
            # A constant is named in capitals. Any other dict is a cache.
            if not isinstance(value, dict) or node.id.isupper():
                yield value
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = vars(module).get(node.value.id)
            if inspect.ismodule(owner) and owner.__name__.startswith("vecadd."):
                yield getattr(owner, node.attr, None)

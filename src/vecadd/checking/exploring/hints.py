"""Finds the numbers at which some code may behave differently: its own constants."""

import inspect
import re
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from vecadd.checking.exploring.coverage import Coverage
from vecadd.checking.trial import Trial
from vecadd.display.report import quoted
from vecadd.ptx.dependence import computed_from
from vecadd.ptx.instructions import Constant, Instruction

_LEAST, _MOST = 4, 2**21
_ON_INTEGERS = re.compile(
    r"(setp|add|sub|mul|mad|min|max|div|rem|and|sh[lr])\.\S*[bsu]\d+$"
)
_MOST_FUNCTIONS = 24


def kernel_hints(coverage: Coverage, typical: Trial) -> list[int]:
    """The constants that decide the open goals. Those of loops come first.

    A loop's step often comes from the launch, so its shapes are hints too.
    """
    found: list[int] = []
    goals = coverage.open_goals().items()
    for goal, (binary, at) in sorted(goals, key=lambda x: x[0].kind != "repeat"):
        if goal.kind in ("line", "store"):  # a guard that leads there is open too
            continue
        code = binary.program.instructions
        is_loop = at.jump is not None and at.jump <= at.place
        body = code[at.jump : at.place + 1] if is_loop else [at]
        tests = [i for i in body if i is at or (i.guard and i.jump is not None)]
        deciding = computed_from(
            binary.program, (i.guard.name for i in tests if i.guard)
        )
        if any(re.match(r"setp\.\S*f\d", i.mnemonic) for i in deciding):
            continue  # values decide it, and not sizes
        found += [number for i in deciding for number in _constants(i)]
        # The compiler turns a division by a constant into a multiplication.
        text = quoted(binary.source, goal.line)
        found += map(int, re.findall(r"(?<![\w.])\d+(?![.\w])", text))
        for run in typical.runs if is_loop else ():
            grid, block = run.launch.grid, run.launch.block
            found += block.size, grid.size, grid.size * block.size
    return [n for n in dict.fromkeys(found) if _LEAST <= n <= _MOST]


def _constants(i: Instruction) -> Iterator[int]:
    if not _ON_INTEGERS.match(i.mnemonic):
        return
    for value in (x.integer for x in i.inputs if isinstance(x, Constant)):
        if value is None:
            continue
        if i.mnemonic.startswith("sh"):
            yield 2 ** min(value, 64)
        elif i.mnemonic.startswith("and"):
            yield (value & -value) if value % 2 == 0 else value + 1
        else:
            yield abs(value)


def host_hints(run: Callable[..., Any]) -> list[int]:
    """The integer constants of a host function, and of the functions that it names."""
    found: set[int] = set()
    functions = [inspect.unwrap(getattr(run, "func", run))]
    package = str(getattr(functions[0], "__module__", "")).partition(".")[0]
    for function in functions:
        if not isinstance(function, FunctionType) or len(functions) > _MOST_FUNCTIONS:
            continue
        for value in _values_named_by(function):
            if type(value) is int:
                found.add(value)
                continue
            # A subclass of torch.autograd.Function has its code in these two methods.
            members = [getattr(value, name, None) for name in ("forward", "backward")]
            for each in [value, *members]:
                is_new = isinstance(each, FunctionType) and each not in functions
                if is_new and not _is_a_library(each.__module__, package):
                    functions.append(each)
    return sorted(n for n in found if _LEAST <= n <= _MOST)


def _values_named_by(function: FunctionType) -> Iterator[Any]:
    codes = [function.__code__]
    yield from function.__defaults__ or ()
    yield from inspect.getclosurevars(function).nonlocals.values()
    for code in codes:
        codes += [x for x in code.co_consts if isinstance(x, CodeType)]
        for x in code.co_consts:
            yield from x if isinstance(x, tuple | frozenset) else [x]
        for value in map(function.__globals__.get, code.co_names):
            if isinstance(value, int | FunctionType | type):
                yield value
            elif not isinstance(value, ModuleType) and isinstance(value, tuple | list):
                yield from value


def _is_a_library(module: str | None, own_package: str) -> bool:
    package = str(module).partition(".")[0]
    return package != own_package and package in ("torch", "triton", "vecadd", "numpy")

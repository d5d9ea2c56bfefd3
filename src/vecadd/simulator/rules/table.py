"""The table of rules.

A rule must match the whole mnemonic. An instruction with a modifier that no rule
spells out is therefore refused, not approximated.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from vecadd.simulator.numbers import Array

INTEGER = r"(?P<t>[su](?:16|32|64))"
BITS = r"(?P<t>b(?:16|32|64))"

UFUNCS: dict[str, Callable[..., Array]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"min": np.minimum, "max": np.maximum, "neg": np.negative, "abs": np.abs},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"not": np.invert, "eq": np.equal, "ne": np.not_equal},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
}


@dataclass(frozen=True)
class Meaning:
    """`function` takes arrays of the `sources` types and gives one of `result`.

    If it `carries`, its last source is the carry flag, and the top half of its result.
    """

    result: str
    sources: tuple[str, ...]
    function: Callable[..., Array]
    carries: bool = False


Rule = Callable[..., Meaning]
RULES: list[tuple[re.Pattern[str], Rule]] = []


def rule(*patterns: str) -> Callable[[Rule], Rule]:
    """Register a function, which is given the named groups that matched."""

    def register(build: Rule) -> Rule:
        RULES.extend((re.compile(pattern), build) for pattern in patterns)
        return build

    return register


@cache
def meaning(mnemonic: str) -> Meaning | None:
    """The meaning of `mnemonic`, or None if there is no rule for it."""
    for pattern, build in RULES:
        if match := pattern.fullmatch(mnemonic):
            return build(**{k: v for k, v in match.groupdict().items() if v})
    return None

"""Two private parts of torch.compile, and what serves if a later torch moves them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any


class _NoGuards:
    """Recognises nothing, so each call is checked afresh: slower, but as right."""

    def __init__(self, *tensors: object, **options: object) -> None:
        pass

    def check(self, *tensors: object) -> bool:
        return False


def _find_guards() -> Any:
    try:
        from torch._C._dynamo.guards import TensorGuards
    except ImportError:
        return _NoGuards
    return TensorGuards


TensorGuards = _find_guards()


def never_compile(*functions: Callable[..., object]) -> None:
    """Keep torch.compile out of these, and of all that they call, at no cost a call.

    When it gives up on a caller and runs that as Python, it still tries the callees.
    """
    with suppress(ImportError, AttributeError):
        from torch._C._dynamo import eval_frame

        skip = eval_frame._FrameAction.SKIP
        for function in functions:
            strategy = eval_frame._FrameExecStrategy(skip, skip)
            eval_frame.set_code_exec_strategy(function.__code__, strategy)

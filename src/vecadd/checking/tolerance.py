"""How far from the reference a result may be, and still be right."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Change = Callable[[Tensor], Tensor]  # what is done to each argument
Again = Callable[[Change], Tensor | None]  # the reference's result after that, if any

# In units of the last place. A float32 kernel rounds at every step of a long sum. A
# narrower one works in float32 as a rule, and rounds a few times at most.
_ROUNDINGS = {4: 256, 8: 256, 2: 2}
_DRAWS = 3


def differs(
    actual: Tensor, expected: Tensor, rtol: float = 0, atol: float = 0
) -> Tensor:
    """Where they are further apart than that, or else in any bit. NaNs are alike."""
    if actual.is_complex():
        pair = (torch.view_as_real(x.resolve_conj()) for x in (actual, expected))
        return differs(*pair, rtol, atol).any(-1)  # type: ignore[call-arg, arg-type]
    if not (actual.is_floating_point() or rtol or atol):
        return actual.long() != expected.long()
    if actual.is_floating_point():
        expected = expected.to(actual.dtype)
    if actual.itemsize == 1 or rtol or atol:
        wide = (
            torch.float32
            if actual.is_floating_point() and actual.itemsize < 8
            else torch.float64
        )
        actual, expected = actual.to(wide), expected.to(wide)
    if rtol or atol:
        return ~torch.isclose(actual, expected, rtol, atol, equal_nan=True)
    unequal = (actual != expected) | (actual.signbit() != expected.signbit())
    return unequal & ~(actual.isnan() & expected.isnan())


def wider_than(dtype: torch.dtype) -> list[Change]:
    """Changes that convert floating-point arguments to each wider type."""
    wider = (torch.float32, torch.float64) if dtype.is_floating_point else ()
    return [_widened(each) for each in wider if each.itemsize > dtype.itemsize]


def beyond_rounding(
    actual: Tensor, expected: Tensor, again: Again, scale: float
) -> Tensor:
    """Where `actual` is off by more than rounding can explain.

    Three things are allowed for: the result's own last digits, how far the reference
    is from its float64 run, and how far it moves when its arguments change in their
    last digits. That is what lets a sum be added up in another order, even where its
    terms cancel. If the result itself gives no idea of its terms, they may be taken to
    be of that `scale`.
    """
    if actual.is_complex():
        return differs(actual, expected, rtol=1e-4, atol=1e-5)
    if not actual.is_floating_point():
        return differs(actual, expected)
    info = torch.finfo(actual.dtype)
    # A float8's last digit is so coarse that only a near tie may go the other way.
    coarse = actual.itemsize == 1
    noise = 2.0**-9 if coarse else _ROUNDINGS[actual.itemsize] * info.eps
    wrong = differs(actual, expected, rtol=min(noise, 2 * info.eps))
    if not wrong.any():
        return wrong

    def rounded(x: Tensor) -> Tensor:
        return (x.to(actual.dtype) if coarse else x).double()

    exact = again(_widened(torch.float64))
    widening = exact is not None and exact.shape == expected.shape
    exact = rounded(exact if widening and exact is not None else expected)
    finite = exact.nan_to_num(0, 0, 0).abs()
    allowed = noise * finite + info.smallest_normal * info.eps * (not coarse)
    allowed += min(noise / 2, 16 * info.eps) * finite.mean()
    allowed += (1 if coarse else 4) * (rounded(expected) - exact).nan_to_num(
        0, 0, 0
    ).abs()
    allowed += scale * noise * (1 if actual.itemsize < 4 else 16)
    moved = torch.zeros_like(allowed)
    for draw in range(2 * _DRAWS):
        if not (
            wrong := wrong & ~((actual.double() - exact).abs() <= allowed + moved)
        ).any():
            return wrong
        varied = again(_nudged(noise * (-1) ** draw, draw // 2, widening))
        if varied is not None and varied.shape == exact.shape:
            moved = moved.maximum((rounded(varied) - exact).nan_to_num(0, 0, 0).abs())
    wrong &= ~((actual.double() - exact).abs() <= allowed + moved)
    return wrong & differs(actual, exact)  # it may have overflowed just as that would


@cache
def _widened(dtype: torch.dtype) -> Change:
    def widen(x: Tensor) -> Tensor:
        return (
            x.to(dtype) if x.is_floating_point() and x.itemsize < dtype.itemsize else x
        )

    return widen


@cache
def _nudged(amount: float, draw: int, widening: bool) -> Change:
    def nudge(x: Tensor) -> Tensor:
        if not x.is_floating_point():
            return x
        # Equal values stay equal, and whole ones whole: they may be masks or indices.
        wide = x.detach().double()
        scatter = torch.sin(wide.frexp()[0] * (1e7 + 1234567 * draw)) * (
            wide != wide.round()
        )
        changed = wide * (1 + 2 * amount * scatter.nan_to_num(0))
        return changed.to(torch.float64 if widening else x.dtype).requires_grad_(
            x.requires_grad
        )

    return nudge

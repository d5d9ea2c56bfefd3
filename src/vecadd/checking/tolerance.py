"""How far from the reference a result may be, and still be right."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

Change = Callable[[Tensor], Tensor]  # what is done to each argument
Again = Callable[[Change], Tensor | None]  # the reference's result after that, if any

# In units of the last place. A float32 kernel rounds at every step of a long sum, but
# only a few times for a result of a few terms. A narrower one works in float32.
_LONG, _SHORT, _NARROW = 256, 8, 2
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


def both_overflow(actual: Tensor, expected: Tensor, exact: Tensor) -> Tensor:
    """Where the reference overflows on the way, so that any overflow will do."""
    return ~actual.isfinite() & ~expected.isfinite() & differs(expected, exact)


def is_fused(
    actual: Tensor,
    expected: Tensor,
    function: Callable[..., Tensor],
    inputs: list[Tensor],
    rtol: float,
    atol: float,
) -> Tensor:
    """Where fewer roundings than the elementwise `function` makes explain a result.

    Eager PyTorch rounds after each step. A kernel may round only at the end, or fuse
    one product with the sum that follows it, which shows where the terms cancel.
    """
    dtype, wide = actual.dtype, [x.double() for x in inputs]
    fine = torch.zeros_like(actual, dtype=torch.bool)
    for change in wider_than(dtype):
        exact = function(*map(change, inputs)).to(dtype)
        fine |= ~differs(actual, exact, rtol, atol) | both_overflow(
            actual, expected, exact
        )
    if dtype == torch.float64:
        fine |= actual.isinf() & expected.isnan() & ~torch.stack(wide).isnan().any(0)
    if len(inputs) == 1:
        return fine
    exact, step, term = function(*wide), 2.0**-20, torch.zeros_like(wide[0])
    for k, x in enumerate(wide):
        # A step in the function is no term: it shows on one side only.
        up, down = (
            function(*wide[:k], x * (1 + h), *wide[k + 1 :]) for h in (step, -step)
        )
        term = term.fmax((up - exact).abs().minimum((down - exact).abs()) / step)
    near = (actual - exact).abs() <= torch.finfo(
        dtype
    ).eps * term + atol + rtol * exact.abs()
    return fine | (near & term.isfinite() & (term > 4 * exact.abs()))


def beyond_rounding(
    actual: Tensor, expected: Tensor, again: Again, scale: float, degenerate: bool
) -> Tensor:
    """Where `actual` is off by more than rounding can explain.

    `scale` is the size of the arguments. If the result is `degenerate`, and so gives no
    idea of its own terms, they are taken to be of that size.
    """
    if actual.is_complex():
        return differs(actual, expected, rtol=1e-4, atol=1e-5)
    if not actual.is_floating_point():
        return differs(actual, expected)
    eps, size = torch.finfo(actual.dtype).eps, actual.itemsize
    # A float8's last digit is so coarse that only a near tie may go the other way.
    noise = {1: 2.0**-9, 2: _NARROW * eps}.get(size, _LONG * eps)
    suspects = differs(actual, expected, rtol=min(noise, 2 * eps))
    if not suspects.any():
        return suspects
    allowance = _Allowance(actual, expected, again)
    slack = degenerate * scale * noise * (1 if size < 4 else 16)
    wrong = allowance.exceeded(suspects, noise, slack)
    if size < 4 or degenerate or wrong.any():
        return wrong
    # The scale forgives a small term's constant, as when 1 - 0.999f is not 0.001.
    return allowance.exceeded(
        suspects & allowance.short(), _SHORT * eps, 16 * eps * scale
    )


class _Allowance:
    """How far a result may be from the reference's float64 run.

    It allows for the result's own last digits, for how far the reference is from that
    run, and for how far it moves when its arguments change in their last digits. That
    is what lets a sum be added up in another order, even where its terms cancel.
    """

    def __init__(self, actual: Tensor, expected: Tensor, again: Again) -> None:
        self._actual, self._again = actual, again
        exact = again(_widened(torch.float64))
        self._widening = exact is not None and exact.shape == expected.shape
        self._exact = self._rounded(
            exact if exact is not None and self._widening else expected
        )
        self._distance = (1 if actual.itemsize == 1 else 4) * self._from_exact(expected)

    def exceeded(self, suspects: Tensor, noise: float, slack: float) -> Tensor:
        """Those that are off by more, if a last digit is that share of a number."""
        actual, exact, info = self._actual, self._exact, torch.finfo(self._actual.dtype)
        finite, error = exact.nan_to_num(0, 0, 0).abs(), (actual.double() - exact).abs()
        allowed = noise * finite + min(noise / 2, 16 * info.eps) * finite.mean() + slack
        allowed += self._distance + info.smallest_normal * info.eps * (
            actual.itemsize > 1
        )
        # It may have overflowed just as the exact result would.
        wrong = suspects & ~(error <= allowed) & differs(actual, exact)
        for draw in range(2 * _DRAWS):
            if wrong.any():
                change = _nudged(noise * (-1) ** draw, draw // 2, self._widening)
                wrong &= ~(error <= allowed + self._from_exact(self._again(change)))
        return wrong

    def short(self) -> Tensor:
        """Results of few terms: a change to an eighth of the arguments misses them."""
        varied = self._again(_nudged(2.0**-12, 0, self._widening, share=1 / 8))
        return (self._from_exact(varied) == 0) & (varied is not None)

    def _rounded(self, x: Tensor) -> Tensor:
        return (x.to(self._actual.dtype) if self._actual.itemsize == 1 else x).double()

    def _from_exact(self, x: Tensor | None) -> Tensor:
        if x is None or x.shape != self._exact.shape:
            return torch.zeros_like(self._exact)
        return (self._rounded(x) - self._exact).nan_to_num(0, 0, 0).abs()


@cache
def _widened(dtype: torch.dtype) -> Change:
    def widen(x: Tensor) -> Tensor:
        return (
            x.to(dtype) if x.is_floating_point() and x.itemsize < dtype.itemsize else x
        )

    return widen


@cache
def _nudged(amount: float, draw: int, widening: bool, share: float = 1) -> Change:
    def nudge(x: Tensor) -> Tensor:
        if not x.is_floating_point():
            return x
        # Equal values stay equal, and whole ones whole: they may be masks or indices.
        wide = x.detach().double()
        digits = wide.frexp()[0] * (1e7 + 1234567 * draw)
        chosen = (wide != wide.round()) & (digits.abs() * 0.7 % 1 < share)
        changed = wide * (1 + 2 * amount * torch.where(chosen, digits.sin(), 0))
        changed = changed.to(torch.float64 if widening else x.dtype)
        return changed.requires_grad_(x.requires_grad)

    return nudge

"""The operand rules, written once for every kernel."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from vecadd.kernel_types.operation import names
from vecadd.launching.nested import is_dense
from vecadd.launching.torch_private import forward_mode, is_all_zeros
from vecadd.launching.views import overlap, overlaps_itself, require_memory, same_view
from vecadd.system.wording import a_type_of

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class PartialOverlap(ValueError):
    """The output shares memory with an input, and is not that input itself."""


def validate(inputs: Sequence[Tensor], out: Tensor | None) -> None:
    """Raise unless a raw kernel may read `inputs` and write `out`."""
    validate_kinds(inputs, out)
    a = inputs[0]
    for name, x in _named(inputs, out):
        if x.shape != a.shape:
            raise ValueError(
                f"a has shape {tuple(a.shape)} but {name} has shape {tuple(x.shape)}; "
                "they must be equal"
            )
        if _carries_gradient(x):
            raise ValueError(
                f"{name} carries a gradient, which a raw kernel would drop. "
                f"Pass {name}.detach(), or use vecadd.add."
            )
    validate_device(a)
    validate_memory(inputs, out)
    if out is not None:
        validate_aliasing(inputs, out)


def validate_kinds(inputs: Sequence[Tensor], out: Tensor | None) -> None:
    """Raise unless all operands are ordinary tensors with one dtype and device."""
    a = inputs[0]
    for name, x in _named(inputs, out):
        require_ordinary(name, x)
        if x.dtype != a.dtype:
            raise TypeError(
                f"a is {a.dtype} but {name} is {x.dtype}; convert one with .to()"
            )
        if x.device != a.device:
            raise ValueError(
                f"a is on {a.device} but {name} is on {x.device}; move one with .to()"
            )
    validate_dtype(a.dtype)


def require_ordinary(name: str, x: object) -> None:
    """Raise unless the operand `name` is a tensor, and is neither sparse nor nested."""
    if not isinstance(x, Tensor):
        raise TypeError(
            f"{name} is {a_type_of(x)}, but must be a torch.Tensor"
            + (
                ". To use a number as an input, put it in a tensor. To launch a CUDA "
                "kernel with these arguments, write kernel[grid, block](...)."
            )
            * (name in ("b", "out") and isinstance(x, int | float))
        )
    if not is_dense(x):
        given = "nested" if x.is_nested else x.layout
        raise TypeError(f"{name} is a {given} tensor, but must be an ordinary one")


def validate_device(a: Tensor) -> None:
    """Raise unless a kernel can run where `a` is."""
    if not (a.is_cuda or a.is_cpu):
        raise ValueError(
            f"a is on {a.device}, but kernels take CUDA tensors, for the GPU, "
            "or CPU tensors, for the simulator"
        )


def validate_memory(inputs: Sequence[Tensor], out: Tensor | None) -> None:
    """Raise unless every operand has memory.

    An input that is one of torch's lazy zero tensors needs none: it will be copied.
    """
    for name, x in _named(inputs, out):
        if x is out or not is_all_zeros(x):
            require_memory(name, x)


def validate_dtype(dtype: torch.dtype) -> None:
    """Raise unless some kernel could take `dtype`."""
    if dtype not in DTYPES:
        raise TypeError(
            f"the dtype is {dtype}, but kernels take {', '.join(map(str, DTYPES))}"
        )


def dtype_name(dtype: torch.dtype) -> str:
    """Return a dtype's name without "torch.", such as "float16"."""
    return str(dtype).removeprefix("torch.")


def is_plain(x: Tensor, alignment: int) -> bool:
    """Whether a kernel can be handed the pointer of `x` as it is."""
    return x.is_contiguous() and x.data_ptr() % alignment == 0 and not is_lazy(x)


def is_lazy(x: Tensor) -> bool:
    """Whether `x` is a negated view or zero tensor, whose memory lacks its values."""
    return x.is_neg() or is_all_zeros(x)


def plain(x: Tensor, alignment: int) -> Tensor:
    """Return `x` if a kernel can take it, and otherwise a contiguous, aligned copy."""
    return x if is_plain(x, alignment) else allocate_like(x).copy_(x)


def allocate_like(x: Tensor) -> Tensor:
    """Allocate a contiguous tensor like `x`. torch aligns it to 64 bytes or more."""
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def _carries_gradient(x: Tensor) -> bool:
    """Whether autograd tracks `x`, in reverse mode or in forward mode."""
    if x.requires_grad and torch.is_grad_enabled():
        return True
    # Reading the level first keeps unpack_dual out of every ordinary call.
    return (
        forward_mode._current_level >= 0
        and forward_ad.unpack_dual(x).tangent is not None
    )


def validate_aliasing(inputs: Sequence[Tensor], out: Tensor) -> None:
    """Raise unless `out` is writable, and overlaps each input exactly or not at all."""
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError(
            "out was made in inference mode, and can be written only there. "
            "Pass out.clone()."
        )
    if not out.numel():
        return
    if overlaps_itself(out):
        raise ValueError(
            f"out overlaps itself ({_describe(out)}), so several sums would go to "
            "one address. Pass a tensor with memory of its own for each element."
        )
    for name, x in _named(inputs, None):
        if overlap(x, out) and not same_view(x.expand_as(out), out):
            raise PartialOverlap(
                f"out ({_describe(out)}) partly overlaps {name} ({_describe(x)}), so "
                "the result would depend on the order of threads. Pass "
                f"{name}.clone(), or an out that is {name} itself or apart from it."
            )


def _named(inputs: Sequence[Tensor], out: Tensor | None) -> list[tuple[str, Tensor]]:
    pairs = zip(names(len(inputs)), inputs, strict=True)
    return [*pairs, *([] if out is None else [("out", out)])]


def _describe(x: Tensor) -> str:
    return f"shape {tuple(x.shape)}, strides {x.stride()}, offset {x.storage_offset()}"

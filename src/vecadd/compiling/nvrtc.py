"""Compiles CUDA C++ with NVRTC, which needs neither a GPU nor a host compiler."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from vecadd.compiling.binary import Binary, names
from vecadd.compiling.cuda_source import Declaration
from vecadd.compiling.errors import (
    CompileError,
    NeedsNewerCard,
    ToolchainError,
    require_linux,
)
from vecadd.compiling.prelude import prelude

_INSTALL = (
    "Install it with the cu13 extra, `pip install '.[cu13]'` in a clone of the "
    "book, or with cu12 if your torch is built for CUDA 12."
)
ELEMENTS = {
    torch.float16: "__half",
    torch.bfloat16: "__nv_bfloat16",
    torch.float32: "float",
    torch.float64: "double",
}
_LENGTHS = {
    "int": 2**31 - 1,
    "unsigned": 2**32 - 1,
    "long": 2**63 - 1,
    "long long": 2**63 - 1,
    "unsigned long": 2**63 - 1,
    "unsigned long long": 2**63 - 1,
}
_POINTERS = {f"{element}*": dtype for dtype, element in ELEMENTS.items()}
_POINTERS |= {"c10::Half*": torch.float16, "c10::BFloat16*": torch.bfloat16}
_TYPES = [*_POINTERS, *_LENGTHS]
_OTHER, _CONST = 63, 64

# PTX gives every pointer the same type, so the compiler is asked instead. This
# follows the source, and leaves in the PTX a byte for each parameter: its type's
# place in _TYPES, counted from 1, or _OTHER, plus _CONST if it is.
_DESCRIBE = f"""
#line 1 "(looking for the kernel)"
struct __nv_bfloat16;
template <class T_> constexpr int vecadd_type = {_OTHER};
template <class T_>
constexpr int vecadd_type<const T_*> = {_CONST} + vecadd_type<T_*>;
template <class T_> constexpr int vecadd_type<volatile T_*> = vecadd_type<T_*>;
%s
template <class F_> struct vecadd_types {{ char codes[1] = {{{_OTHER}}}; }};
template <class... P_> struct vecadd_types<void (*)(P_...)> {{
  char codes[sizeof...(P_) + 1] = {{vecadd_type<P_>..., {_OTHER}}};
}};
__device__ vecadd_types<decltype(&%s)> vecadd_signature;
"""


@dataclass(frozen=True)
class Source:
    """The `text` of a file, whose `kernel` takes that many `inputs`."""

    text: str
    filename: str
    kernel: Declaration
    inputs: int
    flags: tuple[str, ...]


@cache
def library() -> Any:
    """The `nvrtc` bindings, once the library behind them is known to load."""
    require_linux()
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise ToolchainError(f"NVRTC cannot be loaded. {_INSTALL}") from error
    return nvrtc


def version() -> tuple[int, int]:
    """NVRTC's major and minor version."""
    _, major, minor = library().nvrtcVersion()
    return major, minor


@cache
def header_folder() -> str:
    """Where `cuda_fp16.h` is."""
    require_linux()
    from cuda.pathfinder import find_nvidia_header_directory

    folder: str | None = find_nvidia_header_directory("cudart")
    if folder is None:
        raise ToolchainError(f"the header cuda_fp16.h cannot be found. {_INSTALL}")
    return folder


def build(source: Source, dtype: torch.dtype, arch: int) -> tuple[Binary, torch.dtype]:
    """The kernel, and the dtype it takes. A generic one is made for `dtype`."""
    return _build(source, instance(source.kernel, dtype), arch)


def instance(kernel: Declaration, dtype: torch.dtype) -> str:
    """The kernel's name, with its element type if it still needs one."""
    return kernel.name + (f"<{ELEMENTS[dtype]}>" if kernel.generic else "")


@cache
def _build(source: Source, expression: str, arch: int) -> tuple[Binary, torch.dtype]:
    kernel, filename = source.kernel, source.filename
    table = "\n".join(
        f"template <> constexpr int vecadd_type<{name}> = {code};"
        for code, name in enumerate(_TYPES, 1)
    )
    text = kernel.text + _DESCRIBE % (table, expression)
    header = prelude(kernel.text + expression)
    try:
        entry, ptx, cubin = compile_kernel(
            text, filename, header, expression, arch, source.flags
        )
    except CompileError as error:
        if wanted := re.findall(r"('[^']*') requires \.target sm_(\d+)", str(error)):
            what, least = max(wanted, key=lambda pair: int(pair[1]))
            raise NeedsNewerCard(
                f"{filename} needs sm_{least} or later for {what}, and is being "
                f"compiled for sm_{arch}"
            ) from None
        raise CompileError(_explain(str(error), filename, kernel, expression)) from None

    described = re.search(r"vecadd_signature\[\d+\] = \{(.*?)\}", ptx)
    codes = [int(code) for code in described[1].split(",")[:-1]] if described else []
    *pointers, n = [
        dict(enumerate(_TYPES, 1)).get(c % _CONST, "") for c in codes or [0]
    ]
    if not (
        len(pointers) == source.inputs + 1
        and len(set(pointers)) == 1
        and pointers[0] in _POINTERS
        and n in _LENGTHS
        and codes[-2] < _CONST
    ):
        raise CompileError(_explain_signature(expression, source.inputs, len(pointers)))
    binary = Binary(source.text, entry, ptx, cubin, _LENGTHS[n])
    return binary, _POINTERS[pointers[0]]


def _explain_signature(expression: str, inputs: int, pointers: int) -> str:
    *read, written = list(names(inputs + 1))
    parameters = ", ".join(f"const T* {name}" for name in read)
    count = "two inputs" if inputs == 2 else f"{inputs} input{'s' * (inputs > 1)}"
    return (
        f"{expression} does not take {count} and an output of one element "
        "type, and then a length. Its parameters must be, under any names,\n"
        f"  __global__ void kernel({parameters}, T* {written}, long long n)\n"
        f"where T is {', '.join(ELEMENTS.values())} or a template parameter."
        + (
            " For another number of inputs, give the kernel an operation."
            if pointers != inputs + 1
            else ""
        )
    )


def _explain(log: str, filename: str, kernel: Declaration, expression: str) -> str:
    """The compiler's messages about the reader's lines, and what may lie behind."""
    ours = ("(looking for the kernel)", "__nv_name_map")
    messages = re.split(r"\n\n+", re.sub(r"\n*\d+ errors? detected.*", "", log))
    own = [message for message in messages if not message.startswith(ours)]
    if not any("error" in message for message in own):
        return (
            f"{filename} has no one kernel {expression}. If it has other template "
            "parameters than its element type, give them all in its name, as in "
            f"{kernel.name.split('<')[0]}<half,8>. If it is overloaded, rename it."
        )
    text = f"{filename} does not compile:\n" + "\n\n".join(own)
    if kernel.text.count("{") > kernel.text.count("}"):
        text += "\n\nA { is never closed, which may be the cause of all of these."
    elif re.search("undefined|namespace", text):
        text += "\n\nHost variables are left out: only device code is compiled here."
        if kernel.left_out:
            text += (
                " It goes without these includes, apart from their commonest "
                f"names: {', '.join(kernel.left_out)}."
            )
    return text


def compile_kernel(
    text: str,
    filename: str,
    header: str,
    expression: str,
    arch: int,
    options: Sequence[str] = (),
) -> tuple[str, str, bytes]:
    """The kernel's name in the binary, the PTX and the cubin."""
    nvrtc = library()
    if arch not in (known := _checked(nvrtc.nvrtcGetSupportedArchs())):
        raise ToolchainError(
            "NVRTC {}.{} cannot compile for sm_{}; it knows sm_{}. A newer card "
            "needs a torch that is built for a newer CUDA.".format(
                *version(), arch, ", sm_".join(map(str, known))
            )
        )
    usual = [f"-arch=sm_{arch}", "-std=c++17", "-lineinfo", f"-I{header_folder()}"]
    encoded = [os.fsencode(o) for o in [*usual, "--pre-include=prelude.h", *options]]
    program = _checked(
        nvrtc.nvrtcCreateProgram(
            text.encode(errors="replace"),
            filename.encode(errors="replace"),
            1,
            [header.encode()],
            [b"prelude.h"],
        )
    )

    def fetch(size: Callable[..., Any], content: Callable[..., Any]) -> bytes:
        buffer = b" " * _checked(size(program))
        _checked(content(program, buffer))
        return bytes(buffer)

    try:
        _checked(nvrtc.nvrtcAddNameExpression(program, expression.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        if status:
            log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileError(log.decode(errors="replace").rstrip("\0\n"))
        entry = _checked(nvrtc.nvrtcGetLoweredName(program, expression.encode()))
        ptx = fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        cubin = fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        return entry.decode(), ptx.decode().rstrip("\0"), cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status:
        raise CompileError(f"NVRTC failed with {status.name}")
    return values[0] if values else None

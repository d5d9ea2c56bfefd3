"""Writes an add kernel as one file for GPU MODE's vectoradd leaderboard."""

import ast
import inspect
import os
import re
from pathlib import Path
from string import Template
from typing import Any

import torch

from vecadd.compiling import nvrtc, python_source, triton_source
from vecadd.compiling.binary import BOOK_ARCH
from vecadd.compiling.cuda_source import Declaration
from vecadd.compiling.errors import CompileError
from vecadd.compiling.prelude import prelude
from vecadd.compiling.source_file import MAX_BYTES
from vecadd.kernel_types.autotuned import AutotunedKernel
from vecadd.kernel_types.cuda_kernel import CudaKernel, cuda_preset_of
from vecadd.kernel_types.kernel import Kernel, preset_of
from vecadd.kernel_types.operation import ADD
from vecadd.kernel_types.triton_kernel import TritonKernel
from vecadd.kernels import float4, triton_add
from vecadd.shipping.leaderboard import REFUSED, REMEDY, refused_line
from vecadd.system.saving import atomic_write

GPUS = ("B200", "H100", "A100", "L4")
# Two rungs are exported with the launch that was faster by the leaderboard's timer, on
# an H100 at 16384². Kernels compare by identity, so a copy of a rung is not retuned.
_RETUNED: dict[Kernel, tuple[CudaKernel | TritonKernel, str]] = {
    float4: (float4.replace(block=768), "768 threads a block"),
    triton_add: (
        triton_add.replace(block=1024, num_warps=8),
        "1,024 elements and 8 warps a program",
    ),
}
_NOTE = """\
# The book's {}, but with {},
# which was chosen for the largest size on an H100.
"""
_TEMPLATES = {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted(Path(__file__).parent.glob("*.template"))
}
_CCCL = """, f"-I{find_nvidia_header_directory('cccl')}\""""
# Most kernels need only these types from CCCL, and with them can run without CCCL.
_INTEGERS = (
    "".join(
        f"typedef {sign} {name} {u}int{bits}_t;\n"
        for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
        for u, sign in (("", "signed"), ("u", "unsigned"))
    )
    + "typedef unsigned long long uintptr_t;\n"
)
# The templates define these names, so a reader's Triton file must not define them.
_RESERVED = {"custom_kernel", "add_with_care", "plain", "is_plain", "launcher_for"}
_RESERVED |= {"compile_launch", "fastest_configuration"}
_RESERVED |= {"JIT_FUNCTION", "CONFIGURATIONS", "ALIGNMENT", "IN_PLACE"}


def export(
    kernel: Kernel, path: str | Path, *, gpu: str = "H100", overwrite: bool = False
) -> Path:
    """Write a float16 add as a submission that runs without this package.

    The rungs `float4` and `triton_add` themselves get a launch that is tuned for the
    leaderboard. Any other kernel, and any result of `replace`, keeps its own.
    """
    return save_submission(submission(kernel, gpu), Path(path), overwrite)


def save_submission(text: str, path: Path, overwrite: bool) -> Path:
    """Write `text` to `path`, which must be a new file unless `overwrite` is true."""
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(
            f"{path} exists already. Choose another name, or allow it to be replaced "
            "with overwrite=True, or --force on a command line."
        )
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def require_known_gpu(gpu: str) -> None:
    """Raise unless the leaderboard has a GPU with this name."""
    if gpu not in GPUS:
        raise ValueError(f"gpu is {gpu!r}, but the leaderboard has {', '.join(GPUS)}")


def submission(kernel: Kernel, gpu: str = "H100") -> str:
    """Return the text of the submission file for an add kernel."""
    require_known_gpu(gpu)
    if not isinstance(kernel, CudaKernel | TritonKernel | AutotunedKernel):
        raise TypeError(
            "export takes a rung of the ladder, a CudaKernel or a TritonKernel, but "
            f"was given {kernel!r}"
        )
    if kernel.operation != ADD:
        raise ValueError(f"the leaderboard wants a + b, and {kernel.label} is not that")
    preset_of(kernel).launch(16, torch.float16)  # raises unless it can add float16
    sent, change = _RETUNED.get(kernel, (kernel, ""))
    text = Template(_TEMPLATES["submission"]).substitute(
        gpu=gpu,
        note=_NOTE.format(kernel.label, change) if change else "",
        launcher=_cuda_launcher(sent)
        if isinstance(sent, CudaKernel)
        else _triton_launcher(sent),
    )
    if found := refused_line(text):
        raise ValueError(
            f"{REFUSED}, and {kernel.label} has them in `{found[1]}`. {REMEDY}"
        )
    if len(text.encode()) > MAX_BYTES:
        raise ValueError("the file would be larger than the leaderboard's 1 MB")
    return text


def _cuda_launcher(kernel: CudaKernel) -> str:
    preset = cuda_preset_of(kernel)
    name = preset.declaration.instance(["__half"] * len(preset.declaration.open_types))
    source = _standalone(kernel, preset.declaration, name)
    is_raw = '"""' not in source and source.isascii()
    return Template(_TEMPLATES["cuda"]).substitute(
        source=f'r"""\n{source.strip()}\n"""' if is_raw else repr(source),
        name=repr(name.encode()),
        flags=[flag for flag in kernel.flags if not flag.startswith("-I")],
        cccl=_CCCL * bool(re.search("<(cuda/|cub/|coop)", source)),
        block=kernel.block,
        elements_per_thread=kernel.elements_per_thread,
        grid=repr(kernel.grid),
        alignment=preset.alignment(torch.float16),
        shared_bytes=kernel.shared_bytes,
        most=preset.max_length(torch.float16),
        in_place=preset.allows_aliasing,
    )


def _standalone(kernel: CudaKernel, declaration: Declaration, name: str) -> str:
    """Return source that NVRTC can compile alone, with as few changes as possible."""
    needed = re.sub(r"\n\s*\n", "\n\n", _in_one_file(declaration))
    needed = re.sub(r"[ \t]+\n", "\n", needed)
    header = "#include <cuda_fp16.h>\n"
    written = [str(kernel.source), header + str(kernel.source)]
    cut = [header + needed, header + _INTEGERS + needed]
    for text in written * (len(declaration.files) == 1) + cut:
        try:
            nvrtc.compile_kernel([("add.cu", text)], "", name, BOOK_ARCH, kernel.flags)
            return text
        except CompileError:
            continue
    return prelude(needed + name) + needed


def _in_one_file(declaration: Declaration) -> str:
    """Return the source, with each of the reader's headers inlined where first used."""
    (_, text), *others = declaration.files
    headers = dict(others)

    def expand(text: str) -> str:
        text = re.sub(r"(?m)^\s*#\s*pragma\s+once\b", "", text)
        return re.sub(r'#include "(.*?)"', inline, text)

    def inline(found: re.Match[str]) -> str:
        own = found[1] in dict(declaration.files)
        return expand(headers.pop(found[1], "")) if own else found[0]

    return expand(text)


def _triton_launcher(kernel: TritonKernel | AutotunedKernel) -> str:
    candidates = kernel.candidates if isinstance(kernel, AutotunedKernel) else [kernel]
    first = candidates[0]
    if isinstance(first.jit_function, Path):
        name, statements = triton_source.kernel_statements(
            first.jit_function, first.name
        )
    else:
        name, statements = _from_function(first.jit_function)
    source = "\n".join(
        "\n\n" * isinstance(s, ast.FunctionDef) + ast.unparse(s) for s in statements
    )
    defined = {n for statement in statements for n in python_source.binds(statement)}
    if clashes := sorted(defined & _RESERVED):
        raise ValueError(
            f"the exported file needs the name {clashes[0]} for itself. Rename yours."
        )
    return Template(_TEMPLATES["triton"]).substitute(
        source=source,
        name=name,
        configurations=[(each.block, each.num_warps) for each in candidates],
    )


def _from_function(function: Any) -> tuple[str, list[ast.stmt]]:
    """Build a module from a notebook's Triton function and the globals that it uses."""
    parts: dict[str, str] = {"triton": "import triton"}

    def gather(name: str, value: Any) -> None:
        if name in parts:
            return
        if inspect.ismodule(value):
            parts[name] = f"import {value.__name__} as {name}"
        elif type(value).__name__ == "constexpr":
            parts[name] = f"{name} = triton.language.constexpr({value.value!r})"
        elif type(value).__name__ == "JITFunction" and value.__name__ == name:
            parts[name] = ""  # a placeholder, in case the function calls itself
            tree = ast.parse(value.src)
            for used in sorted(python_source.uses(tree.body[0])):
                if used in value.fn.__globals__:
                    gather(used, value.fn.__globals__[used])
            del parts[name]
            parts[name] = f"@triton.jit\n{value.src}"
        else:
            raise ValueError(
                f"{function.__name__} uses {name}, which cannot be written out. Put "
                "the kernel in a file, and export that."
            )

    gather(function.__name__, function)
    return function.__name__, ast.parse("\n".join(parts.values())).body

"""The book's kernel as a PyTorch extension, built with nvcc."""

from pathlib import Path
from typing import Any

import torch

from vecadd.compiling.source_file import read_source

SOURCE = read_source(Path(__file__).parent / "extension.cu")


def build(folder: str) -> Any:
    """Compile it there, and return the module."""
    from torch.utils.cpp_extension import load_inline

    # Machine code for this card, and PTX for any newer one.
    arch = "{}{}".format(*torch.cuda.get_device_capability())
    codes = f"sm_{arch}", f"compute_{arch}"
    gencode = f"-gencode=arch=compute_{arch},code="
    return load_inline(
        name="vector_add",
        cpp_sources="#include <torch/extension.h>\n"
        "at::Tensor add(at::Tensor, at::Tensor, at::Tensor);",
        cuda_sources=SOURCE,
        functions=["add"],
        extra_cflags=["-O2"],
        extra_cuda_cflags=[gencode + code for code in codes],
        no_implicit_headers=True,
        build_directory=folder,
    )

"""A CUDA kernel template of our own, with any parameters, and headers beside it."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from vecadd.compiling import cuda_source, nvrtc
from vecadd.compiling.binary import Binary
from vecadd.compiling.source_file import read_source
from vecadd.display import Code


@dataclass(frozen=True)
class Template:
    """The kernel `name` in the file at `path`."""

    path: Path
    name: str

    @property
    def source(self) -> Code:
        """The kernel's file."""
        return read_source(self.path)

    def binary(self, arguments: str, arch: int) -> Binary:
        """The kernel with these template arguments, compiled at the first asking."""
        return _instantiate(self, arguments, arch)

    def _identity(self) -> object:
        return self.name, _tokens(self.path)


@cache
def _instantiate(template: Template, arguments: str, arch: int) -> Binary:
    source, path = str(template.source), template.path
    header = f"#include <cuda_{'bf16' if 'bfloat' in arguments else 'fp16'}.h>\n"
    expression = f"{template.name}<{arguments}>"
    built = nvrtc.compile_kernel(
        source, path.name, header, expression, arch, [f"-I{path.parent}"]
    )
    return Binary(source, *built, max_length=2**63 - 1)


def _tokens(path: Path) -> list[object]:
    source = read_source(path)
    headers = re.findall(r'(?m)^#include "(.+)"', source)
    return [cuda_source.tokens(source), *(_tokens(path.parent / h) for h in headers)]

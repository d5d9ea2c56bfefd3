"""Finds the CUDA toolkit's programs, which a few measurements need."""

import os
import shutil
from pathlib import Path

from vecadd.timing.errors import CannotMeasure


def find(program: str) -> str:
    """Its path: on the PATH, or else under CUDA_HOME or /usr/local/cuda."""
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
    found = shutil.which(program) or shutil.which(program, path=folder)
    if found is None:
        raise CannotMeasure(
            f"it needs {program}, from the CUDA toolkit, which is neither on the PATH "
            "nor under CUDA_HOME"
        )
    return found

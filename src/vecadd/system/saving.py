"""Writes a file all at once, so that a failure leaves what was there before."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if nothing is raised."""
    target = path.resolve()  # a link stays one
    if target.exists() and not target.is_file():  # a pipe or a terminal holds nothing
        yield path
        return
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        yield (draft := Path(folder, path.name))
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)

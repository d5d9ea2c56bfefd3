"""A progress bar for runs that turn out to be long."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item]) -> Iterable[Item]:
    """`items`, with a bar on standard error once they have taken three seconds."""
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(items, desc="measuring", delay=3, leave=False)
    return bar

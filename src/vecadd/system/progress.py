"""Progress bars on standard error, for work that turns out to be long."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


def progress(
    items: Iterable[Item], doing: str = "measuring", total: int | None = None
) -> Iterable[Item]:
    """`items`, with a bar once they have taken three seconds."""
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(items, doing, total, delay=3, leave=False)
    return bar


@contextmanager
def ticking(doing: str, unit: str) -> Iterator[Callable[[], object]]:
    """A function that counts steps of unknown number, shown after five seconds."""
    from tqdm import tqdm

    with tqdm(desc=doing, unit=unit, delay=5, leave=False, mininterval=1) as bar:
        yield bar.update

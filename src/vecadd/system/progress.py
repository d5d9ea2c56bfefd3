"""Progress bars on standard error, for work that turns out to be long."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


def progress(
    items: Iterable[Item], doing: str = "measuring", total: int | None = None
) -> Iterable[Item]:
    """Wraps `items` in a progress bar, which appears after three seconds."""
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(items, doing, total, delay=3, leave=False)
    return bar


@contextmanager
def ticking(doing: str, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function that adds to a count, which appears after five seconds."""
    from tqdm import tqdm

    options = {"delay": 5, "leave": False, "mininterval": 1, "miniters": 0}
    with tqdm(desc=doing, unit=unit, **options) as bar:
        yield bar.update


@contextmanager
def portion(doing: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function that sets how much is done. A bar appears after 3 seconds."""
    from tqdm import tqdm

    options = {"delay": 3, "leave": False, "mininterval": 1, "miniters": 0}
    with tqdm(desc=doing, total=total, unit=unit, **options) as bar:
        yield lambda done: bar.update(done - bar.n)

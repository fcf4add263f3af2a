"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


def create_progress_bar(label: str, image_count: int | None) -> tqdm:
    """Create a bar that appears after one second, and updates rarely outside a terminal."""
    return tqdm(
        desc=label,
        total=image_count,
        unit=" images",
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        smoothing=0,
    )


@contextmanager
def track_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar, and yield a callback that takes the completed and the total image counts."""
    with create_progress_bar(label, 0) as bar:

        def update_bar(completed_count: int, total_count: int) -> None:
            bar.total = total_count
            bar.update(completed_count - bar.n)

        yield update_bar

"""Keep threads out of torch modules while `torch.export` runs.

An export patches `nn.Module.__call__` and switches off oneDNN and cuDNN for the whole process, so
a module that another thread runs meanwhile can fail or round differently.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """Admits any number of shared holders or one exclusive holder. Not reentrant."""

    def __init__(self) -> None:
        """Start with no holder."""
        self._entry = threading.Lock()
        self._released = threading.Condition()
        self._shared_count = 0

    @contextmanager
    def acquire_shared(self) -> Iterator[None]:
        """Wait until there is no exclusive holder."""
        with self._entry, self._released:
            self._shared_count += 1
        try:
            yield
        finally:
            with self._released:
                self._shared_count -= 1
                self._released.notify_all()

    @contextmanager
    def acquire_exclusive(self) -> Iterator[None]:
        """Block new holders, and wait for the current ones."""
        with self._entry:
            with self._released:
                self._released.wait_for(lambda: self._shared_count == 0)
            yield


# Process-wide, like the state that it guards.
EXPORT_LOCK = ReadWriteLock()

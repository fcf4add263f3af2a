"""Process-wide set-up of the command line and the pipeline's stages. The API uses none of it."""

import atexit
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ciod.errors import CiodError
from ciod.runtime.device import use_device

SIGINT_EXIT_STATUS = 130


def configure_gc() -> None:
    """Save the second that the garbage collector spends on torch's modules, at import and exit."""
    gc.set_threshold(10_000)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    # triton, which torch imports with transformers, would report its frozen objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


@contextmanager
def handle_cli_errors() -> Iterator[None]:
    """Log to standard error, and exit on an expected error with its message and no traceback."""
    log = logging.getLogger("ciod")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with use_device(None):
            yield
    except CiodError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
    except KeyboardInterrupt:
        sys.exit(SIGINT_EXIT_STATUS)

"""The protocol of arrays that depend on an image alone, and so can be stored."""

from typing import Protocol

import numpy as np
from PIL import Image


class Extractor(Protocol):
    """A picklable, thread-safe function from an image to an array.

    One of float16 arrays may also have a `quantization_step`, to which `run_extractor` rounds them.
    """

    @property
    def fingerprint(self) -> str:
        """A hash of the weights, preprocessing and code version, but not of the backend."""

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Compute the array of an upright RGB image. Its dtype and last axis are constant."""

    def estimate_stored_bytes(self, width: int, height: int) -> int:
        """Return an upper bound on the array's size for an image of this size in pixels."""

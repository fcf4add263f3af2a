"""What a method receives of one image, in learning and in detecting alike."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from ciod.structures.arrays import Arrays

# The names of the extractors' arrays. They are also directory names under a project's data/.
FEATURES = "features"
PYRAMID = "pyramid"
PROPOSALS = "proposals"


@dataclass(frozen=True, eq=False)
class ImageInputs:
    """One image's size, extracted arrays and pixels.

    Attributes:
        size: Width and height of the upright image, in pixels.
        arrays: Each extractor's output, by the extractor's name.
        load_pixels: Returns the upright RGB image at full resolution. A call may decode the file,
            and the result is not retained, so that a batch holds no decoded images.
    """

    size: tuple[int, int]
    arrays: Arrays
    load_pixels: Callable[[], Image.Image]

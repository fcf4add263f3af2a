"""Detect in the frames of a video file, holding only a few of them in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any

from PIL import Image

from ciod.errors import CiodError, DatasetError
from ciod.media.video import VideoFrame, read_frames
from ciod.runtime.arguments import check_type
from ciod.structures.detections import Detections

# `Detector.detect_all` with its options bound.
type DetectImages = Callable[[Iterable[Any]], Iterable[Detections | DatasetError]]


def detect_in_video(
    detect_images: DetectImages, path: Path, stride: int
) -> Iterator[tuple[VideoFrame, Detections]]:
    """Return an iterator of every `stride`-th frame with its detections.

    Raises:
        CiodError: `stride` or an option of `detect_images` is invalid.
        DatasetError: From the iterator, after the results of all frames before the damage.
    """
    check_type("stride", stride, Integral, "an integer")
    if stride < 1:
        raise CiodError(f"stride must be at least 1, not {stride}.")
    pending_frames: deque[VideoFrame] = deque()
    errors: list[DatasetError] = []

    def read_images() -> Iterator[Image.Image]:
        try:
            for frame in read_frames(path, stride):
                pending_frames.append(frame)
                yield frame.image
        except (
            DatasetError
        ) as error:  # raising it now would discard the frames that were read ahead
            errors.append(error)

    def pair_results(
        results: Iterable[Detections | DatasetError],
    ) -> Iterator[tuple[VideoFrame, Detections]]:
        for result in results:
            if isinstance(result, DatasetError):
                raise DatasetError(f"{path}: frame {pending_frames[0].index}: {result}")
            yield pending_frames.popleft(), result
        if errors:
            raise errors[0]

    return pair_results(detect_images(read_images()))

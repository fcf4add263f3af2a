"""Select examples for the report's galleries, and crop a thumbnail for each."""

import base64
import io
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ciod.evaluation.error_analysis import Match
from ciod.media.images import load_image
from ciod.ops.boxes import from_center_size, get_centers, get_sizes
from ciod.runtime.hashing import hash_json

MAX_THUMBNAILS = 12
THUMBNAIL_SIDE = 240
# A crop's side is the larger of these: a multiple of its boxes' extent, and of the image's.
CROP_BOX_RATIO = 1.3
MIN_CROP_IMAGE_RATIO = 0.15


class Crop(NamedTuple):
    """A square region of an image, described without its pixels."""

    image_digest: str
    window: list[float]  # xyxy, in the image's pixels

    @property
    def file_name(self) -> str:
        """Depends on the image and the window, so a page never shows another run's crop."""
        return f"{hash_json(self)}.jpg"

    def encode_jpeg(self, image_path: Path) -> bytes:
        """Cut the region out of the image at `image_path`, at `THUMBNAIL_SIDE` pixels a side."""
        content = io.BytesIO()
        left, top, right, bottom = self.window
        region = load_image(image_path).crop((left, top, right, bottom))
        region.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE)).save(content, "JPEG", quality=80)
        return content.getvalue()


class Thumbnail(NamedTuple):
    """A match, with its crop and its boxes, which are xyxy in the thumbnail's pixels."""

    match: Match
    crop: Crop
    box: list[float]
    ground_truth_box: list[float] | None

    def get_url(self, crop_directory: str | None) -> str:
        """Return a link into `crop_directory`, or without one a data URL with the pixels."""
        if crop_directory:
            return f"{crop_directory}/{self.crop.file_name}"
        content = self.crop.encode_jpeg(self.match.sample.path)
        return "data:image/jpeg;base64," + base64.b64encode(content).decode()


def build_gallery(matches: Iterable[Match]) -> list[Thumbnail]:
    """Return thumbnails of the first matches, preferring classes and images not yet shown."""
    occurrences, ranked = Counter[object](), []
    for match in matches:
        ranked.append((occurrences[match.label] + occurrences[match.sample], match))
        occurrences.update([match.label, match.sample])
    ranked.sort(key=lambda pair: pair[0])
    return [_build_thumbnail(match) for _, match in ranked[:MAX_THUMBNAILS]]


def _build_thumbnail(match: Match) -> Thumbnail:
    sample, index = match.sample, match.ground_truth_index
    boxes = np.array([match.box] if index is None else [match.box, sample.boxes[index]])
    bounds = np.hstack([boxes[:, :2].min(0), boxes[:, 2:].max(0)])[None]
    side = max(CROP_BOX_RATIO * get_sizes(bounds).max(), MIN_CROP_IMAGE_RATIO * max(sample.size))
    window = from_center_size(get_centers(bounds), np.full((1, 2), side))[0].round()
    scaled = ((boxes - np.tile(window[:2], 2)) * THUMBNAIL_SIDE / side).round(1).tolist()
    crop = Crop(sample.digest, window.tolist())
    return Thumbnail(match, crop, scaled[0], None if index is None else scaled[1])

"""Draw detections on their images, and save the results without replacing a user's file."""

import colorsys
import functools
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
lazy from matplotlib import font_manager

from ciod.errors import CiodError, DatasetError
from ciod.media.images import VISUALIZATION_SIGNATURE
from ciod.media.video import is_video, open_video
from ciod.runtime.filesystem import write_bytes
from ciod.structures.detections import Detections

type Box = tuple[float, float, float, float]

# Images are scaled into this range, so that labels stay readable and files small.
MIN_LONG_SIDE, MAX_LONG_SIDE = 900, 2400
HUE_STEP = 0.618  # the golden ratio keeps the hues of any number of classes apart


def is_visualization_in(path: Path, directory: Path) -> bool:
    """Return whether `path` is a file that ciod drew, somewhere below `directory`."""
    return path.resolve().is_relative_to(directory.resolve()) and _has_signature(path)


def get_visualization_paths(image_paths: Sequence[Path], output_directory: Path) -> list[Path]:
    """Return each input's output path. Subdirectories are kept, so equal names do not collide.

    Raises:
        CiodError: If an output path is an input, or an existing file that ciod did not draw.
    """
    absolute = [Path(os.path.abspath(path)) for path in image_paths]  # noqa: PTH100 (keeps links)
    common_parent = os.path.commonpath([path.parent for path in absolute])
    outputs = [output_directory / path.relative_to(common_parent) for path in absolute]
    outputs = list(map(_add_output_suffix, outputs))
    if len(set(outputs)) < len(outputs):  # as for a.mov and a.mov.mp4
        ((duplicate, _),) = Counter(outputs).most_common(1)
        raise CiodError(f"--draw would write two inputs to {duplicate}. Rename one of them.")
    inputs = {path.resolve() for path in image_paths}
    for path in outputs:
        if path.exists() and (path.resolve() in inputs or not _has_signature(path)):
            raise CiodError(f"{path} would be overwritten. Give --draw another directory.")
    return outputs


def save_visualization(image: Image.Image, detections: Detections, path: Path) -> None:
    """Write `draw_detections` of the image as a JPEG file with `VISUALIZATION_SIGNATURE`."""
    content, canvas = io.BytesIO(), draw_detections(image, detections)
    canvas.save(content, "JPEG", quality=90, subsampling=0, comment=VISUALIZATION_SIGNATURE)
    write_bytes(path, content.getbuffer())


def draw_detections(image: Image.Image, detections: Detections) -> Image.Image:
    """Return a resized copy of the image with each detection's box, label and score."""
    long_side = min(max(*image.size, MIN_LONG_SIDE), MAX_LONG_SIDE)
    scale = long_side / max(image.size)
    canvas = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    draw = ImageDraw.Draw(canvas)
    boxes = (detections.boxes * scale).tolist()
    colors = [_get_class_color(class_id) for class_id in detections.class_ids]
    for box, color in zip(boxes, colors, strict=True):
        draw.rectangle(box, outline=color, width=round(long_side / 400))
    label_boxes: list[Box] = []
    rows = zip(boxes, colors, detections.labels, detections.scores, strict=True)
    for box, color, label, score in rows:
        text, font = f" {label} {score:.2f} ", _load_font(label, round(long_side / 70))
        label_size = font.getlength(text), font.size * 1.3
        left, top, right, bottom = _position_label(box, label_size, canvas.size, label_boxes)
        label_boxes.append((left, top, right, bottom))
        draw.rectangle(label_boxes[-1], fill=color)
        draw.text((left, (top + bottom) / 2), text, "black", font, anchor="lm")
    return canvas


def _position_label(
    box: Box, label_size: tuple[float, float], image_size: tuple[int, int], occupied: list[Box]
) -> Box:
    """Return the first position along the box's edges that overlaps the fewest other labels."""
    (width, height), (image_width, image_height) = label_size, image_size
    positions = []
    for x in (box[0], box[2] - width):
        for y in (box[1] - height, box[1], box[3], box[3] - height):
            left, top = max(0, min(x, image_width - width)), max(0, min(y, image_height - height))
            positions.append((left, top, left + width, top + height))
    return min(positions, key=lambda label: sum(_boxes_overlap(label, box) for box in occupied))


def _boxes_overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _get_class_color(class_id: int) -> tuple[int, ...]:
    """Return a light RGB color, on which black text is readable."""
    rgb = colorsys.hsv_to_rgb(class_id * HUE_STEP + 0.15, 0.6, 1)
    return tuple(round(255 * channel) for channel in rgb)


@functools.cache
def _load_font(label: str, size: int) -> ImageFont.FreeTypeFont:
    """Load Matplotlib's DejaVu Sans, or else an installed font that has the label's glyphs."""
    default_path = font_manager.findfont("DejaVu Sans")
    # The Last Resort font claims every character, and draws a placeholder for it.
    installed = {font.fname for font in font_manager.fontManager.ttflist if "Last" not in font.name}
    for path in (default_path, *sorted(installed)):
        if all(map(font_manager.get_font(path).get_char_index, map(ord, label + "0."))):
            return ImageFont.truetype(path, size)
    return ImageFont.truetype(default_path, size)


def _add_output_suffix(path: Path) -> Path:
    suffixes = (".mp4",) if is_video(path) else (".jpg", ".jpeg")
    return path if path.suffix.lower() in suffixes else Path(f"{path}{suffixes[0]}")


def _has_signature(path: Path) -> bool:
    try:
        if is_video(path):
            with open_video(path) as container:
                return container.metadata.get("comment") == VISUALIZATION_SIGNATURE.decode()
        with Image.open(path, formats=["JPEG"]) as image:
            return image.info.get("comment") == VISUALIZATION_SIGNATURE
    except OSError, DatasetError:
        return False

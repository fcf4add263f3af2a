"""Generate a small synthetic data set from a seed, so that the pipeline needs no download."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFilter

CLASSES = ("circle", "ring", "square", "frame", "star", "burst")
_IMAGE_COUNTS = {"train": 90, "val": 40}
_BACKGROUND_INTERVAL = 15  # images
_MAX_OVERLAP = 0.35  # of a box, by any other
_SUPERSAMPLING = 2  # Pillow draws jagged edges

_Random = np.random.Generator
_Box = tuple[float, float, float, float]


def write_demo(directory: Path, seed: int = 0) -> None:
    """Write train and val splits in COCO format: similar shapes among distractors."""
    for split_index, (split, count) in enumerate(_IMAGE_COUNTS.items()):
        (directory / split).mkdir(parents=True, exist_ok=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id in range(1, count + 1):
            random = np.random.default_rng([seed, split_index, image_id])
            shape_count = int(random.integers(2, 7)) if image_id % _BACKGROUND_INTERVAL else 0
            image, objects = _draw_scene(random, shape_count)
            name = f"{split}_{image_id:03}.jpg"
            image.save(directory / split / name, quality=85)
            width, height = image.size
            images.append({"id": image_id, "file_name": name, "width": width, "height": height})
            for label, box in objects:
                annotations.append(_create_annotation(len(annotations) + 1, image_id, label, box))
        document = {
            "info": {"description": f"ciod's synthetic demo set, seed {seed}"},
            "categories": [{"id": i, "name": name} for i, name in enumerate(CLASSES, 1)],
            "images": images,
            "annotations": annotations,
        }
        (directory / split / "_annotations.coco.json").write_text(json.dumps(document))


def _create_annotation(annotation_id: int, image_id: int, label: str, box: _Box) -> dict[str, Any]:
    x0, y0, x1, y1 = (round(side / _SUPERSAMPLING) for side in box)
    return {
        "id": annotation_id,
        "image_id": image_id,
        "category_id": CLASSES.index(label) + 1,
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": (x1 - x0) * (y1 - y0),
        "iscrowd": 0,
    }


def _draw_scene(random: _Random, shape_count: int) -> tuple[Image.Image, list[tuple[str, _Box]]]:
    size = np.array([448, 336]) + 16 * random.integers(-2, 3, 2)
    extent = size * _SUPERSAMPLING
    color_grid = Image.fromarray(random.integers(70, 190, (4, 5, 3), np.uint8))
    canvas = color_grid.resize(extent.tolist(), Image.Resampling.BILINEAR)
    _add_distractors(canvas, random, 14)

    objects: list[tuple[str, _Box]] = []
    # Large shapes come first, so that they hide no small ones.
    for radius in sorted(_SUPERSAMPLING * 17 * 4 ** random.random(shape_count), reverse=True):
        label = CLASSES[random.integers(len(CLASSES))]
        outline = radius * _create_outline(label, random)
        for _attempt in range(20):
            center = random.uniform(-outline.min(axis=0), extent - outline.max(axis=0))
            box = (*(center + outline.min(axis=0)), *(center + outline.max(axis=0)))
            if all(_compute_overlap(box, other) <= _MAX_OVERLAP for _, other in objects):
                hole_ratio = random.uniform(0.3, 0.75) if label in ("ring", "frame") else 0
                _fill_polygon(canvas, center, outline, hole_ratio, _sample_color(random))
                objects.append((label, box))
                break

    _add_strokes(canvas, random, 4)
    image = canvas.reduce(_SUPERSAMPLING).filter(ImageFilter.GaussianBlur(random.uniform(0, 1)))
    noise = random.integers(-9, 10, (image.height, image.width, 1), np.int16)
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8)), objects


def _create_outline(label: str, random: _Random) -> np.ndarray:
    """Return the vertices of a shape around the origin, (n, 2), randomly scaled and rotated."""
    if label in ("circle", "ring"):
        radii = np.ones(48)
    elif label in ("square", "frame"):
        radii = np.full(4, 1.15)
    else:
        points = random.integers(5, 7) if label == "star" else random.integers(7, 11)
        radii = np.tile([1.1, random.uniform(0.45, 0.65)], points)
    return _create_polygon(radii, random) * random.uniform(0.85, 1, 2)


def _create_polygon(radii: np.ndarray, random: _Random) -> np.ndarray:
    angles = 2 * np.pi * (random.random() + np.arange(len(radii)) / len(radii))
    return radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _fill_polygon(
    canvas: Image.Image, center: np.ndarray, outline: np.ndarray, hole_ratio: float, color: tuple
) -> None:
    corners = center + outline
    if hole_ratio:  # go round the outside, then back round the inside
        inner = center + hole_ratio * outline
        corners = np.concatenate([corners, corners[:1], inner[:1], inner[::-1]])
    ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), color)


def _add_distractors(canvas: Image.Image, random: _Random, count: int) -> None:
    """Draw irregular polygons in the objects' colors, which belong to no class."""
    for _ in range(count):
        radii = random.uniform(0.5, 1, random.choice([3, 3, 5, 7])) * random.uniform(15, 80)
        outline = _create_polygon(radii, random) * random.permutation([1, random.uniform(0.3, 1)])
        _fill_polygon(canvas, random.uniform(0, canvas.size), outline, 0, _sample_color(random))


def _add_strokes(canvas: Image.Image, random: _Random, count: int) -> None:
    for _ in range(count):
        ends = random.uniform(0, canvas.size, (2, 2)).ravel().tolist()
        ImageDraw.Draw(canvas).line(ends, _sample_color(random), int(random.integers(2, 8)))


def _sample_color(random: _Random) -> tuple:
    """Return a dark or a bright color, which contrasts with the mid-tone background."""
    hue, saturation = random.integers(360), random.integers(35, 100)
    brightness = random.integers(85, 101) if random.random() < 0.7 else random.integers(15, 35)
    return ImageColor.getrgb(f"hsv({hue},{saturation}%,{brightness}%)")


def _compute_overlap(a: _Box, b: _Box) -> float:
    """Return the fraction of the smaller box that lies in the other."""
    overlap = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return overlap / min((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b))

"""Synthetic sets of packages whose eight kinds differ in one attribute.

That is a two-character code, the color of the band and the disc, or the shape of a logo.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ciod.ops.boxes import compute_iou
from ciod.runtime.hashing import hash_file
from ciod.structures.sample import Sample

CODES = "A1", "A7", "B2", "B8", "C3", "C5", "D4", "D6"
ATTRIBUTES = "code", "color", "logo"
# A logo is a star polygon: its number of points, and its inner radius over its outer radius.
LOGOS = (3, 0.5), (4, 0.71), (5, 0.4), (6, 0.58), (4, 0.3), (8, 0.6), (16, 1), (3, 0.2)
IMAGE_SIZE = 640, 480


def write_lookalikes(
    directory: Path,
    seeds: range,
    attribute: str = "code",
    codes: Sequence[str] = CODES,
    max_package_count: int = 7,
) -> list[Sample]:
    """Write one image for each seed, with packages of the kinds `codes` amid clutter."""
    samples = []
    for seed in seeds:
        random = np.random.RandomState(seed)
        image, boxes, labels = draw_background(random), np.zeros((0, 4), np.float32), []
        for code in random.choice(codes, max_package_count).tolist():
            package = draw_package(code, attribute, random)
            corner = random.randint(np.subtract(IMAGE_SIZE, package.size))
            box = np.append(corner, corner + package.size).astype(np.float32)[None]
            if not compute_iou(box, boxes).any():
                image.paste(package, corner.tolist(), package)
                boxes, labels = np.vstack([boxes, box]), [*labels, code]
        pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 0.9))))
        noisy_pixels = (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)
        path, flags = directory / f"{seed}.jpg", np.zeros(len(labels), bool)
        Image.fromarray(noisy_pixels).save(path, quality=88)
        samples.append(
            Sample(path, hash_file(path), *IMAGE_SIZE, boxes, tuple(labels), flags, flags)
        )
    return samples


def draw_background(random: np.random.RandomState) -> Image.Image:
    colors = Image.fromarray(random.randint(40, 200, (6, 8, 3), dtype=np.uint8))
    image = colors.resize(IMAGE_SIZE, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for draw_shape in [draw.rectangle, draw.ellipse] * 7:
        corner = random.randint(IMAGE_SIZE)
        bounds = np.append(corner, corner + random.randint(20, 120, 2))
        draw_shape(bounds.tolist(), tuple(random.randint(255, size=3).tolist()))
    return image


def draw_package(code: str, attribute: str, random: np.random.RandomState) -> Image.Image:
    """Return an RGBA package at a random angle, size and brightness."""
    image, font = Image.new("RGB", (120, 180), (225, 220, 200)), ImageFont.load_default(22)
    draw, kind_index = ImageDraw.Draw(image), CODES.index(code)
    color = f"hsv({360 * kind_index // len(CODES)}, 80%, 70%)" if attribute == "color" else None
    draw.rectangle([0, 0, 119, 40], color or (190, 30, 40))
    draw.text((60, 20), "BRAND", "white", font, anchor="mm")
    if attribute == "logo":
        point_count, inner_ratio = LOGOS[kind_index]
        angles = np.arange(2 * point_count) * np.pi / point_count
        radii = 42 * np.tile([1, inner_ratio], point_count)
        vertices = np.column_stack([60 + radii * np.sin(angles), 90 - radii * np.cos(angles)])
        draw.polygon(vertices.ravel().tolist(), (40, 90, 170))
    else:
        draw.ellipse([25, 55, 95, 125], color or (40, 90, 170))
        draw.text((60, 90), code if attribute == "code" else CODES[0], "white", font, anchor="mm")
    for line in range(3):
        draw.line([12, 140 + 11 * line, 108 - 18 * line, 140 + 11 * line], (70, 70, 70), 3)
    gain, angle, scale = random.uniform([0.7, -12, 0.4], [1.1, 12, 0.9]).tolist()
    image = image.point(lambda level: min(255, int(level * gain))).convert("RGBA")
    image = image.rotate(angle, Image.Resampling.BICUBIC, expand=True)
    return image.resize([int(side * scale) for side in image.size], Image.Resampling.LANCZOS)

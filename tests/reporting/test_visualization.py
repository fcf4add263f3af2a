from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ciod import CiodError, Detections
from ciod.reporting.visualization import (
    draw_detections,
    get_visualization_paths,
    save_visualization,
)

BOXES = np.float32([[10, 20, 40, 60], [0, 0, 5, 5]])
DETECTIONS = Detections(BOXES, np.array([1, 0]), np.float32([0.75, 0.25]), ["cat", "собака"])


def test_box_outline_is_drawn_at_its_coordinates():
    canvas = draw_detections(Image.new("RGB", (100, 100)), DETECTIONS)
    scale = canvas.width / 100
    assert canvas.getpixel((10 * scale, 40 * scale)) != (0, 0, 0)
    assert canvas.getpixel((25 * scale, 40 * scale)) == (0, 0, 0)


def test_equal_file_names_get_distinct_output_paths(tmp_path):
    inputs = [Path("x/a/1.jpg"), Path("x/b/1.jpg"), Path("x/b/1.png")]
    expected = [tmp_path / name for name in ("a/1.jpg", "b/1.jpg", "b/1.png.jpg")]
    assert get_visualization_paths(inputs, tmp_path) == expected


def test_visualization_replaces_only_an_earlier_visualization(tmp_path):
    image = Image.new("RGB", (100, 100))
    save_visualization(image, DETECTIONS, tmp_path / "drawn.jpg")
    image.save(tmp_path / "photo.jpg")
    assert get_visualization_paths([Path("in/drawn.jpg")], tmp_path) == [tmp_path / "drawn.jpg"]
    for input_path in (Path("in/photo.jpg"), tmp_path / "drawn.jpg"):
        with pytest.raises(CiodError, match="overwritten"):
            get_visualization_paths([input_path], tmp_path)

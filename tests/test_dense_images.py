"""Images with hundreds of objects."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from ciod import CiodError, Detector
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.selection import select_detections
from ciod.ops.boxes import compute_iou
from ciod.reporting.tables import format_metrics_table
from ciod.settings import MAX_DETECTIONS

pytestmark = pytest.mark.usefixtures("narrow_heads")

CELL_SIDE = 56


def write_grid_image(split_directory, seed, cells_per_side, object_count):
    """Write red squares in random cells of a grid, with YOLO labels, and return their boxes."""
    random, side = np.random.RandomState(seed), CELL_SIDE * cells_per_side
    image = Image.fromarray(random.randint(60, 120, (side, side, 3), dtype=np.uint8))
    cells = np.column_stack(
        divmod(random.permutation(cells_per_side**2)[:object_count], cells_per_side)
    )
    corners = CELL_SIDE * cells + random.randint(6, 18, cells.shape)
    sizes = random.randint(28, 34, cells.shape)
    for box in np.hstack([corners, corners + sizes - 1]).tolist():
        ImageDraw.Draw(image).rectangle(box, "red")
    for name in ("images", "labels"):
        (split_directory / name).mkdir(parents=True, exist_ok=True)
    image.save(split_directory / f"images/{seed}.bmp")
    rows = np.column_stack([np.zeros(object_count), (corners + sizes / 2) / side, sizes / side])
    np.savetxt(split_directory / f"labels/{seed}.txt", rows, "%g")
    return np.hstack([corners, corners + sizes])


@pytest.mark.parametrize(("cells_per_side", "object_count"), [(20, 300), (32, 1000)])
def test_every_plain_object_is_detected(tiny_settings, tmp_path, cells_per_side, object_count):
    write_grid_image(tmp_path / "train", 0, cells_per_side, object_count)
    write_grid_image(tmp_path / "train", 1, cells_per_side, object_count // 3)
    expected = write_grid_image(tmp_path / "val", 2, cells_per_side, object_count)
    (tmp_path / "data.yaml").write_text("train: train/images\nval: val/images\nnames: [part]\n")
    detector = Detector(settings=tiny_settings).learn(tmp_path, side=CELL_SIDE * cells_per_side)
    detections = detector.detect(tmp_path / "val/images/2.bmp")
    assert (compute_iou(expected, detections.boxes).max(1) > 0.5).mean() > 0.97
    assert len(detections) < 1.03 * object_count
    if object_count == 300:
        metrics = detector.evaluate(tmp_path)
        assert metrics["ap50"] < 0.35 < 0.97 < metrics["ap50_uncapped"]
        assert "Without COCO's cap" in format_metrics_table(metrics).splitlines()[-1]


def test_an_ordinary_image_is_unaffected_and_max_detections_keeps_the_best(
    tiny_settings, shapes_dataset, narrow_heads
):
    detector = Detector(settings=tiny_settings).learn(shapes_dataset, side=336)
    image = shapes_dataset / "val/images/100.png"
    detections = detector.detect(image, min_score=0)
    assert 7 < len(detections) <= 100
    fixed_counts = InferenceConfig(confident_token_score=np.inf, confident_score=np.inf)
    with RIDGE_CONFIG.set(replace(narrow_heads, inference=fixed_counts)):
        assert detector.detect(image, min_score=0) == detections
    assert list(detector.evaluate(shapes_dataset)) == ["ap", "ap50", "per_class"]

    assert detector.detect(image, min_score=0, max_detections=7) == detections[:7]
    assert list(detector.detect_all(image, max_detections=1)) == [detections[:1]]
    for invalid in (0, MAX_DETECTIONS + 1, 2.5):
        with pytest.raises(CiodError, match="max_detections must be"):
            detector.detect(image, max_detections=invalid)


@pytest.mark.parametrize(
    ("confident_count", "expected"), [(5, 100), (700, 700), (8000, MAX_DETECTIONS)]
)
def test_selection_keeps_the_confident_boxes_in_bounded_memory(confident_count, expected):
    corners = 2 * np.column_stack(divmod(np.arange(8000, dtype=np.float32), 100))
    scores = np.where(np.arange(8000) < confident_count, 0.9, 0.1)[:, None]
    tracemalloc.start()
    boxes, _, _ = select_detections(np.hstack([corners, corners + 1]), scores, InferenceConfig())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(boxes[:, :2], corners[:expected])
    assert peak_bytes < 100e6

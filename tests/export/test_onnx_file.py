"""Exported files, run by OpenVINO, against `detect`."""

import json
import logging
from copy import copy
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

from ciod import CiodError, Detector
from ciod.backbones import tiling
from ciod.export import detection
from ciod.export.networks import GraphNetwork
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.ops.boxes import compute_iou
from tests.export.runtime import compile_onnx
from tests.methods.ridge.crop.test_stage import draw_marked_square
from tests.support import NARROW_CONFIG

pytestmark = pytest.mark.usefixtures("narrow_heads")


@pytest.fixture(scope="module", autouse=True)
def small_tiles_and_shared_networks():
    converted = {}

    def convert_once(network):
        if network.key not in converted:
            converted[network.key] = GraphNetwork(network)
        return converted[network.key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detection, "GraphNetwork", convert_once)
        patch.setattr(tiling, "MAX_UNTILED_SIDE", 10)
        patch.setattr(tiling, "MAX_TILE_SIDE", 9)
        patch.setenv("CIOD_CACHE_GB", "0")  # these tiles' features must reach no other test
        yield


@pytest.fixture(scope="module")
def first_stage(tiny_settings, shapes_dataset):
    """No crop statistics, two input sizes of which one is tiled, and a retired class id."""
    with RIDGE_CONFIG.set(NARROW_CONFIG):
        detector = Detector(settings=tiny_settings)
        detector.learn(shapes_dataset, classes=["red", "yellow"]).forget_class("yellow")
        return detector.learn(shapes_dataset, classes=["blue", "green"], side=196)


def assert_same_detections(outputs, expected, min_score=0.3, score_tolerance=0.05):
    """Rounding differs, so only confident detections must match, in both directions."""
    boxes, scores, class_ids = outputs
    assert (boxes.dtype, scores.dtype, class_ids.dtype) == (np.float32, np.float32, np.int64)
    assert np.isfinite(boxes).all() and (np.diff(scores) <= 0).all()
    is_match = (
        (compute_iou(boxes, expected.boxes) > 0.9)
        & (class_ids[:, None] == expected.class_ids)
        & (np.abs(scores[:, None] - expected.scores) < score_tolerance)
    )
    assert is_match[scores > min_score].any(1).all()
    assert is_match[:, expected.scores > min_score].any(0).all()


@pytest.fixture
def lookalike_heads(narrow_heads):
    """Any two classes are look-alikes, and variants of one design."""
    crop_inference = replace(
        narrow_heads.crop_inference,
        lookalike_range=(50, 60),
        rigid_range=(1, 2),
        variant_separation_range=(50, 60),
        variant_variance_range=(1, 2),
        novelty_weight=0.3,
    )
    with RIDGE_CONFIG.set(replace(narrow_heads, crop_inference=crop_inference)):
        yield


def test_both_stages_and_lookalikes_detect_as_ciod_does(
    tiny_settings, crop_settings, tmp_path, lookalike_heads
):
    images, boxes, labels = map(list, zip(*map(draw_marked_square, range(12)), strict=True))
    detector = Detector(settings=tiny_settings | crop_settings)
    detector.learn(images=images, boxes=boxes, labels=labels, group="marks")
    detector.export(tmp_path / "marks.onnx")
    assert detector._model.fitted.lookalikes.variants.any()
    run = compile_onnx((tmp_path / "marks.onnx").read_bytes())

    examples = [draw_marked_square(seed)[0] for seed in (100, 101)]
    for image in [*examples, examples[0].resize((1120, 901))]:
        expected = detector.detect(image, min_score=0)
        assert expected.scores[0] > 0.3
        # The look-alike test is steep, and the graph resamples its crops differently.
        assert_same_detections(run(np.asarray(image)), expected, score_tolerance=0.15)
    for size in (1, 1), (3000, 2), (60, 50):  # few or no boxes get a crop
        image = Image.new("RGB", size, "gray")
        assert_same_detections(run(np.asarray(image)), detector.detect(image, min_score=0))


def test_several_sizes_keep_the_class_ids_and_thresholds(first_stage, shapes_dataset, tmp_path):
    detector = copy(first_stage)
    detector.calibrate(shapes_dataset)
    detector.export(path := tmp_path / "new/shapes.ONNX")
    model = onnx.load_model_from_string(path.read_bytes())
    onnx.checker.check_model(model)
    assert [value.name for value in model.graph.input] == ["image"]
    assert [value.name for value in model.graph.output] == ["boxes", "scores", "class_ids"]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert json.loads(metadata["classes"]) == ["red", "", "blue", "green"]

    run, found_ids = compile_onnx(path.read_bytes()), set()
    thresholds = np.array(
        [detector.thresholds.get(name, 1) for name in ("red", "", "blue", "green")]
    )
    for image_path in sorted((shapes_dataset / "val/images").iterdir()):
        _, scores, class_ids = outputs = run(np.asarray(Image.open(image_path)))
        assert (scores >= thresholds[class_ids] - 1e-6).all()
        expected = detector.detect(image_path, min_score=0)
        assert_same_detections(outputs, expected, thresholds[[0, 2, 3]].max() + 0.05)
        found_ids |= set(class_ids)
    assert found_ids == {0, 2, 3}
    blank_outputs = run(np.full((84, 112, 3), 90, np.uint8))
    assert [array.shape for array in blank_outputs] == [(0, 4), (0,), (0,)]


def test_an_export_replaces_an_export_and_names_what_it_omits(first_stage, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ciod")
    first_stage.export(path := tmp_path / "shapes.onnx")
    unfiltered = path.read_bytes()
    assert "low scores" in caplog.text and "DETR" not in caplog.text
    caplog.clear()
    copy(first_stage).configure({"proposals.source": "detr"}).export(path, min_score=0.5)
    assert "DETR" in caplog.text and "low scores" not in caplog.text
    assert path.read_bytes() != unfiltered


@pytest.mark.parametrize(
    "content", [b"", b"notes", onnx.ModelProto(producer_name="other").SerializeToString()]
)
def test_another_file_is_not_replaced(first_stage, tmp_path, content):
    (path := tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(CiodError, match="is not an ONNX export of ciod"):
        first_stage.export(path)
    assert path.read_bytes() == content


def test_invalid_requests_write_nothing(first_stage, tmp_path):
    with pytest.raises(CiodError, match="between 0 and 1"):
        first_stage.export(tmp_path / "a.onnx", min_score=2)
    with pytest.raises(CiodError, match=r"ends in \.onnx"):
        first_stage.export(tmp_path / "a.ciod", min_score=0.5)
    with pytest.raises(CiodError):
        Detector().export(tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_the_dissertations_method_is_refused(tiny_settings, shapes_dataset, tmp_path):
    overrides = {"classifier.method": "dissertation", "proposals.source": "edge_boxes"}
    detector = Detector(settings=tiny_settings | overrides).learn(shapes_dataset)
    with pytest.raises(CiodError, match=r"classifier\.method=dissertation"):
        detector.export(tmp_path / "a.onnx")

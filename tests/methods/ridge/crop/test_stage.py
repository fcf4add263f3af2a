"""The second stage through the API, on a random ResNet, whose colors and edges are still useful."""

from copy import copy

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from ciod import CiodError, Detector
from ciod.datasets import read_dataset
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.methods.ridge.crop.cutting import CropCutter
from ciod.methods.ridge.crop.encoder import CropEncoder
from ciod.methods.ridge.crop.network import Network
from ciod.methods.ridge.inference.crop_stage import assign_clusters
from ciod.networks.crop_weights import locate_crop_weights
from ciod.ops.boxes import compute_iou, scale_boxes
from ciod.settings import CropSettings
from tests.support import NARROW_CONFIG, save_random_resnet, write_shapes

pytestmark = pytest.mark.usefixtures("narrow_heads")

IMAGE = "val/images/100.png"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("crops") / "shapes", range(40), range(100, 112))


@pytest.fixture(scope="module")
def learned(tiny_settings, crop_settings, dataset):
    with RIDGE_CONFIG.set(NARROW_CONFIG):
        return Detector(settings=tiny_settings | crop_settings).learn(dataset, group="all")


def compute_mean_iou(detector, dataset):
    ious = [
        compute_iou(sample.boxes, detector.detect(sample.path, min_score=0.2).boxes).max(
            1, initial=0
        )
        for sample in read_dataset(dataset).get_validation_samples()
    ]
    return np.concatenate(ious).mean()


def test_the_compiled_network_equals_torch(crop_settings, dataset):
    settings, config = CropSettings(weights=crop_settings["crops.weights"]), NARROW_CONFIG.crop
    cutter = CropCutter(Image.open(dataset / IMAGE))
    boxes = np.array([[0.1, 0.2, 0.4, 0.7], [0.5, 0, 1, 0.6]] * 3)
    crops = cutter.cut_crops(scale_boxes(boxes, config.context), config.crop_side)
    with torch.no_grad():
        network = Network(locate_crop_weights(settings), config).eval()
        expected = network(torch.from_numpy(crops).permute(0, 3, 1, 2) / 255)
    actual = CropEncoder(settings, config).summarize_crops(cutter, boxes)
    for array, reference in zip(actual[:-1], expected, strict=True):
        # The tolerance is that of bfloat16.
        assert np.abs(array - reference.numpy()).mean() < 0.06


@pytest.mark.parametrize("leader_count", [0, 1, 12])
def test_a_box_belongs_to_the_first_leader_that_it_overlaps(leader_count):
    corners = np.random.RandomState(0).uniform(0, 4, (300, 2))
    boxes = np.hstack([corners, corners + 6])
    leader_boxes = boxes[:leader_count]
    expected = [
        next((index for index, iou in enumerate(ious) if iou > 0.6), leader_count)
        for ious in compute_iou(boxes, leader_boxes)
    ]
    assert assign_clusters(boxes, leader_boxes, 0.6).tolist() == expected


def test_crops_tighten_boxes(learned, dataset):
    first_stage = copy(learned).configure({"crops.enabled": False})
    assert compute_mean_iou(learned, dataset) > compute_mean_iou(first_stage, dataset) + 0.02


def test_a_class_that_cannot_be_cross_validated_gets_the_highest_gain(
    learned, tiny_settings, crop_settings, dataset
):
    sample = read_dataset(dataset).get_train_samples()[0]
    single = Detector(settings=tiny_settings | crop_settings)
    single.learn(images=[sample.path], boxes=[sample.boxes], labels=[sample.labels])
    single_gains, gains = (
        detector._fit_if_stale().fitted.heads["crop score gains"] for detector in (single, learned)
    )
    np.testing.assert_allclose(single_gains, max(NARROW_CONFIG.crop_inference.score_gains))
    assert gains.max() < single_gains.min()


def test_disabling_crops_equals_learning_without_them(learned, tiny_settings, dataset):
    expected = Detector(settings=tiny_settings).learn(dataset).detect(dataset / IMAGE, min_score=0)
    disabled = copy(learned).configure({"crops.enabled": False})
    assert disabled.detect(dataset / IMAGE, min_score=0) == expected


def test_a_class_without_crop_statistics_keeps_its_detections(
    tiny_settings, crop_settings, dataset
):
    detector = Detector(settings=tiny_settings).learn(dataset, classes=["red"])
    detector.configure(crop_settings).learn(dataset, classes=["green"])
    first_stage = copy(detector).configure({"crops.enabled": False})

    def detect(model, name):
        return model.detect(dataset / IMAGE, min_score=0.3, classes=[name])

    assert len(detect(detector, "red")) == len(detect(detector, "green")) == 1
    assert np.array_equal(detect(detector, "red").boxes, detect(first_stage, "red").boxes)
    assert not np.array_equal(detect(detector, "green").boxes, detect(first_stage, "green").boxes)


def test_renaming_and_forgetting_a_class_keep_the_crop_heads(learned, dataset):
    expected = learned.detect(dataset / IMAGE, min_score=0.3, classes=["red"])
    edited = copy(learned).rename("red", "a red").forget_class("yellow")
    actual = edited.detect(dataset / IMAGE, min_score=0.3, classes=["a red"])
    assert len(expected) > 0
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.5)


def test_a_background_group_adds_crops_and_is_forgotten_exactly(learned, dataset, tmp_path):
    for index in range(2):
        Image.new("RGB", (112, 84), (200, 40 * index, 0)).save(tmp_path / f"{index}.png")
    expected = learned.detect(dataset / IMAGE, min_score=0)
    detector = copy(learned).learn(tmp_path, background=True, group="background")
    assert detector.detect(dataset / IMAGE, min_score=0) != expected
    assert detector.forget("background").detect(dataset / IMAGE, min_score=0) == expected


def test_other_crop_weights_are_refused(learned, tiny_settings, dataset, tmp_path):
    other = {"crops.enabled": True, "crops.weights": save_random_resnet(tmp_path / "other", 1)}
    with pytest.raises(CiodError, match=r"crops\.weights"):
        copy(learned).configure(other)
    images = write_shapes(tmp_path / "more", [200, 201], [])
    with pytest.raises(CiodError, match=r"cannot merge: crops\.weights"):
        copy(learned).merge(Detector(settings=tiny_settings | other).learn(images))


def test_weights_of_another_network_are_refused(tiny_settings, dataset):
    overrides = {"crops.enabled": True, "crops.weights": tiny_settings["backbone.weights"]}
    with pytest.raises(CiodError, match="does not hold a ResNet-18"):
        Detector(settings=tiny_settings | overrides).learn(dataset)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_degenerate_images_give_finite_scores(learned, size):
    assert np.isfinite(learned.detect(Image.new("RGB", size, "red"), min_score=0).scores).all()


def draw_marked_square(seed):
    """A square whose class is the side on which it has a small mark."""
    random = np.random.RandomState(seed)
    image = Image.fromarray(random.randint(60, 120, (168, 224, 3), dtype=np.uint8))
    x, y, side = random.randint(20, 110), random.randint(10, 60), random.randint(70, 100)
    draw, mark_x = ImageDraw.Draw(image), x + side * (0.3, 0.7)[seed % 2]
    draw.rectangle([x, y, x + side, y + side], "red")
    draw.circle((mark_x, y + side / 2), side / 14, "white")
    return image, [[x, y, x + side, y + side]], [("left", "right")[seed % 2]]


def test_crops_tell_mirrored_lookalikes_apart(tiny_settings, crop_settings):
    images, boxes, labels = map(list, zip(*map(draw_marked_square, range(30)), strict=True))
    detector = Detector(settings=tiny_settings | crop_settings)
    detector.learn(images=images, boxes=boxes, labels=labels, group="marks")

    def count_correct(model):
        examples = map(draw_marked_square, range(100, 120))
        return sum(
            model.detect(image, min_score=0).labels[:1] == label for image, _, label in examples
        )

    assert count_correct(detector) >= 19
    assert count_correct(detector.configure({"crops.enabled": False})) <= 16

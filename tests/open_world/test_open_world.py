from functools import partial

import numpy as np
import pytest

from ciod import CiodError, Detector
from ciod.backbones.backbone import Backbone
from ciod.datasets import get_class_names, read_dataset
from ciod.media.images import load_image
from ciod.methods.ridge.inference.heads import RidgeHeads
from ciod.methods.ridge.method import RidgeMethod
from ciod.model.storage import read_model
from ciod.open_world.config import DEFAULT_CONFIG
from ciod.open_world.objectness import find_objects
from ciod.open_world.vocabulary import MAX_UNSEEN_NAMES, select_unseen_names
from ciod.open_world.zero_shot import find_connected_regions
from ciod.ops.boxes import compute_iou
from ciod.structures.proposals import Proposals
from tests.project.projects import Project
from tests.support import FIRST_STAGE_ONLY, run_command, write_voc_subset

IMAGE = "val/images/100.png"


def test_unseen_names_ignore_case_whitespace_and_learned_classes():
    names = [" Zebra", "zebra ", "", "CAT", "kite"]
    assert select_unseen_names(names, ["cat"]) == ["kite", "zebra"]


@pytest.mark.parametrize(
    ("names", "message"),
    [("zebra", "list of names"), (["zebra"] * (MAX_UNSEEN_NAMES + 1), "the limit is 2,000")],
    ids=["string", "too many"],
)
def test_invalid_unseen_names_are_rejected(names, message):
    with pytest.raises(CiodError, match=message):
        select_unseen_names(names, [])


def test_connected_regions_are_bounded_at_each_threshold():
    probabilities = np.zeros((10, 20, 2), np.float32)
    probabilities[2:8, 4:12, 0], probabilities[3:5, 6:8, 0] = 0.4, 1
    probabilities[..., 1] = DEFAULT_CONFIG.min_region_probability / 2
    expected = [[0.2, 0.2, 0.6, 0.8], [0.3, 0.3, 0.4, 0.5]]
    np.testing.assert_allclose(find_connected_regions(probabilities, DEFAULT_CONFIG), expected)


def test_object_is_unknown_until_its_class_is_learned(real_data, tmp_path):
    dataset_path = write_voc_subset(real_data / "voc2007", tmp_path, slice(60), slice(120))
    dataset = read_dataset(dataset_path)
    other_classes = [name for name in get_class_names(dataset.get_train_samples()) if name != "car"]
    detector = Detector(proposals="none", settings=FIRST_STAGE_ONLY).learn(
        dataset_path, classes=other_classes
    )
    samples = dataset.get_validation_samples()
    cars = [sample.keep_classes(["car"]) for sample in samples if "car" in sample.labels]

    def detect_car_labels():
        labels = []
        for sample in cars:
            detections = detector.detect(sample.path, unknown=True)
            assert detections.labels.count("unknown") <= 10
            is_on_car = compute_iou(detections.boxes, sample.boxes).max(1) > 0.5
            labels += detections[is_on_car].labels[:1]
        return labels

    assert detect_car_labels().count("unknown") > len(cars) / 2
    detector.learn(dataset_path, classes=["car"])
    assert detect_car_labels().count("car") > len(cars) / 2


def test_confident_proposal_suppresses_only_the_boxes_that_it_overlaps(
    tiny_settings, shapes_dataset, narrow_heads, tmp_path
):
    Detector(settings=tiny_settings).learn(shapes_dataset).save(tmp_path / "model")
    model = read_model(tmp_path / "model")
    features = Backbone(model.settings.backbone)(load_image(shapes_dataset / IMAGE))
    feature_map = RidgeMethod(model.settings).create_feature_map(features)
    heads = RidgeHeads.from_arrays(model.fitted.heads)
    find_with = partial(find_objects, feature_map, heads, narrow_heads.inference)
    boxes, before, _ = find_with(proposals=None)
    best = before.argmax()
    objectness = find_with(proposals=Proposals(boxes[[best]], np.ones(1))).objectness
    after, proposal_objectness = objectness[:-1], objectness[-1]
    assert after[best] < min(proposal_objectness, before[best]) / 2
    is_disjoint = compute_iou(boxes, boxes[[best]])[:, 0] == 0
    assert is_disjoint.any() and np.array_equal(after[is_disjoint], before[is_disjoint])


def test_clip_is_loaded_only_for_a_name_that_is_not_learned(
    tiny_settings, shapes_dataset, narrow_heads, tmp_path
):
    settings = tiny_settings | {"open_world.weights": str(tmp_path)}
    detector, image = Detector(settings=settings).learn(shapes_dataset), shapes_dataset / IMAGE
    assert detector.detect(image, unseen=["Red"]) == detector.detect(image)
    with pytest.raises(CiodError, match=r"open_world\.weights"):
        detector.detect(image, unseen=["zebra"])


def test_pipeline_api_and_command_detect_classes_that_are_not_learned(real_data, tmp_path):
    dataset_path = write_voc_subset(real_data / "voc2007", tmp_path / "voc", slice(12), slice(8))
    project = Project.create(
        tmp_path / "project",
        dataset_path,
        None,
        {"proposals.source": "none"} | FIRST_STAGE_ONLY,
    )
    project.set_params({"groups.g1": ["person"], "detect.unseen": ["car", "horse"]})
    project.set_params({"detect.unknown": True})
    project.run_dvc("repro")
    assert project.metrics["per_class"]["car"]["ap50"] > 0.3

    model, image = project.directory / "data/model", dataset_path / "JPEGImages/000007.jpg"
    assert Detector.load(model).detect(image, unseen=["car", "zebra"]).labels[0] == "car"
    result = run_command("ciod", "detect", model, image, "--unknown", "--min-score=0")
    assert '"unknown"' in result.stdout

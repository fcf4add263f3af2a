"""Groups with their own input sizes and views, through the API."""

from functools import reduce

import numpy as np
import pytest

from ciod import Detector, ModelError, SettingsError
from ciod.engine.extractors import create_model_backbone
from ciod.engine.inputs import extract_inputs
from ciod.media.images import load_image
from ciod.methods.ridge.method import RidgeMethod
from ciod.ops.boxes import compute_iou
from ciod.store.cache import Cache
from ciod.store.pack import index_entries
from tests.support import write_shapes

pytestmark = pytest.mark.usefixtures("narrow_heads")

ANCHORS = {"proposals.source": "anchors", "proposals.boxes": 20}


@pytest.fixture
def learn(tiny_settings, shapes_dataset):
    def learn_class(class_name, side=None, overrides=None):
        detector = Detector(settings=tiny_settings | (overrides or {}))
        return detector.learn(shapes_dataset, classes=[class_name], group=class_name, side=side)

    return learn_class


@pytest.fixture
def image(shapes_dataset):
    return shapes_dataset / "val/images/100.png"  # a red square, then a green one


def get_plans(detector):
    groups = detector._model.groups
    return {group.name: (*group.plan.side_range, group.plan.view_count) for group in groups}


def test_a_new_model_remembers_side_and_an_existing_one_does_not(learn, shapes_dataset):
    detector = learn("red", 140).learn(shapes_dataset, classes=["green"], group="green", side=168)
    detector.learn(shapes_dataset, classes=["blue"], group="blue")
    assert detector.settings.backbone.side_range == (140, 140)
    expected = {"red": (140, 140, 1), "green": (168, 168, 1), "blue": (140, 140, 1)}
    assert get_plans(detector) == expected
    with pytest.raises(SettingsError, match="side"):
        detector.learn(shapes_dataset, side=5000)


def test_the_same_data_with_another_plan_replaces_the_group(learn, shapes_dataset, image):
    detector = learn("red").configure({"learning.max_views": 2})
    assert get_plans(detector) == {"red": (112, 112, 1)}
    detector.learn(shapes_dataset, classes=["red"], group="other name", side=140)
    assert get_plans(detector) == {"red": (140, 140, 2)}
    expected = learn("red", 140, {"learning.max_views": 2})
    assert detector.detect(image, min_score=0) == expected.detect(image, min_score=0)


def test_any_merge_order_keeps_the_same_copy_and_the_same_settings(learn, image, tmp_path):
    detectors = [
        learn("red", 140),
        learn("red", 112, {"learning.max_views": 2}),
        learn("green", 168),
    ]
    for index, detector in enumerate(detectors):
        detector.save(tmp_path / str(index))
    results = [
        reduce(Detector.merge, (Detector.load(tmp_path / str(index)) for index in order))
        for order in [(0, 1, 2), (1, 2, 0)]
    ]
    for merged in results:
        assert get_plans(merged) == {"red": (112, 112, 2), "green": (168, 168, 1)}
        assert merged.settings.backbone.side_range == (518, 644)
        assert merged.settings.learning.max_views is None
        assert merged.detect(image, min_score=0) == results[0].detect(image, min_score=0)
    assert results[0].forget("green").detect(image, min_score=0) == detectors[1].detect(
        image, min_score=0
    )


def test_each_class_is_detected_and_embedded_at_its_own_size(learn, shapes_dataset, image):
    detector = learn("red").learn(shapes_dataset, classes=["green"], side=224)
    assert detector.evaluate(shapes_dataset)["ap50"] > 0.9
    assert detector.detect(image, min_score=0, unknown=True).classes[-1] == "unknown"

    model, method = detector._fit_if_stale(), RidgeMethod(detector.settings)
    predictor = detector._create_predictor(model, (), unknown=False)
    ((candidates,),) = predictor.generator.predict_candidates(
        [extract_inputs(image, predictor.extractors)]
    )
    for class_id, side in enumerate([224, 112]):
        features = create_model_backbone(model).with_side_range((side, side))(load_image(image))
        feature_map, is_selected = (
            method.create_feature_map(features),
            candidates.class_ids == class_id,
        )
        expected = feature_map.pool_embeddings(
            feature_map.denormalize_boxes(candidates.boxes[is_selected])
        )
        assert is_selected.any()
        np.testing.assert_allclose(candidates.embeddings[is_selected], expected, atol=1)


def test_a_class_with_two_sizes_gives_one_box_an_object(learn, image, tmp_path):
    detector = learn("red").learn(
        write_shapes(tmp_path, range(20, 32), []), classes=["red"], side=168
    )
    boxes = detector.detect(image, min_score=0).boxes
    assert len(detector.detect(image)) == 1
    assert np.triu(compute_iou(boxes, boxes), 1).max() < 0.56


def test_anchors_keep_one_size(learn, shapes_dataset):
    detector, other = learn("red", overrides=ANCHORS), learn("green", 140, ANCHORS)
    with pytest.raises(SettingsError, match="side cannot be 140"):
        detector.learn(shapes_dataset, classes=["green"], side=140)
    with pytest.raises(ModelError, match=r"backbone\.min_side is 112 in one and 140"):
        detector.merge(other)
    no_proposals = {"proposals.source": "none"}
    detector.configure(no_proposals).merge(other.configure(no_proposals))
    with pytest.raises(SettingsError, match="needs every group at the input size"):
        detector.configure(ANCHORS)


def test_views_keep_the_example_counts_and_are_cached_until_forgotten(learn, tmp_path, monkeypatch):
    monkeypatch.setenv("CIOD_CACHE", str(tmp_path))
    detector = learn("red", 140, {"learning.max_views": 3})
    (group,) = detector._model.groups
    assert detector._fit_if_stale().fitted.ppca.counts.tolist() == [group.box_counts["red"]]
    directories = {path.parent for path in Cache.from_environment().get_pack_sizes()}
    assert [len(index_entries(path)) for path in directories] == [len(group.image_digests)] * 3
    detector.forget("red")
    assert not Cache.from_environment().get_pack_sizes()

"""`learn(update=True)` against learning all images anew."""

import logging
from copy import copy
from dataclasses import replace

import numpy as np
import pytest

from ciod import CiodError, Detector, ModelError
from ciod.datasets import read_dataset
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.model.image_records import IMAGE_RECORDS
from ciod.model.tensor_file import TensorFile
from tests.support import write_shapes

pytestmark = pytest.mark.usefixtures("narrow_heads")


@pytest.fixture(scope="module")
def samples(shapes_dataset):
    """By seed. Image n shows the colors n and n + 1 of red, green, blue and yellow."""
    train = read_dataset(shapes_dataset).get_train_samples()
    return sorted(train, key=lambda sample: int(sample.path.stem))


@pytest.fixture
def learn_new(tiny_settings):
    return lambda samples, **options: learn(Detector(settings=tiny_settings), samples, **options)


def learn(detector, samples, **options):
    columns = {
        "images": [sample.path for sample in samples],
        "boxes": [sample.boxes for sample in samples],
        "labels": [sample.labels for sample in samples],
    }
    return detector.learn(**columns, **options)


def relabel(sample, **names):
    return replace(sample, labels=tuple(names.get(label, label) for label in sample.labels))


def assert_same_groups(actual, expected):
    """These groups are too small for their sums to be rounded."""
    actual_groups, expected_groups = (
        {group.id: (group.with_name(""), model.statistics[group.id]) for group in model.groups}
        for model in (actual._model, expected._model)
    )
    assert actual_groups.keys() == expected_groups.keys()
    for group_id, (group, statistics) in actual_groups.items():
        assert group == expected_groups[group_id][0]
        np.testing.assert_equal(
            statistics.read_arrays(), expected_groups[group_id][1].read_arrays()
        )


CORRECTIONS = {
    "moved boxes": lambda sample: replace(sample, boxes=sample.boxes + 2),
    "no boxes": lambda sample: sample.keep_classes(()),
    "a new class": lambda sample: relabel(sample, green="apple"),
    "the last box of a class": lambda sample: relabel(sample, red="blue"),
}


@pytest.mark.parametrize("name", CORRECTIONS)
def test_a_correction_equals_learning_anew(learn_new, samples, name):
    corrected, others = CORRECTIONS[name](samples[0]), [samples[index] for index in (1, 2, 5, 6)]
    detector = learn_new([samples[0], *others])
    learn(detector, [corrected, samples[9]], update=True)
    assert_same_groups(detector, learn_new([corrected, samples[9], *others]))
    model = detector._model
    assert learn(detector, [corrected], update=True)._model is model


def test_rows_of_views_and_crops_are_replaced(tiny_settings, crop_settings, samples):
    settings = tiny_settings | crop_settings | {"learning.max_views": 2}
    corrected = relabel(samples[0], red="blue")
    detector = learn(Detector(settings=settings), samples[:2])
    learn(detector, [corrected], update=True)
    assert_same_groups(detector, learn(Detector(settings=settings), [corrected, samples[1]]))


def test_edited_classes_stay_edited(learn_new, samples):
    def edit(detector):
        return detector.rename("red", "warm").rename("yellow", "warm").forget_class("green")

    moved = replace(samples[1], boxes=samples[1].boxes + 2)
    detector = edit(learn_new(samples[:4]))
    model, class_ids = detector._model, detector.class_ids
    assert learn(detector, [relabel(samples[0], red="warm")], update=True)._model is model
    learn(detector, [moved, relabel(samples[6], yellow="warm"), samples[4]], update=True)
    assert detector.class_ids == class_ids
    expected = learn_new([samples[0], moved, *samples[2:5], samples[6]])
    assert_same_groups(detector, edit(expected))
    assert not any(b"green" in file.read_bytes() for file in detector._model.statistics.values())


def test_a_correction_can_omit_a_forgotten_class(learn_new, samples):
    corrected = samples[0].keep_classes(["red"])
    detector = learn(learn_new(samples[:3]).forget_class("green"), [corrected], update=True)
    expected = learn_new([corrected, *samples[1:3]]).forget_class("green")
    actual_file, expected_file = (
        next(iter(item._model.statistics.values())) for item in (detector, expected)
    )
    assert actual_file.digest == expected_file.digest


def test_each_image_goes_to_its_group(learn_new, samples):
    corrected = [replace(sample, boxes=sample.boxes + 2) for sample in samples]
    detector = learn(learn_new(samples[:2], group="a"), samples[2:4], group="b")
    with pytest.raises(ModelError, match=r"4\.png is in no group yet.*a, b"):
        learn(detector, [corrected[0], samples[4]], update=True)
    with pytest.raises(ModelError, match="named 'c'"):
        learn(detector, [samples[4]], update=True, group="c")
    with pytest.raises(ModelError, match="--update --group 'a'"):
        learn(detector, [relabel(samples[0], red="yellow", green="blue")], update=True, group="b")
    learn(detector, [corrected[0], corrected[3]], update=True)
    learn(detector, [samples[4]], update=True, group="b")
    expected = learn(learn_new([corrected[0], samples[1]]), [samples[2], corrected[3], samples[4]])
    assert_same_groups(detector, expected)


def test_groups_that_share_images_keep_their_classes(learn_new, samples):
    def learn_both(chosen):
        detector = learn_new(chosen, classes=["red"], group="a")
        return learn(detector, chosen, classes=["green"], group="b")

    detector, corrected = learn_both(samples[:5]), samples[0].keep_classes(["green"])
    with pytest.raises(ModelError, match=r"0\.png is in several groups.*a, b"):
        learn(detector, [corrected], update=True)
    learn(detector, [corrected], update=True, group="a")
    assert_same_groups(detector, learn_both([corrected, *samples[1:5]]))


def test_a_background_group_gains_and_loses_images(learn_new, samples):
    paths = [sample.path for sample in samples]
    detector = learn_new(samples[:2]).learn(images=paths[4:5], background=True)
    detector.learn(images=paths[5:6], background=True, update=True)
    with pytest.raises(ModelError, match="with boxes"):
        detector.learn(images=paths[:1], background=True, update=True)
    learn(detector, [samples[4]], update=True)
    expected = learn_new([*samples[:2], samples[4]]).learn(images=paths[5:6], background=True)
    assert_same_groups(detector, expected)
    assert len(learn(detector, [samples[5]], update=True).groups) == 1


def test_a_refused_update_changes_nothing(learn_new, samples, narrow_heads):
    detector = learn_new(samples[:1], group="a")
    model, corrected = detector._model, [relabel(samples[0], red="blue")]
    sampling = replace(narrow_heads.sampling, random_box_count=31)
    with (
        RIDGE_CONFIG.set(replace(narrow_heads, sampling=sampling)),
        pytest.raises(ModelError, match=r"0\.png cannot be reproduced"),
    ):
        learn(detector, corrected, update=True)
    with pytest.raises(ModelError, match="without boxes"):
        learn(detector, [samples[0].keep_classes(())], update=True)
    with pytest.raises(CiodError, match="side"):
        learn(detector, corrected, update=True, side=224)
    with pytest.raises(CiodError, match="'pink'"):
        learn(detector, corrected, update=True, classes=["pink"])
    assert detector._model is model


def test_a_group_without_records_must_be_learned_again(learn_new, samples):
    expected = learn_new(samples[:2])
    ((group_id, statistics),) = expected._model.statistics.items()
    arrays = statistics.read_arrays()
    del arrays[IMAGE_RECORDS]
    old_model = replace(expected._model, statistics={group_id: TensorFile.from_arrays(arrays)})
    detector = copy(expected)._set_model(old_model)
    with pytest.raises(ModelError, match="no record of its labels"):
        learn(detector, samples[2:3], update=True)
    assert_same_groups(learn(detector, samples[:2]), expected)


def test_an_update_keeps_the_plan_and_makes_thresholds_stale(
    tiny_settings, samples, narrow_heads, caplog
):
    caplog.set_level(logging.INFO)
    with RIDGE_CONFIG.set(replace(narrow_heads, plan=replace(narrow_heads.plan, view_budget=2))):
        detector = learn(Detector(settings=tiny_settings | {"learning.max_views": 2}), samples[:1])
        plans = detector._set_model(detector._model.with_thresholds({"red": 0.5}))._model.plans
        learn(detector, samples[1:4], update=True)
    assert detector._model.plans == plans
    assert "would choose view_count=1 (now 2)" in caplog.text
    assert not detector.thresholds
    assert "calibrate" in caplog.text


@pytest.mark.parametrize(
    "names", [{}, {"red": "blue", "green": "blue"}, {"red": "pink", "green": "lime"}]
)
def test_a_corrected_copy_is_refused_without_update(learn_new, samples, names):
    detector = learn_new(samples[:2])
    with pytest.raises(ModelError, match="--update"):
        learn(detector, [relabel(samples[0], **names)], group="corrected")


def test_an_update_of_rounded_sums_detects_as_learning_anew(learn_new, tmp_path):
    train = read_dataset(write_shapes(tmp_path, range(200, 241), [])).get_train_samples()
    corrected = [relabel(sample, red="green") for sample in train[:4]]
    detector = learn(learn_new(train[:40]), [*corrected, train[40]], update=True)
    actual, expected = (
        item.detect(train[5].path, min_score=0)[:2]
        for item in (detector, learn_new([*corrected, *train[4:]]))
    )
    assert actual.labels == expected.labels
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.2)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=0.005)

import contextvars
import copy
import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image

from ciod import CiodError, DatasetError, Detector, ModelError, SettingsError
from ciod.datasets import read_dataset
from ciod.ops.boxes import compute_iou
from ciod.runtime.filesystem import get_directory_size
from tests.support import COLORS, FIRST_STAGE_ONLY, save_tiny_dinov2, write_shapes, write_voc_subset


@pytest.fixture
def detector(tiny_settings, shapes_dataset, narrow_heads):
    detector = Detector(settings=tiny_settings)
    return detector.learn(shapes_dataset, classes=["red", "green"], group="first")


@pytest.fixture
def image_path(shapes_dataset):
    return shapes_dataset / "val/images/100.png"


@pytest.fixture
def detect_probe(image_path):
    """Return all of a detector's detections in one validation image."""
    return lambda detector: detector.detect(image_path, min_score=0)


def test_every_form_of_an_image_gives_the_same_detections(detector, image_path, tmp_path):
    image = Image.open(image_path)
    exif = Image.Exif()
    exif[0x0112] = 6
    image.rotate(90, expand=True).save(tmp_path / "rotated.png", exif=exif)
    forms = [str(image_path), image, np.asarray(image), tmp_path / "rotated.png"]
    expected = detector.detect(image_path, min_score=0)
    assert [detector.detect(form, min_score=0) for form in forms] == [expected] * 4
    assert (np.diff(expected.scores) <= 0).all()
    assert 0 <= expected.scores.min() <= expected.scores.max() <= 1
    assert 0 <= expected.boxes.min() <= (expected.boxes / [112, 84, 112, 84]).max() <= 1
    for images in (*forms, np.asarray(image)[None]):
        assert list(detector.detect_all(images, min_score=0)) == [expected]


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_extreme_image_sizes_give_finite_scores(detector, size):
    assert np.isfinite(detector.detect(Image.new("RGB", size), min_score=0).scores).all()


def test_detect_all_consumes_an_iterator_lazily(detector, shapes_dataset, monkeypatch):
    monkeypatch.setenv("CIOD_WORKERS", "2")
    paths = sorted((shapes_dataset / "val/images").iterdir())
    images = iter(paths * 25)
    results = itertools.islice(detector.detect_all(images, min_score=0), 12)
    assert list(results) == [detector.detect(path, min_score=0) for path in paths] * 3
    assert len(list(images)) >= 80


@pytest.mark.parametrize("container", [list, iter])
def test_an_unreadable_image_loses_no_other_result(detector, image_path, detect_probe, container):
    images = [image_path, image_path.with_name("missing.png"), image_path]
    results = detector.detect_all(container(images), min_score=0)
    assert next(results) == detect_probe(detector)
    with pytest.raises(DatasetError, match=r"missing\.png"):
        next(results)
    first, error, last = detector.detect_all(container(images), min_score=0, return_exceptions=True)
    assert first == last == detect_probe(detector)
    assert isinstance(error, DatasetError)


def test_an_export_detects_identically_and_cannot_change(
    detector, shapes_dataset, detect_probe, tmp_path
):
    detector.export(tmp_path / "export")
    exported = Detector.load(tmp_path / "export")
    assert detect_probe(exported) == detect_probe(detector)
    assert exported.evaluate(shapes_dataset) == detector.evaluate(shapes_dataset)
    for change in (
        lambda: exported.learn(shapes_dataset),
        lambda: exported.forget("first"),
        lambda: exported.configure({"ppca.npc": 1}),
        lambda: exported.save(tmp_path / "model"),
        lambda: detector.merge(exported),
        lambda: detector.save(tmp_path / "export", overwrite=True),
    ):
        with pytest.raises(ModelError, match="is an export"):
            change()


def test_an_export_can_drop_its_learned_proposer(tiny_settings, shapes_dataset, tmp_path, detector):
    settings = tiny_settings | {"proposals.source": "anchors"}
    with_anchors = Detector(settings=settings).learn(shapes_dataset, classes=["red", "green"])
    with_anchors.export(tmp_path / "export")
    exported = Detector.load(tmp_path / "export").configure({"proposals.source": "none"})
    assert exported.evaluate(shapes_dataset) == detector.evaluate(shapes_dataset)


def test_relearning_equals_learning_once(tiny_settings, detector, detect_probe, tmp_path):
    larger_dataset = write_shapes(tmp_path / "larger", range(20))
    detector.learn(larger_dataset, classes=["red", "green"], group="first")
    expected = Detector(settings=tiny_settings).learn(larger_dataset, classes=["green", "red"])
    assert detector.groups == {"first": ["green", "red"]}
    assert detect_probe(detector) == detect_probe(expected)


@pytest.mark.parametrize("overrides", [{"ppca.npc": 1}, {"ridge.lambda": 50}])
def test_configuring_equals_learning_with_those_settings(
    tiny_settings, detector, shapes_dataset, detect_probe, overrides
):
    original = detect_probe(detector)
    expected = Detector(settings=tiny_settings | overrides)
    expected.learn(shapes_dataset, classes=["red", "green"])
    assert detect_probe(detector.configure(overrides)) == detect_probe(expected) != original
    with pytest.raises(SettingsError, match=r"backbone\.max_side cannot change.*=112"):
        detector.configure({"backbone.max_side": 140})


def test_weights_may_move_but_not_change(detector, shapes_dataset, detect_probe, tmp_path):
    expected = detect_probe(detector)
    detector.configure({"backbone.weights": save_tiny_dinov2(tmp_path / "same")})
    assert detect_probe(detector) == expected
    other_weights = {"backbone.weights": save_tiny_dinov2(tmp_path / "other", seed=1)}
    with pytest.raises(ModelError, match="other weights"):
        detector.configure(other_weights)
    detector.forget("first").configure(other_weights)
    assert detector.learn(shapes_dataset, classes=["red"]).classes == ["red"]


@pytest.mark.parametrize("key", ["classifier.points", "backbone.weights"])
def test_incompatible_models_do_not_merge(tiny_settings, detector, shapes_dataset, tmp_path, key):
    value = save_tiny_dinov2(tmp_path, seed=1) if key == "backbone.weights" else 3
    other = Detector(settings=tiny_settings | {key: value}).learn(shapes_dataset, classes=["blue"])
    with pytest.raises(ModelError, match=f"cannot merge: {key} is"):
        detector.merge(other)
    assert detector.classes == ["green", "red"]


def test_save_drops_another_writers_group_only_with_overwrite(detector, shapes_dataset, tmp_path):
    detector.save(path := tmp_path / "model")
    Detector.load(path).learn(shapes_dataset, classes=["blue"], group="theirs").save(path)
    with pytest.raises(ModelError, match="would be lost: theirs"):
        detector.save(path)
    Detector.load(path).forget("first").save(path)
    assert list(Detector.load(path).groups) == ["theirs"]
    detector.save(path, overwrite=True)
    assert list(Detector.load(path).groups) == ["first"]


def test_a_model_with_no_groups_saves_and_learns(detector, shapes_dataset, image_path, tmp_path):
    detector.forget("first").save(tmp_path / "model")
    empty = Detector.load(tmp_path / "model")
    with pytest.raises(ModelError, match="no classes"):
        empty.detect(image_path)
    assert empty.learn(shapes_dataset, classes="blue").classes == ["blue"]


def test_threads_that_share_a_detector_lose_no_change(detector, shapes_dataset, detect_probe):
    detector = copy.deepcopy(detector)
    calls = [
        *(partial(detector.learn, shapes_dataset, classes=[name]) for name in COLORS[2:]),
        *[partial(detect_probe, detector)] * 2,
        partial(detector.configure, {"ppca.npc": 3}),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:  # `narrow_heads` is a context variable
        futures = [pool.submit(contextvars.copy_context().run, call) for call in calls]
    assert not any(future.exception() for future in futures)
    assert (detector.classes, detector.settings.ppca.npc) == (sorted(COLORS), 3)


def test_an_argument_of_the_wrong_type_is_named(detector, shapes_dataset, image_path):
    for parameter, call in [
        ("data", lambda: detector.learn([shapes_dataset])),
        ("classes", lambda: detector.learn(shapes_dataset, classes=3)),
        ("group", lambda: detector.learn(shapes_dataset, group=3)),
        ("split", lambda: detector.learn(shapes_dataset, split=3)),
        ("data", lambda: detector.evaluate(None)),
        ("report", lambda: detector.evaluate(shapes_dataset, report=True)),
        ("group", lambda: detector.forget(0)),
        ("others", lambda: detector.merge([detector])),
        ("settings", lambda: detector.configure("ppca.npc=3")),
        ("images", lambda: detector.detect_all(None)),
        ("min_score", lambda: detector.detect(image_path, min_score="0.5")),
        ("unseen", lambda: detector.detect(image_path, unseen=3)),
        ("path", lambda: detector.save(None)),
        ("path", lambda: detector.export(3)),
        ("path", lambda: Detector.load(detector)),
    ]:
        with pytest.raises(CiodError, match=f"{parameter} must be"):
            call()


def test_scoring_training_images_logs_a_warning(detector, shapes_dataset, caplog):
    detector.evaluate(shapes_dataset)
    assert "training images" not in caplog.text
    detector.evaluate(shapes_dataset, split="train")
    assert "are training images of this model" in caplog.text


@pytest.mark.parametrize(("image_count", "min_ap50"), [(1, 0.15), (5, 0.7)])
def test_few_examples_give_no_false_positives(real_data, tmp_path, image_count, min_ap50):
    data = write_voc_subset(real_data / "bccd", tmp_path / "few", slice(image_count), slice(8))
    detector = Detector().learn(data, classes=["WBC"])
    assert detector.evaluate(data)["ap50"] > min_ap50

    (sample, *_) = read_dataset(data).get_train_samples()
    boxes, ground_truth = detector.detect(sample.path).boxes, sample.keep_classes(["WBC"]).boxes
    assert len(boxes) == len(ground_truth) == (compute_iou(boxes, ground_truth) > 0.7).sum()
    photos = sorted((real_data / "voc2007/JPEGImages").iterdir())[:8]
    blanks = [Image.new("RGB", (640, 480), color) for color in ("white", "black", "gray")]
    assert not any(detector.detect_all([*photos, *blanks]))


def test_file_sizes_are_within_the_documented_limits(real_data, tmp_path):
    """Every image of this set has enough boxes to give the maximum number of rows."""
    for image_count, max_bytes in ((20, 60e6), (100, 256e6)):
        directory = tmp_path / str(image_count)
        data = write_voc_subset(real_data / "bccd", directory, slice(image_count), slice(1))
        detector = Detector(proposals="none", settings=FIRST_STAGE_ONLY).learn(data)
        detector.save(directory / "model")
        assert get_directory_size(directory / "model") < max_bytes
    detector.export(tmp_path / "export")
    assert (tmp_path / "export").stat().st_size < 3e6


def test_saving_inside_editing_is_refused_and_changes_nothing(detector, tmp_path):
    detector.save(path := tmp_path / "model")
    with pytest.raises(CiodError, match="locked by this thread"), Detector.editing(path) as edited:
        edited.rename("red", "crimson").save(path)
    with Detector.editing(path) as edited:
        assert edited.classes == detector.classes

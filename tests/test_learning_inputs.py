"""Learning from memory, from supervision, and from background images."""

from copy import copy

import numpy as np
import pytest
import supervision
from PIL import Image

from ciod import DatasetError, Detector, ModelError, SettingsError
from ciod.datasets import read_dataset
from tests.support import COLORS, write_shapes

pytestmark = pytest.mark.usefixtures("narrow_heads")

IMAGE = np.zeros((20, 30, 3), np.uint8)


@pytest.fixture
def samples(shapes_dataset):
    return read_dataset(shapes_dataset).get_train_samples()


def learn_images(settings, samples, images):
    boxes, labels = [sample.boxes for sample in samples], [sample.labels for sample in samples]
    return Detector(settings=settings).learn(images=images, boxes=boxes, labels=labels)


def get_statistics_digests(detector):
    return {group_id: file.digest for group_id, file in detector._model.statistics.items()}


def test_paths_bytes_and_supervision_equal_the_data_set(tiny_settings, shapes_dataset, samples):
    expected = get_statistics_digests(Detector(settings=tiny_settings).learn(shapes_dataset))
    images = [sample.path for sample in samples[:6]]
    images += [sample.path.read_bytes() for sample in samples[6:]]
    assert get_statistics_digests(learn_images(tiny_settings, samples, images)) == expected
    annotations = {
        str(sample.path): supervision.Detections(
            sample.boxes, class_id=np.array(list(map(COLORS.index, sample.labels)), int)
        )
        for sample in samples
    }
    dataset = supervision.DetectionDataset(COLORS, list(annotations), annotations)
    assert get_statistics_digests(Detector(settings=tiny_settings).learn(dataset)) == expected


def test_arrays_equal_pil_images_and_detect_takes_bytes(tiny_settings, samples):
    images = [Image.open(sample.path) for sample in samples]
    detector = learn_images(tiny_settings, samples, images)
    from_arrays = learn_images(tiny_settings, samples, map(np.asarray, images))
    assert get_statistics_digests(from_arrays) == get_statistics_digests(detector)
    path = samples[0].path
    expected = detector.detect(path, min_score=0)
    assert expected.labels[0] in samples[0].labels
    assert detector.detect(path.read_bytes(), min_score=0) == expected
    assert list(detector.detect_all(bytearray(path.read_bytes()), min_score=0)) == [expected]
    with pytest.raises(DatasetError, match="bytes: not an image"):
        detector.detect(b"text")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"labels": None}, "labels must be a list"),
        ({"images": [IMAGE] * 2}, "equal lengths, not 2, 1, 1"),
        ({"images": [b"text"]}, "Image 0: .*not an image"),
        ({"images": ["missing.png"]}, "missing.png"),
        ({"boxes": [[1, 1, 9, 9]]}, r"Image 0: .*shape \(1, 4\)"),
        ({"boxes": [[[10, 10, 5, 5]]]}, "not finite xyxy"),
        ({"boxes": [[[0, 0, np.nan, 5]]]}, "not finite xyxy"),
        ({"labels": ["cat"]}, "labels must be a list, not str"),
        ({"labels": [[" "]]}, "is blank"),
        ({"boxes": [[]], "labels": [[]]}, "no boxes to learn"),
        ({"images": [], "boxes": [], "labels": []}, "no image"),
        ({"split": "train"}, "split cannot be used"),
        ({"background": True}, "boxes, labels cannot be used"),
    ],
)
def test_invalid_input_names_the_cause(tiny_settings, overrides, message):
    arguments = {"images": [IMAGE], "boxes": [[[1, 1, 9, 9]]], "labels": [["cat"]]} | overrides
    with pytest.raises(DatasetError, match=message):
        Detector(settings=tiny_settings).learn(**arguments)


def test_a_background_group_lowers_scores_and_is_forgotten_exactly(
    tiny_settings, shapes_dataset, tmp_path
):
    directory = write_shapes(tmp_path / "others", range(301, 333, 4), []) / "train/images"
    image_path = directory / "301.png"  # green and blue
    plain = Detector(settings=tiny_settings).learn(shapes_dataset, classes=["red"], group="red")
    before = plain.detect(image_path, min_score=0)
    detector = copy(plain).learn(directory, background=True)
    assert detector.groups == {"red": ["red"], "images-background": []}
    after = detector.detect(image_path, min_score=0)
    assert after.scores[:10].mean() < before.scores[:10].mean()

    Detector(settings=tiny_settings).learn(directory, background=True).save(tmp_path / "model")
    reordered = Detector.load(tmp_path / "model")
    with pytest.raises(ModelError, match="no classes"):
        reordered.detect(image_path)
    assert reordered.merge(plain).detect(image_path, min_score=0) == after
    reordered.learn(shapes_dataset, classes=["blue"], group="blue")
    reordered.evaluate(shapes_dataset, report=tmp_path / "report.html")
    assert "<th>2. blue" in (tmp_path / "report.html").read_text()

    for change, message in [
        (lambda: detector.learn(directory.parent.parent), "'images-background' .* as background"),
        (lambda: detector.learn(images=[image_path], background=True, group="g"), "as background"),
        (lambda: detector.learn(shapes_dataset, background=True), "'red' .* with boxes"),
    ]:
        with pytest.raises(ModelError, match=message):
            change()
    assert detector.forget("images-background").detect(image_path, min_score=0) == before


def test_background_takes_the_default_size_and_needs_the_default_method(tiny_settings):
    settings = {key: value for key, value in tiny_settings.items() if not key.endswith("_side")}
    detector = Detector(settings=settings).learn(images=[IMAGE], background=True)
    assert detector._model.groups[0].plan.side_range == detector.settings.backbone.side_range
    with_anchors = Detector(settings=tiny_settings | {"proposals.source": "anchors"})
    with pytest.raises(SettingsError, match="Background images need"):
        with_anchors.learn(images=[IMAGE], background=True)

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ciod import Detections
from ciod.datasets import read_dataset
from ciod.evaluation.coco import Metrics, compute_metrics
from ciod.evaluation.forgetting import Forgetting
from ciod.ops.boxes import xyxy_to_xywh
from tests.support import create_sample

OBJECT, IGNORED, INSIDE_IGNORED = [0, 0, 10, 10], [40, 40, 90, 90], [50, 50, 55, 55]


def create_detections(*boxes):
    scores = np.linspace(0.9, 0.1, len(boxes))
    return Detections(np.reshape(boxes, (-1, 4)), np.zeros(len(boxes), int), scores, ["cat"])


@pytest.mark.parametrize(
    ("flag", "boxes", "expected_ap50"),
    [
        ("crowd", [], 0),
        ("crowd", [OBJECT], 1),
        ("crowd", [INSIDE_IGNORED, INSIDE_IGNORED, OBJECT], 1),
        ("difficult", [OBJECT], 1),
        ("difficult", [IGNORED, IGNORED, OBJECT], 1),
        ("difficult", [INSIDE_IGNORED, OBJECT], 0.5),
    ],
)
def test_ignored_boxes_follow_coco_and_voc_rules(flag, boxes, expected_ap50):
    sample = create_sample("a", [OBJECT, IGNORED], ["cat", "cat"], **{flag: [False, True]})
    metrics = compute_metrics([sample], [create_detections(*boxes)], ["cat"])
    assert metrics.get_mean("ap50") == pytest.approx(expected_ap50)


def test_only_requested_classes_with_ground_truth_are_evaluated():
    sample = create_sample("a", [OBJECT, IGNORED], ["cat", "unknown"])
    metrics = compute_metrics([sample], [create_detections(OBJECT)], ["cat", "absent"])
    assert list(metrics.per_class) == ["cat"]


def test_metrics_equal_stock_pycocotools_on_coco(real_data):
    ground_truth = COCO(real_data / "coco-mini/annotations/instances_val2017.json")
    dataset = read_dataset(real_data / "coco-mini", only_split="validation")
    samples = dataset.get_validation_samples()
    category_ids = {category["name"]: category["id"] for category in ground_truth.cats.values()}
    image_ids = {image["file_name"]: image["id"] for image in ground_truth.imgs.values()}
    classes, random = sorted(category_ids), np.random.default_rng(0)
    detections, results = [], []
    for sample in samples:
        boxes = np.repeat(sample.boxes, 2, axis=0)
        boxes += random.normal(0, 0.08, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        class_ids = np.repeat([classes.index(label) for label in sample.labels], 2).astype(int)
        detections.append(Detections(boxes, class_ids, random.random(len(class_ids)), classes))
        results += detections[-1].to_coco(image_ids[sample.path.name], category_ids)
    reference = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    means = compute_metrics(samples, detections, classes).get_means()
    assert any(sample.crowd.any() for sample in samples)
    assert [means["ap"], means["ap50"]] == pytest.approx(reference.stats[:2], abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_capped_and_uncapped_metrics_equal_stock_pycocotools(seed):
    random, classes = np.random.RandomState(seed), ["cat", "dog"]
    samples, detections, annotations, results = [], [], [], []
    for image_id, (box_count, copy_count) in enumerate([(130, 2), (6, 3), (4, 0), (0, 0)]):
        corners = random.randint(60, size=(box_count, 2))  # integers give equal IoUs
        boxes = np.hstack([corners, corners + random.randint(8, 14, corners.shape)])
        class_ids, crowd = (random.rand(2, box_count) < 0.1).astype(int)
        labels = [classes[class_id] for class_id in class_ids]
        samples.append(create_sample(image_id, boxes, labels, crowd=crowd.tolist()))
        annotations += [
            {"image_id": image_id, "category_id": class_id, "bbox": box, "area": 1, "iscrowd": flag}
            for class_id, box, flag in zip(
                class_ids, xyxy_to_xywh(boxes).tolist(), crowd, strict=True
            )
        ]
        boxes, class_ids = boxes.repeat(copy_count, axis=0), class_ids.repeat(copy_count)
        boxes += random.randint(-1, 3, boxes.shape)
        detections.append(Detections(boxes, class_ids, random.rand(len(boxes)).round(2), classes))
        results += detections[-1].to_coco(image_id, {"cat": 0, "dog": 1})
    ground_truth = COCO()
    ground_truth.dataset = {
        "images": [{"id": image_id} for image_id in range(len(samples))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": [row | {"id": index} for index, row in enumerate(annotations, 1)],
    }
    ground_truth.createIndex()
    reference = COCOeval(ground_truth, ground_truth.loadRes(results), "bbox")
    reference.params.maxDets, reference.params.areaRng = [100, 1000], [[0, 1e10]]
    reference.evaluate()
    reference.accumulate()
    capped, uncapped = np.moveaxis(reference.eval["precision"], -1, 0)
    expected = {"ap": capped.mean(), "ap50": capped[0].mean()}
    expected |= {"ap_uncapped": uncapped.mean(), "ap50_uncapped": uncapped[0].mean()}
    assert expected["ap_uncapped"] > expected["ap"]
    assert compute_metrics(samples, detections, classes).get_means() == pytest.approx(expected)


def test_forgetting_matrix_and_mean_drop():
    steps = [{"a": 0.9, "b": 0.7}, {"a": 0.8, "b": 0.6, "c": 0.5}]
    metrics = [Metrics({name: {"ap50": value} for name, value in step.items()}) for step in steps]
    forgetting = Forgetting({"first": ["a", "b"], "second": ["c"]}, metrics)
    assert forgetting.get_matrix("ap50") == [[pytest.approx(0.8), None], [pytest.approx(0.7), 0.5]]
    assert forgetting.get_mean_drop("ap50") == pytest.approx(0.1)

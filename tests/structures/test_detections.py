import numpy as np
import pytest

from ciod import CiodError, Detections

BOXES = np.float32([[10, 20, 40, 60], [0, 0, 5, 5]])
DETECTIONS = Detections(BOXES, np.array([1, 0]), np.float32([0.75, 0.25]), ["cat", "собака"])


def test_indexing_and_conversion():
    best = DETECTIONS[DETECTIONS.scores > 0.5]
    assert best == DETECTIONS[0] != DETECTIONS[1]
    assert best.to_records("a.jpg") == [
        {"file_name": "a.jpg", "label": "собака", "bbox": [10, 20, 30, 40], "score": 0.75}
    ]
    assert best.to_coco(7, {"собака": 18}) == [
        {"image_id": 7, "category_id": 18, "bbox": [10, 20, 30, 40], "score": 0.75}
    ]
    with pytest.raises(CiodError, match="no id for cat"):
        DETECTIONS.to_coco(7, {"собака": 18})


@pytest.mark.parametrize("detections", [DETECTIONS, DETECTIONS[:0]])
def test_conversion_to_supervision(detections):
    converted = detections.to_supervision()
    assert np.array_equal(converted.xyxy, detections.boxes)
    assert np.array_equal(converted.confidence, detections.scores)
    assert converted.data["class_name"].tolist() == detections.labels

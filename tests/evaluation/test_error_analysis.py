from collections import Counter

import numpy as np

from ciod import Detections
from ciod.evaluation.error_analysis import (
    compute_confusion_matrix,
    match_detections,
)
from tests.support import create_sample


def test_each_match_type_and_its_confusion_cell():
    objects = [[20 * index, 0, 20 * index + 10, 10] for index in range(5)]
    labels = ["cat", "dog", "cat", "cat", "cat"]
    sample = create_sample("a", objects, labels, difficult=[0, 0, 0, 0, 1])
    boxes = [objects[0], objects[0], objects[1], [40, 0, 43, 10], objects[4], [0, 50, 9, 59]]
    scores = np.linspace(0.9, 0.4, 6)
    detections = Detections(np.array(boxes), np.zeros(6, int), scores, ["cat", "dog"])
    matches = list(match_detections(sample, detections))
    assert [(match.type, match.ground_truth_index) for match in matches] == [
        *[("correct", 0), ("duplicate", 0), ("wrong class", 1), ("loose box", 2)],
        *[("background", None), ("missed", 3)],
    ]
    expected = {("cat", "cat"): 1, ("dog", "cat"): 1, ("cat", None): 2, (None, "cat"): 3}
    assert compute_confusion_matrix(matches) == Counter(expected)

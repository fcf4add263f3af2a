"""Chapters 4 and 5, against their pseudo-code and then end to end."""

import numpy as np
import pytest

from ciod import Detector
from ciod.methods.ppca.classifier import embed_proposals
from ciod.methods.ppca.method import PpcaMethod
from ciod.ops.roi import pool_roi_features
from ciod.settings import Settings
from ciod.stats.moments import Moments
from ciod.stats.ppca import Ppca
from ciod.structures.proposals import Proposals


def test_algorithms_6_and_7():
    x = np.random.default_rng(0).normal(1000, np.linspace(1, 3, 6), (50, 6))
    mean, second_moment = np.zeros(6), np.zeros((6, 6))
    for count, row in enumerate(x, 1):
        mean += (row - mean) / count
        second_moment += (np.outer(row, row) - second_moment) / count
    vectors, variances, _ = np.linalg.svd(second_moment - np.outer(mean, mean))

    method = PpcaMethod(Settings().apply_overrides({"ppca.npc": 2}))
    total = method.create_statistics(["a"])
    for part in np.array_split(x, 3):
        statistics = method.create_statistics(["a"])
        statistics.add_rows({"a": part})
        total.add_arrays(statistics.to_arrays(), ["a"])
    ppca = method.fit_class_models(total).ppca
    np.testing.assert_allclose(ppca.means[0], mean, rtol=1e-6)
    np.testing.assert_allclose(ppca.variances[0], variances[:2], rtol=1e-4)
    np.testing.assert_allclose(abs(ppca.components[0] @ vectors[:, :2]), np.eye(2), atol=1e-3)


def test_algorithm_8_with_the_cutoff_and_nms():
    random = np.random.default_rng(0)
    ppca = Ppca.fit([Moments.from_rows(random.normal(mean, 1, (30, 4))) for mean in (0, 1)], 2)
    features = random.normal(0.5, 2, (8, 8, 4)).astype(np.float32)
    corners = random.uniform(0, 0.6, (40, 2))
    boxes = np.column_stack([corners, corners + 0.3])

    precisions = [
        np.linalg.inv(components.T * variances @ components + 0.1 * np.eye(4))
        for components, variances in zip(ppca.components, ppca.variances, strict=True)
    ]
    within_cutoff = []
    for box, x in zip(boxes, pool_roi_features(features, boxes, 5), strict=True):
        pairs = zip(ppca.means, precisions, strict=True)
        distances = [(x - mean) @ precision @ (x - mean) for mean, precision in pairs]
        if min(distances) <= 10:
            within_cutoff.append((min(distances), np.argmin(distances), box))
    expected = []
    for _, class_id, box in sorted(within_cutoff):
        intersections = [(0.3 - abs(box[:2] - other[:2])).clip(0).prod() for _, other in expected]
        if all(area / (0.18 - area) <= 0.5 for area in intersections):
            expected.append((class_id, box))

    method = PpcaMethod(Settings().apply_overrides({"classifier.cutoff": 10, "ppca.lambda": 0.1}))
    candidates = embed_proposals(features, Proposals(boxes, np.ones(40)), 5)
    detections = method.score_candidates(candidates, "ab", ppca, (1, 1))
    assert 3 < len(expected) < len(within_cutoff) < 40
    assert detections.class_ids.tolist() == [class_id for class_id, _ in expected]
    np.testing.assert_allclose(detections.boxes, [box for _, box in expected], atol=1e-6)


@pytest.mark.parametrize("source", ["selective_search", "edge_boxes"])
def test_classical_proposals_detect_the_shapes(source, tiny_settings, shapes_dataset):
    overrides = {"proposals.source": source, "proposals.side": 128, "proposals.boxes": 200}
    detector = Detector(settings=tiny_settings | overrides | {"classifier.method": "dissertation"})
    assert detector.learn(shapes_dataset).evaluate(shapes_dataset)["ap50"] > 0.1

from dataclasses import replace

import numpy as np

from ciod import Detector
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.methods.ridge.inference.candidates import apply_consensus
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.rescoring import rescore_candidates
from ciod.methods.ridge.inference.selection import compute_overlap_decay, select_detections
from ciod.stats.moments import Moments
from ciod.stats.ppca import Ppca
from ciod.structures.candidates import Candidates


def test_rescoring_lowers_another_class_and_lowers_an_outlier_more():
    means = np.array([[1, 0, 0], [0.96, 0.28, 0]])
    ppca = Ppca.fit([Moments(1000, mean, np.zeros((3, 3))) for mean in means], 1)
    embeddings = np.int8([[100, 0, 0], [96, 28, 0], [0, 0, 100]])
    candidates = Candidates(np.zeros((3, 4)), np.zeros(3), np.full(3, 0.8), embeddings)
    inlier, other_class, outlier = rescore_candidates(candidates, ppca, 0.002, InferenceConfig())
    assert inlier > 1.1 * other_class > 2 * outlier


def test_selection_suppresses_duplicates_and_decays_parts_and_other_classes():
    whole, duplicate, part = [0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 3, 3]
    scores = np.array([[0.9, 0.5], [0.8, 0], [0.6, 0]])
    config = InferenceConfig(max_detections=3)
    boxes, class_ids, scores = select_detections(np.array([whole, duplicate, part]), scores, config)
    assert boxes.tolist() == [whole, part, whole]
    assert class_ids.tolist() == [0, 0, 1]
    decays = np.array([0, config.max_containment_decay, config.other_class_decay])
    np.testing.assert_allclose(scores, [0.9, 0.6, 0.5] * (1 - decays))


def test_the_active_config_reaches_the_workers(tiny_settings, shapes_dataset, narrow_heads):
    with RIDGE_CONFIG.set(replace(narrow_heads, inference=InferenceConfig(max_detections=3))):
        detector = Detector(settings=tiny_settings).learn(shapes_dataset)
        images = list((shapes_dataset / "val/images").iterdir())
        assert list(map(len, detector.detect_all(images, min_score=0))) == [3] * len(images)


def test_batches_of_boxes_change_neither_the_decay_nor_the_consensus():
    random = np.random.RandomState(0)
    corners = random.uniform(0, 5, (50, 2))
    boxes, class_ids = np.hstack([corners, corners + 10]), random.randint(2, size=50)
    for compute, values in (
        (compute_overlap_decay, class_ids),
        (apply_consensus, random.rand(50, 2)),
    ):
        expected = compute(boxes, values, InferenceConfig())
        np.testing.assert_allclose(
            compute(boxes, values, InferenceConfig(box_batch_size=7)), expected
        )

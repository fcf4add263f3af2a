"""Chapter 2, against its pseudo-code written out as loops."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ciod.backbones.pyramid import PyramidLevel
from ciod.methods.anchors import thresholds
from ciod.methods.anchors.generator import MIN_ANCHOR_SCORE, generate_anchors
from ciod.methods.anchors.grid import SCALE_COUNT, compute_integral_image
from ciod.methods.anchors.ground_truth import GroundTruthFeatures
from ciod.methods.anchors.statistics import compute_anchor_moments, solve_weighted_ridge
from ciod.methods.anchors.thresholds import CalibrationScores
from ciod.settings import AnchorSettings
from ciod.stats.moments import Moments
from tests.support import create_sample

SETTINGS = AnchorSettings()
DEFAULT_RANGE = thresholds.HISTOGRAM_RANGES["default"]
seeds = st.integers(0, 2**31)


def compute_scalar_iou(a, b):
    area = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return area / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - area)


def iterate_anchors(level):
    """Yield each anchor's scale, normalized box and mean feature."""
    features, (image_width, image_height) = level
    height, width = features.shape[:2]
    for y0, y1 in itertools.combinations(range(height + 1), 2):
        for x0, x1 in itertools.combinations(range(width + 1), 2):
            if SETTINGS.min_ratio < (x1 - x0) / (y1 - y0) < SETTINGS.max_ratio:
                scale = min(int(math.log2((x1 - x0) * (y1 - y0))), SCALE_COUNT - 1)
                box = x0 / image_width, y0 / image_height, x1 / image_width, y1 / image_height
                yield scale, box, features[y0:y1, x0:x1].mean((0, 1))


def test_algorithm_1():
    values, expected = np.random.default_rng(0).normal(size=(4, 6, 3)), np.zeros((5, 7, 3))
    for y, x in np.ndindex(4, 6):
        expected[y + 1, x + 1] = values[y, x] + expected[y, x + 1] + expected[y + 1, x]
        expected[y + 1, x + 1] -= expected[y, x]
    np.testing.assert_allclose(compute_integral_image(values), expected)


@settings(max_examples=10)
@given(seeds, st.integers(1, 8), st.integers(1, 9))
def test_algorithm_2(seed, height, width):
    random = np.random.default_rng(seed)
    levels = [
        PyramidLevel(random.normal(3, 1, (height, width, 5)), (width, height)),
        PyramidLevel(random.normal(3, 1, (4, 5, 5)), (4.25, 3.5)),  # padded
    ]
    ground_truth = np.hstack([random.uniform(0, 40, (2, 2)), random.uniform(50, 100, (2, 2))])
    rows = {}
    for scale, box, x in itertools.chain(*map(iterate_anchors, levels)):
        max_iou = max(compute_scalar_iou(box, target / 100) for target in ground_truth)
        side = "positive" if max_iou > 0.7 else "negative" if max_iou < 0.2 else None
        if side:
            rows.setdefault(f"{side} {scale}", []).append(x)
    actual = compute_anchor_moments(SETTINGS, create_sample("a", ground_truth, "xy"), levels)
    assert actual.keys() == rows.keys()
    for name, x in rows.items():
        x, moments = np.array(x), actual[name]
        assert moments.count == len(x)
        np.testing.assert_allclose(moments.mean, x.mean(0), rtol=1e-4)
        second_moment = moments.covariance + np.outer(moments.mean, moments.mean)
        np.testing.assert_allclose(second_moment, x.T @ x / len(x), rtol=1e-4)


def test_the_ridge_minimizes_equation_2_8():
    random = np.random.default_rng(0)
    positive, negative = random.normal(1, 1, (7, 4)), random.normal(0, 2, (90, 4))
    x = np.column_stack([np.ones(97), np.vstack([positive, negative])])
    y, root_weights = np.repeat([1, -1], [7, 90]), np.repeat([7**-0.5, 90**-0.5], [7, 90])
    system = np.vstack([x * root_weights[:, None], 0.3**0.5 * np.eye(5)])
    expected = np.linalg.lstsq(system, np.append(y * root_weights, np.zeros(5)))[0]
    actual = solve_weighted_ridge(Moments.from_rows(positive), Moments.from_rows(negative), 0.3)
    np.testing.assert_allclose(actual, expected)


@settings(max_examples=10)
@given(seeds)
def test_algorithm_3(seed):
    random = np.random.default_rng(seed)
    level = PyramidLevel(random.normal(size=(5, 7, 4)), (6.5, 5))
    classifiers = random.normal(size=(SCALE_COUNT, 5))
    min_scores = random.normal(size=SCALE_COUNT)
    nms_iou = 0.601  # no two anchors of a map this small have exactly this IoU
    actual = generate_anchors(AnchorSettings(nms_iou=nms_iou), classifiers, [level], min_scores)
    for scale, (intercept, *weights) in enumerate(classifiers):
        anchors = [
            (np.minimum(box, 1).tolist(), x)
            for own_scale, box, x in iterate_anchors(level)
            if own_scale == scale
        ]
        expected = []
        for score, box in sorted(
            ((intercept + x @ weights, box) for box, x in anchors), reverse=True
        ):
            is_suppressed = any(compute_scalar_iou(box, other) > nms_iou for other in expected)
            if score >= min_scores[scale] and not is_suppressed:
                expected.append([*box, score])
        np.testing.assert_allclose(actual[scale], np.reshape(expected, (-1, 5)), atol=1e-5)


def generate_calibration(seed, image_count=4, object_count=25):
    """Three scales with 30 anchors an image."""
    random = np.random.default_rng(seed)
    scores = random.normal(0, 0.4, (image_count, 3, 30)).astype(np.float32).clip(-0.7)
    matches = np.column_stack(
        [random.choice(scores[:, scale].ravel(), object_count) for scale in range(3)]
    )
    return CalibrationScores(scores, np.where(random.random(matches.shape) < 0.6, matches, -np.inf))


@given(seeds, st.integers(1, 70))
def test_algorithm_4(seed, budget):
    scores, matches = calibration = generate_calibration(seed)
    scores[scores <= -0.7] = matches[matches <= -0.7] = -np.inf
    total_budget, max_recall = budget * len(scores), 0
    for a, b in itertools.combinations(range(3), 2):
        first, second = (
            [np.inf, *sorted(values[values > -np.inf], reverse=True)]
            for values in (scores[:, a], scores[:, b])
        )
        for first_count in range(min(total_budget + 1, len(first))):
            second_threshold = second[min(total_budget - first_count, len(second) - 1)]
            is_found = (matches[:, a] >= first[first_count]) | (matches[:, b] >= second_threshold)
            max_recall = max(max_recall, is_found.mean())
    actual = thresholds.find_best_pair_thresholds(calibration, budget)
    assert calibration.compute_recall(actual) == pytest.approx(max_recall)
    assert calibration.count_boxes_per_image(actual) <= budget


@pytest.mark.parametrize(
    ("budget", "expected"), [(100, [60, 30, 10, 0]), (5000, [600, 300, 100, 0])]
)
def test_proportional_allocation(budget, expected):
    rows_by_scale = [np.zeros((count, 5)) for count in (600, 300, 100, 0)]
    assert list(map(len, thresholds.allocate_proportionally(rows_by_scale, budget))) == expected


@pytest.mark.parametrize(
    ("selection", "strategy", "expected"),
    [
        ("dissertation", "proportional", [750, 200, 50]),  # 1000 * n_s / sum(n_s)
        ("dissertation", "nelder_mead", [400, 400, 200]),
        ("default", "proportional", [400, 400, 200]),
    ],
)
def test_the_dissertation_caps_scales_only_with_thresholds(selection, strategy, expected):
    rows_by_scale = [np.full((count, 5), scale) for scale, count in enumerate([7500, 2000, 500])]
    anchor_settings = AnchorSettings(selection=selection, strategy=strategy)
    rows = thresholds.select_anchors(anchor_settings, rows_by_scale, 1000)
    assert np.bincount(rows[:, 0]).tolist() == expected


@settings(max_examples=10)
@given(seeds, st.integers(0, 6))
def test_the_score_matrix_of_section_2_7_3(seed, object_count):
    random = np.random.default_rng(seed)
    levels = [
        PyramidLevel(random.normal(size=(height, width, 4)), (width - 0.25, height))
        for height, width in ((2, 3), (5, 7), (6, 8))
    ]
    boxes = np.sort(random.random((object_count, 2, 2)), 1).reshape(-1, 4)
    classifiers = random.normal(size=(SCALE_COUNT, 5))
    expected = np.full((object_count, SCALE_COUNT), -np.inf)
    for (index, box), (features, image_size) in itertools.product(enumerate(boxes), levels):
        x0, y0, x1, y1 = map(round, box * (image_size * 2))
        x0, y0 = min(x0, features.shape[1] - 1), min(y0, features.shape[0] - 1)
        cells = features[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)].reshape(-1, 4)
        scale = int(math.log2(len(cells)))
        score = classifiers[scale] @ [1, *cells.mean(0)]
        if score >= MIN_ANCHOR_SCORE:
            expected[index, scale] = max(expected[index, scale], score)
    actual = GroundTruthFeatures.from_image(boxes, levels).compute_scores(classifiers)
    np.testing.assert_allclose(actual, expected, atol=0.005)


def test_the_dissertations_histograms_count_scores_of_up_to_20():
    # Objects score 12 and all other anchors under 8, so a threshold between them is optimal.
    scores = np.float32([[[12, *np.linspace(0, 7.9, 999)]]])
    calibration = CalibrationScores(scores, np.float32([[12]]))
    histogram_range = thresholds.HISTOGRAM_RANGES["dissertation"]
    (threshold,) = thresholds.optimize_thresholds(calibration, 5e-4, histogram_range)
    assert 7.9 < threshold <= 12


@pytest.mark.parametrize("seed", range(3))
def test_nelder_mead_reaches_a_maximum_of_equation_2_11_with_exact_counts(seed):
    calibration, alpha = generate_calibration(seed, image_count=20, object_count=200), 0.008

    def compute_objective(values):
        return calibration.compute_recall(values) - alpha * calibration.count_boxes_per_image(
            values
        )

    optimum = thresholds.optimize_thresholds(calibration, alpha, DEFAULT_RANGE)
    steps = itertools.product(np.linspace(-0.15, 0.15, 7), repeat=3)
    nearby_maximum = max(compute_objective(optimum + step) for step in steps)
    assert compute_objective(optimum) > nearby_maximum - 0.02
    assert compute_objective(optimum) > compute_objective(np.zeros(3))
    within_budget = thresholds.optimize_thresholds_for_budget(calibration, 40, DEFAULT_RANGE)
    assert calibration.count_boxes_per_image(within_budget) == pytest.approx(40, abs=1)

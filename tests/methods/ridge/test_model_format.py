"""Saved models hold sums of these features over these rows.

With other features, new groups no longer add to saved ones: the change needs a new model format
version and a migration. With other rows, saved groups can no longer be updated.
"""

from dataclasses import asdict

import numpy as np

from ciod.methods.ridge.config import DEFAULT_CONFIG
from ciod.methods.ridge.features.dense import compute_dense_features
from ciod.methods.ridge.features.region import compute_region_features
from ciod.methods.ridge.training.rows import build_image_rows
from ciod.runtime.hashing import hash_json
from tests.methods.ridge.builders import create_feature_map
from tests.support import create_sample


def test_the_default_configs_are_unchanged():
    assert hash_json(asdict(DEFAULT_CONFIG.features)) == "4b1ee1f608fe302680a9e05e"
    assert hash_json(asdict(DEFAULT_CONFIG.sampling)) == "34376f69f54c09f772afa91c"


def test_the_features_are_those_of_format_1():
    feature_map = create_feature_map()
    features = [
        compute_dense_features(feature_map, np.array([0, 31])),
        compute_region_features(feature_map, np.float32([[1, 1, 5.5, 4], [6.2, 0, 7, 0.9]])),
    ]
    assert [x.shape[1] for x in features] == [3330, 3845]
    projections = [x.numpy() @ np.random.RandomState(0).normal(size=x.shape[1]) for x in features]
    np.testing.assert_allclose(projections, [[-344, -1322], [-1007, -2755]], atol=10)


def test_the_rows_are_those_of_plan_version_3():
    sample = create_sample("a", [[10, 20, 60, 70], [50, 10, 90, 40]], ["cat", "dog"])
    rows = build_image_rows(create_feature_map(), sample, ["cat", "dog"], DEFAULT_CONFIG.sampling)
    expected = {
        "object tokens": (48, [108, -198, -922, -1504, 915, 849]),
        "other tokens": (64, [-283, -503, -1171, -1872, 174, 213]),
        "far boxes": (71, [-1543, -1139, 3087, 2200, 5, 11]),
        "near boxes": (47, [-91, 94, -189, 24, 434, 505]),
        "tight boxes": (42, [-20, -25, -22, -59, 1207, 802]),
        "class cat": (1, [1]),
        "class dog": (1, [1]),
    }
    assert rows.keys() == expected.keys()
    for stratum, (row_count, target_sums) in expected.items():
        _, y = rows[stratum]
        assert len(y) == row_count
        np.testing.assert_allclose(y.sum(0), target_sums, atol=2)


def test_the_crop_configs_are_unchanged():
    assert hash_json(asdict(DEFAULT_CONFIG.crop)) == "885536a1f9dfd7b862a35779"
    assert hash_json(asdict(DEFAULT_CONFIG.crop_sampling)) == "e1c174c920c688b2c03e80d7"

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.dense import compute_dense_features, decode_boxes, encode_boxes
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.region import (
    compute_region_features,
    count_odd_features,
    repeat_by_part,
)
from ciod.ops.boxes import compute_intersections, from_center_size, get_areas
from tests.methods.ridge.builders import create_feature_map, generate_features

CONFIG = FeatureConfig()


@given(st.integers(0, 2**31), st.integers(1, 9), st.integers(1, 9))
def test_pooling_matches_weighting_every_token_by_area(seed, height, width):
    feature_map, random = create_feature_map(height, width), np.random.default_rng(seed)
    boxes = from_center_size(random.uniform(-1, 10, (20, 2)), random.uniform(0.3, 12, (20, 2)))
    centers = feature_map.get_token_centers(np.arange(len(feature_map)))
    areas = compute_intersections(boxes, from_center_size(centers, np.ones_like(centers)))
    expected = areas @ feature_map.tokens.numpy() / get_areas(boxes)[:, None]
    np.testing.assert_allclose(feature_map.pool_tokens(boxes), expected, atol=2e-4)


def test_grid_weights_match_dense_bilinear_sampling():
    feature_map, box = create_feature_map(), np.array([[-1.5, 2.2, 6.3, 5.0]])
    plane = feature_map.tokens[:, 0].view(7, 9)
    rows, columns = feature_map.compute_grid_weights(box, grid_side=4)
    steps = (torch.arange(400) + 0.5) / 400
    x, y = (box[0, axis] + steps * (box[0, axis + 2] - box[0, axis]) for axis in (0, 1))
    grid = torch.stack(torch.meshgrid(x / 9, y / 7, indexing="xy"), -1) * 2 - 1
    dense = torch.nn.functional.grid_sample(plane[None, None], grid[None], align_corners=False)
    expected = dense.view(4, 100, 4, 100).mean((1, 3))
    np.testing.assert_allclose(rows[0] @ plane @ columns[0].T, expected, atol=1e-3)


def test_decoding_inverts_encoding():
    centers, boxes = np.array([[3.5, 2.5]] * 2), np.array([[3.2, 2.1, 3.6, 2.4], [0, 0, 140, 9]])
    decoded = decode_boxes(centers, encode_boxes(centers, boxes))
    np.testing.assert_allclose(decoded, boxes, atol=1e-9)


@given(st.integers(0, 2**31))
def test_a_flip_negates_only_the_odd_features(seed):
    features, random = generate_features(seed=seed), np.random.default_rng(seed)
    original, flipped = FeatureMap(features, CONFIG), FeatureMap(features[:, ::-1].copy(), CONFIG)
    boxes = from_center_size(random.uniform(0, 7, (20, 2)), random.uniform(1, 8, (20, 2)))
    boxes = original.clip_boxes(boxes)
    expected = compute_region_features(original, boxes).numpy().astype(int)
    expected[:, -sum(count_odd_features(CONFIG)) :] *= -1
    boxes[:, [2, 0]] = original.width - boxes[:, [0, 2]]
    actual = compute_region_features(flipped, boxes).numpy()
    assert np.abs(actual - expected).max() <= 3  # rounding


def test_each_part_gets_its_own_penalty():
    feature_map = create_feature_map()
    width = compute_region_features(feature_map, np.float32([[1, 1, 5, 4]])).shape[1]
    assert np.bincount(repeat_by_part((0, 1, 2), width, CONFIG)).tolist() == [
        2 * feature_map.channels + CONFIG.embedding_random_count,
        4 * 3 * CONFIG.projection_width + CONFIG.edge_random_count,
        2 * (8 * 8 + 2) + 4 * 16 + CONFIG.shape_random_count + 1,
    ]


def test_limiting_the_cosines_to_nearby_rows_changes_no_feature(monkeypatch):
    feature_map, random = create_feature_map(height=90, width=6), np.random.RandomState(0)
    starts = random.uniform(-1, [6, 90], (300, 2))
    boxes = feature_map.clip_boxes(np.hstack([starts, starts + random.uniform(0, 9, (300, 2))]))

    def compute_features():
        dense = compute_dense_features(feature_map, np.arange(len(feature_map)))
        return dense.tolist(), compute_region_features(feature_map, boxes).tolist()

    monkeypatch.setattr("ciod.stats.int8.RANGE_BATCH_SIZE", 2)
    actual = compute_features()
    compute_cosines = feature_map.compute_cosines
    monkeypatch.setattr(feature_map, "compute_cosines", lambda vectors, _: compute_cosines(vectors))
    assert actual == compute_features()

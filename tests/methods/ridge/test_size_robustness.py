"""Warped maps and seeds, which let a few examples cover objects of other sizes."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.random import RandomState
from scipy.ndimage import maximum_filter

from ciod.methods.base import HAS_CURRENT_GROUP
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.dense import DensePredictions
from ciod.methods.ridge.inference.seeds import create_seeds
from ciod.methods.ridge.method import RidgeMethod
from ciod.methods.ridge.training.config import WarpConfig
from ciod.methods.ridge.training.saliency import find_salient_boxes
from ciod.methods.ridge.training.warping import warp_feature_map
from ciod.ops.boxes import compute_iou, from_center_size, get_sizes
from ciod.settings import Settings

OBJECT_BOX = np.float32([[4, 12, 24, 24]])


def create_map_with_object():
    background, foreground = RandomState(0).normal(size=(2, 32))
    features = np.tile(background, (32, 48, 1))
    features[12:24, 4:24] = foreground
    return FeatureMap(features.astype(np.float32), FeatureConfig())


@pytest.mark.parametrize("seed", range(12))
def test_a_warped_box_covers_the_warped_object(seed):
    feature_map = create_map_with_object()
    boxes = feature_map.normalize_boxes(OBJECT_BOX)
    warped, boxes = warp_feature_map(feature_map, boxes, RandomState(seed), WarpConfig())
    cosines = warped.compute_cosines(feature_map.pool_tokens(OBJECT_BOX))[0].numpy()
    rows, columns = np.nonzero(cosines > 0.7)
    extent = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(warped.denormalize_boxes(boxes)[0], extent, atol=1)


def test_the_salient_search_finds_an_unlabelled_object_of_a_labelled_size():
    labelled_box = OBJECT_BOX + 20
    boxes = find_salient_boxes(create_map_with_object(), RandomState(0), labelled_box)
    assert compute_iou(boxes[:1], OBJECT_BOX).item() > 0.7


def test_seeds_lie_on_the_best_local_maxima_at_each_scale():
    feature_map = create_map_with_object()
    scores = RandomState(0).uniform(size=(32, 48))
    centers = feature_map.get_token_centers(np.arange(scores.size))
    boxes = from_center_size(centers, np.full_like(centers, 4))
    dense = DensePredictions(feature_map, boxes, scores.ravel(), scores.reshape(-1, 1))
    config = replace(InferenceConfig(), seed_scales=(0.1, 2), peak_fraction=0.5)
    indices, seeds = create_seeds(dense, config)
    peaks = np.flatnonzero(scores == maximum_filter(scores, 3))
    assert indices.tolist() == 2 * sorted(peaks, key=lambda index: -scores.flat[index])[:75]
    sides = np.median(get_sizes(seeds).reshape(2, -1), axis=1)
    np.testing.assert_allclose(sides, [config.min_seed_side, 8], rtol=1e-4)


def test_only_a_model_with_a_current_group_gets_seeds():
    method = RidgeMethod(Settings())
    assert method.adapt_to_heads({HAS_CURRENT_GROUP: np.ones(1, bool)}).config.inference.seed_scales
    assert not method.adapt_to_heads({}).config.inference.seed_scales

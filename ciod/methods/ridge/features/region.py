"""The features of a box, from which the heads classify it and regress its sides.

They have three parts: the embedding (what the box contains), the edges (how the map changes across
its sides) and the shape (which cells of its context belong to the object).
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.flip import EvenOddFeatures, compute_even_odd_features
from ciod.methods.ridge.features.random_features import (
    compute_random_features,
    create_intercept,
    quantize_linear_features,
)
from ciod.ops.arrays import to_tensor
from ciod.ops.boxes import get_sizes, scale_boxes

# For each side, strip (from outside to inside) and xyxy coordinate of that strip: the coordinate of
# the box that it starts from, and its offset in thicknesses.
_SIDES, _STRIPS, _COORDINATES = np.indices((4, 3, 4))
_IS_ACROSS = _SIDES % 2 == _COORDINATES % 2
_STRIP_ORIGINS = np.where(_IS_ACROSS, _SIDES, _COORDINATES)
_STRIP_OFFSETS = _IS_ACROSS * (np.where(_SIDES < 2, _STRIPS, 2 - _STRIPS) + _COORDINATES // 2 - 1.5)


class _PooledTokens(NamedTuple):
    """Mean tokens (n, channels) of each box, of its context without the box, and of its core."""

    inner: Tensor
    ring: Tensor
    core: Tensor


def compute_region_features(feature_map: FeatureMap, boxes: np.ndarray) -> Tensor:
    """Compute the features of boxes, given as xyxy in tokens.

    Returns:
        Shape (n, width), int8: the even features of the embedding, the edges and the shape, the
        intercept, then the odd features of the edges and the shape.
    """
    config = feature_map.config
    pooled = _pool_regions(feature_map, boxes)
    embedding = config.embedding_gain * torch.cat([pooled.inner, pooled.inner - pooled.ring], dim=1)
    edges = _compute_edge_features(feature_map, boxes)
    shape, mask = _compute_shape_features(feature_map, boxes, pooled)
    ones = embedding.new_ones((boxes.shape[0], config.bias_width))
    bias = EvenOddFeatures(ones, ones[:, :0])

    def quantize(part: EvenOddFeatures) -> list[Tensor]:
        return [quantize_linear_features(half, config) for half in part]

    # These are all even: flipped pairs would halve the number that discriminate between classes.
    embedding_random = compute_random_features(
        "look",
        config.embedding_random_count,
        [embedding, shape.even, mask.even],
        config.embedding_weights,
        config,
    )
    edge_weights = *config.edge_weights, config.bias_weight
    edge_random = compute_even_odd_features(
        "edge", config.edge_random_count, [edges, shape, bias], edge_weights, config
    )
    shape_weights = *config.shape_weights, config.bias_weight
    shape_random = compute_even_odd_features(
        "shape", config.shape_random_count, [shape, mask, bias], shape_weights, config
    )
    parts = quantize(edges), edge_random, quantize(shape), quantize(mask), shape_random
    even, odd = zip(*parts, strict=True)
    embedding_columns = quantize_linear_features(embedding, config), embedding_random
    return torch.cat([*embedding_columns, *even, create_intercept(embedding), *odd], dim=1)


def count_odd_features(config: FeatureConfig) -> tuple[int, int]:
    """Return how many features of the edges, and of the shape, are odd."""
    edge_count = 3 * config.projection_width + config.edge_random_count // 2
    shape_count = (config.grid_side // 2) ** 2 + config.grid_side + config.shape_random_count // 2
    return edge_count, shape_count


def repeat_by_part(
    values: tuple[float, float, float], width: int, config: FeatureConfig
) -> np.ndarray:
    """Expand one value each for the embedding, the edges and the shape to all `width` features."""
    embedding, edge, shape = values
    odd_edge_count, odd_shape_count = count_odd_features(config)
    counts = (
        odd_edge_count + 6 * config.projection_width,  # the top and bottom sides are even
        odd_shape_count + 2 * config.grid_side + 5,  # so are the y profiles, sizes and intercept
        odd_edge_count,
        odd_shape_count,
    )
    return np.repeat([embedding, edge, shape, edge, shape], [width - sum(counts), *counts])


def _pool_regions(feature_map: FeatureMap, boxes: np.ndarray) -> _PooledTokens:
    context_ratio, core_ratio = feature_map.config.context_ratio, feature_map.config.core_ratio
    regions = np.vstack([boxes, scale_boxes(boxes, context_ratio), scale_boxes(boxes, core_ratio)])
    inner, context, core = feature_map.pool_tokens(regions).chunk(3)
    return _PooledTokens(inner, (context_ratio**2 * context - inner) / (context_ratio**2 - 1), core)


def _compute_edge_features(feature_map: FeatureMap, boxes: np.ndarray) -> EvenOddFeatures:
    """Pool three strips along each side, and return their mean and their inward differences."""
    config = feature_map.config
    thickness = np.maximum(config.strip_ratio * get_sizes(boxes), config.min_strip_thickness)
    strips = boxes[:, _STRIP_ORIGINS] + _STRIP_OFFSETS * thickness[:, _SIDES % 2]
    means = feature_map.pool_projection(np.permute_dims(strips, (1, 2, 0, 3)).reshape(-1, 4))
    means = means.view(4, 3, -1, config.projection_width)
    overall_mean = means.mean((0, 1), keepdim=True)
    side_means = means.mean(1, keepdim=True) - config.strip_centering * overall_mean
    parts = [config.strip_mean_gain * side_means, config.strip_gradient_gain * means.diff(dim=1)]
    left, top, right, bottom = torch.cat(parts, dim=1).transpose(1, 2)
    return EvenOddFeatures.from_pair(left, right, top, bottom)


def _compute_shape_features(
    feature_map: FeatureMap, boxes: np.ndarray, pooled: _PooledTokens
) -> tuple[EvenOddFeatures, EvenOddFeatures]:
    """Return the features of two grids over the context: cosines to the core, and a soft mask."""
    config = feature_map.config
    inner, ring, core = pooled
    # The normal of the hyperplane that separates the box's tokens from its ring's.
    normal = normalize(normalize(inner + core) - normalize(ring))
    context = scale_boxes(boxes, config.context_ratio)
    rows, columns = feature_map.compute_grid_weights(context, config.grid_side)
    y_ranges = np.vstack([context[:, 1::2]] * 2)
    cosines = feature_map.compute_cosines(torch.cat([core, normal]), y_ranges).unflatten(0, (2, -1))
    core_cosines, normal_cosines = rows @ cosines @ columns.mT
    ring_level, core_level = (
        (tokens * normal).sum(1)[:, None, None] / feature_map.token_norm for tokens in (ring, core)
    )
    contrast = (core_level - ring_level).clamp(min=config.min_mask_contrast)
    mask = config.mask_slope * (normal_cosines - ring_level) / contrast - config.mask_intercept

    log_sizes = config.log_size_gain * (np.log(get_sizes(boxes)) - config.log_size_offset)
    sizes = to_tensor(log_sizes, feature_map.device)
    core_grid = config.core_cosine_gain * (avg_pool2d(core_cosines, 2) - config.core_cosine_offset)
    shape = EvenOddFeatures.from_grid(core_grid, sizes)
    return shape, _compute_mask_features(mask.clamp(0, 1), sizes, config)


def _compute_mask_features(mask: Tensor, sizes: Tensor, config: FeatureConfig) -> EvenOddFeatures:
    """Return the downsampled mask, and its maximum and mean across the box along each axis."""
    margin = round(config.grid_side * (1 - 1 / config.context_ratio) / 2)
    x_profile, y_profile = (
        config.mask_gain
        * (torch.stack([band.amax(1), band.mean(1)], dim=1) - config.mask_profile_offset)
        for band in (mask[:, margin:-margin], mask.mT[:, margin:-margin])
    )
    grid = EvenOddFeatures.from_grid(config.mask_gain * (avg_pool2d(mask, 2) - config.mask_offset))
    profiles = EvenOddFeatures.from_grid(x_profile, y_profile, sizes)
    return EvenOddFeatures(*(torch.cat(pair, dim=1) for pair in zip(grid, profiles, strict=True)))

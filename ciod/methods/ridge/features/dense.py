"""The features and targets of a token: is it an object's center, and what is the object's box?"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.random_features import (
    compute_random_features,
    create_intercept,
    quantize_linear_features,
)
from ciod.ops.arrays import create_range, to_tensor
from ciod.ops.boxes import from_center_size, get_centers, get_sizes
from ciod.ops.chunks import split_rows

HEATMAP_BATCH_SIZE = 160  # boxes


def compute_dense_features(feature_map: FeatureMap, token_indices: np.ndarray) -> Tensor:
    """Return the int8 features of the tokens, of shape (n, width)."""
    config = feature_map.config
    tokens = feature_map.tokens[token_indices]
    centers = feature_map.get_token_centers(token_indices)
    windows = from_center_size(centers, np.full_like(centers, config.neighborhood_side))
    cosines = _compute_neighbor_cosines(feature_map, token_indices)
    cosines = config.neighbor_cosine_gain * (cosines - config.neighbor_cosine_offset)
    parts = [tokens, feature_map.pool_tokens(windows), cosines]
    columns = [
        quantize_linear_features(tokens, config),
        quantize_linear_features(cosines, config),
        compute_random_features(
            "locate", config.dense_random_count, parts, config.dense_weights, config
        ),
        create_intercept(tokens),
    ]
    return torch.cat(columns, dim=1)


def compute_heatmaps(feature_map: FeatureMap, boxes: np.ndarray) -> np.ndarray:
    """Return a Gaussian at each box's center, of shape (tokens, boxes), with a maximum of 1."""
    centers, standard_deviations = get_centers(boxes), np.maximum(get_sizes(boxes) / 5, 0.5)
    x_squares, y_squares = (
        (
            (create_range(length).astype(np.float32)[:, None] + 0.5 - centers[:, axis])
            / standard_deviations[:, axis]
        )
        ** 2
        for axis, length in enumerate([feature_map.width, feature_map.height])
    )
    heatmaps = np.exp(-0.5 * (x_squares + y_squares[:, None]))
    heatmaps = heatmaps.reshape(feature_map.token_count, boxes.shape[0])
    return heatmaps / heatmaps.max(0)


def iterate_heatmaps(
    feature_map: FeatureMap, boxes: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield a few rows of `boxes` at a time with their `compute_heatmaps`, to bound the memory."""
    for rows in split_rows(len(boxes), HEATMAP_BATCH_SIZE):
        yield rows, compute_heatmaps(feature_map, boxes[rows])


def encode_boxes(token_centers: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Encode each box relative to a token.

    Returns:
        Shape (n, 4), within about ±2: the center's offset over the box's size, then the log size.
    """
    sizes = get_sizes(boxes)
    offsets = (get_centers(boxes) - token_centers) / np.maximum(sizes, 1)
    return np.hstack([offsets, np.log(sizes) / 2 - 1])


def decode_boxes(token_centers: np.ndarray, encoded_boxes: np.ndarray) -> np.ndarray:
    """Invert `encode_boxes`, and return xyxy boxes in tokens."""
    sizes = np.exp(2 * (encoded_boxes[:, 2:].clip(-2, 2) + 1))
    return from_center_size(token_centers + encoded_boxes[:, :2] * np.maximum(sizes, 1), sizes)


def _compute_neighbor_cosines(feature_map: FeatureMap, token_indices: np.ndarray) -> Tensor:
    """Return the cosines to the grid of `neighbor_offsets`, which indicate an object's extent.

    Neighbors outside the map get 0.
    """
    height, width = feature_map.height, feature_map.width
    offsets = torch.tensor(feature_map.config.neighbor_offsets, device=feature_map.device)
    indices = to_tensor(token_indices, feature_map.device)[:, None]
    y, x = indices // width + offsets, indices % width + offsets
    is_on_map = ((y >= 0) & (y < height))[:, :, None] & ((x >= 0) & (x < width))[:, None]
    neighbors = (y[:, :, None] * width + x[:, None]).flatten(1).clamp(0, height * width - 1)
    y_ranges = (
        token_indices[:, None] // width + np.array(feature_map.config.neighbor_offsets)[[0, -1]]
    )
    cosines = feature_map.compute_cosines(feature_map.tokens[token_indices], y_ranges)
    return cosines.flatten(1).gather(1, neighbors) * is_on_map.flatten(1)

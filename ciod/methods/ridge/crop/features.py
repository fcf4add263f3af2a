"""The int8 rows of the side heads and of the crop class head. Sides are in xyxy order."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.crop.encoder import CropSummaries
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.random_features import (
    compute_random_features,
    create_intercept,
    project_randomly,
    quantize_linear_features,
)
from ciod.ops.arrays import to_array, to_tensor
from ciod.ops.boxes import get_sizes, scale_boxes
from ciod.stats.int8 import quantize_int8

OUTWARD_SIGNS = np.array([-1, -1, 1, 1], np.float32)


def encode_offsets(boxes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return how far outward each target's sides lie, as fractions of the box's size."""
    return (targets - boxes) * OUTWARD_SIGNS / np.tile(get_sizes(boxes), 2)


def decode_offsets(boxes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Invert `encode_offsets`."""
    return boxes + offsets * OUTWARD_SIGNS * np.tile(get_sizes(boxes), 2)


def compute_side_features(
    summaries: CropSummaries,
    side: int,
    shifts: np.ndarray,
    config: CropConfig,
    feature_config: FeatureConfig,
    device: str = "cpu",
) -> Tensor:
    """Read the profiles across one side of each box.

    Args:
        summaries: Of n crops.
        side: 0 to 3.
        shifts: Shape (n, k): the outward offsets at which to read, from the box's own side.
        config: Gives the window and the random features.
        feature_config: Gives the int8 scales.
        device: Where the result is computed.

    Returns:
        Shape (n * k, width), int8.
    """
    shift = to_tensor(shifts, device).float()[..., None]
    distances = (0.5 + shift) * config.grid_side / config.context
    window = torch.arange(config.window_size, device=device) - (config.window_size - 1) / 2
    positions = (config.grid_side - 1) / 2 + float(OUTWARD_SIGNS[side]) * (distances + window)
    positions = positions.flatten(1).clamp(0, config.grid_side - 1)
    cells = torch.arange(config.grid_side, device=device)
    weights = (1 - (positions[..., None] - cells).abs()).clamp(min=0)
    values, mask = (
        (weights @ to_tensor(profiles[:, side % 2], device)).view(
            -1, len(window), profiles.shape[3]
        )
        for profiles in (summaries.profiles, summaries.mask_profiles)
    )
    profile = torch.cat([values.mean(1, keepdim=True), 1.3 * values.diff(dim=1)], dim=1).flatten(1)
    center = to_tensor(np.hstack([summaries.centers, 3 * summaries.log_sizes]), device)
    center, mask = center.repeat_interleave(shifts.shape[1], dim=0), mask.flatten(1)
    shift = 12 * shift.view(-1, 1)
    # Repeated, since int8 cannot hold one column with the weight of a whole part.
    shift_and_bias = torch.cat([shift, torch.ones_like(shift)], dim=1).tile((1, 16))
    random_features = compute_random_features(
        "crop side",
        config.side_random_count,
        [profile, mask, center, shift_and_bias],
        config.side_random_weights,
        feature_config,
    )
    linear = torch.cat([profile, 3 * mask, 0.6 * center, 3 * shift], dim=1)
    return _join_features([linear], random_features, feature_config)


def compute_class_features(
    summaries: CropSummaries, feature_map: FeatureMap, boxes: np.ndarray, config: CropConfig
) -> Tensor:
    """Return int8 rows (n, width) for the crops of normalized xyxy `boxes`.

    The first `count_token_features` columns come from `feature_map` alone.
    """
    feature_config, token_boxes = feature_map.config, feature_map.denormalize_boxes(boxes)
    both_boxes = np.vstack([token_boxes, scale_boxes(token_boxes, 1.5)])
    inner, outer = feature_map.pool_tokens(both_boxes).chunk(2)
    tokens = torch.cat([inner, 1.6 * (inner - outer)], dim=1)
    quantized_tokens = quantize_int8(tokens, feature_config.token_scale)
    projection = project_randomly(quantized_tokens, "crop tokens", config.token_width)
    projection = projection / (feature_config.token_scale * tokens.shape[1] ** 0.5)
    token_random_features = compute_random_features(
        "crop token class", config.token_random_count, [projection], (1.3,), feature_config
    )
    pooled, layouts, masks, log_sizes = (
        to_tensor(array, feature_map.device)
        for array in (summaries.pooled, summaries.layouts, summaries.masks, summaries.log_sizes)
    )
    random_features = compute_random_features(
        "crop class",
        config.class_random_count,
        [pooled, layouts, masks, projection],
        config.class_random_weights,
        feature_config,
    )
    token_part = _join_features([2 * projection], token_random_features, feature_config)
    crop_parts = [pooled, 1.4 * masks, 2 * log_sizes]
    crop_part = _join_features(crop_parts, random_features, feature_config)
    return torch.cat([token_part, crop_part], dim=1)


def count_token_features(config: CropConfig) -> int:
    """Return the number of a class row's leading columns that do not depend on the crop."""
    return config.token_width + config.token_random_count + 1


def compute_crop_embeddings(summaries: CropSummaries, feature_config: FeatureConfig) -> np.ndarray:
    """Return the direction of each crop's layout as int8, scaled like a token, for PPCA."""
    layouts = to_tensor(summaries.layouts, "cpu")
    scale = feature_config.token_scale * layouts.shape[1] ** 0.5
    return to_array(quantize_int8(functional.normalize(layouts), scale))


def _join_features(linear: list[Tensor], random_features: Tensor, config: FeatureConfig) -> Tensor:
    quantized = quantize_linear_features(torch.cat(linear, dim=1), config)
    return torch.cat([quantized, random_features, create_intercept(quantized)], dim=1)

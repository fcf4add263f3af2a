"""Run a transformer on a large image in tiles, since attention is quadratic in the area."""

import math
from collections.abc import Callable

import numpy as np

from ciod.ops.arrays import create_range

# In tokens. They define the stored features, so a change needs a new `backbone.CODE_VERSION`.
MAX_UNTILED_SIDE = 64
MAX_TILE_SIDE = 46
MIN_TILE_OVERLAP = 5


def run_tiled(
    run_network: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, stride: int
) -> np.ndarray:
    """Compute one feature map of a whole image, with linear blending where tiles overlap.

    Args:
        run_network: Maps pixels to their feature map.
        pixels: Shape (H, W, 3), uint8. H and W are multiples of `stride`.
        stride: The pixels per token.

    Returns:
        Shape (H / stride, W / stride, channels), float16.
    """
    height, width = (side // stride for side in pixels.shape[:2])
    if max(height, width) <= MAX_UNTILED_SIDE:
        return run_network(pixels)
    weighted_sum, weight_sum = None, np.zeros((height, width, 1), np.float32)
    for top, bottom in compute_tile_ranges(height):
        for left, right in compute_tile_ranges(width):
            tile = pixels[top * stride : bottom * stride, left * stride : right * stride]
            tokens = run_network(tile)
            if weighted_sum is None:
                weighted_sum = np.zeros((height, width, tokens.shape[2]), np.float32)
            weights = np.outer(*map(compute_blend_weights, tokens.shape[:2]))[..., None]
            weighted_sum[top:bottom, left:right] += weights * tokens
            weight_sum[top:bottom, left:right] += weights
    return np.asarray(weighted_sum / weight_sum, np.float16)


def compute_tile_ranges(length: int) -> list[tuple[int, int]]:
    """Return the start and stop of each tile along an axis of `length` tokens."""
    count = max(1, math.ceil((length - MIN_TILE_OVERLAP) / (MAX_TILE_SIDE - MIN_TILE_OVERLAP)))
    size = math.ceil((length + (count - 1) * MIN_TILE_OVERLAP) / count)
    return [(start, start + size) for start in np.linspace(0, length - size, count, dtype=int)]


def compute_blend_weights(length: int) -> np.ndarray:
    """Return the weight of each token along a tile's axis, which peaks in the middle."""
    ramp = create_range(length).astype(np.float32) + 1
    return np.minimum(ramp, ramp[::-1])

"""Fixed random projections and ReLU features, in int8."""

import functools
import hashlib

import numpy as np
import torch
from torch import Tensor

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.stats.int8 import multiply_int8, quantize_int8

# Extra bits of precision for the inputs of a random feature, which are shifted out of its sum.
FRACTION_BITS = 4


@functools.cache
def generate_sign_matrix(
    seed: str, row_count: int, column_count: int, device: torch.device | str = "cpu"
) -> Tensor:
    """Return an int8 matrix of ±1, drawn from a hash so that no library upgrade can change it."""
    bit_count = row_count * column_count
    stream = hashlib.shake_128(seed.encode()).digest(-(-bit_count // 8))
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=bit_count)
    return torch.from_numpy(bits.view(np.int8) * 2 - 1).view(row_count, column_count).to(device)


def project_randomly(inputs: Tensor, seed: str, width: int) -> Tensor:
    """Multiply int8 `inputs` (n, any width) by a sign matrix, to int32 of shape (n, width)."""
    return multiply_int8(inputs, generate_sign_matrix(seed, inputs.shape[1], width, inputs.device))


def quantize_linear_features(values: Tensor, config: FeatureConfig) -> Tensor:
    """Return values near ±1 as int8 features."""
    return quantize_int8(values, config.input_scale / 2)


def create_intercept(rows: Tensor) -> Tensor:
    """Return the constant int8 feature for each of the n `rows`, of shape (n, 1)."""
    return rows.new_full((rows.shape[0], 1), 127, dtype=torch.int8)


def compute_random_features(
    seed: str, count: int, parts: list[Tensor], weights: tuple[float, ...], config: FeatureConfig
) -> Tensor:
    """Compute ReLUs of random signed sums.

    Args:
        seed: Selects the projection matrix.
        count: The number of features.
        parts: Inputs of shape (n, any width), with values near ±1.
        weights: The standard deviation that each part contributes to a sum.
        config: Gives the scale and the offset.

    Returns:
        Shape (n, count), int8.
    """
    scale, offset = config.input_scale * 2**FRACTION_BITS, config.random_feature_offset
    quantized_parts = [
        quantize_int8(part, scale * weight / part.shape[1] ** 0.5)
        for part, weight in zip(parts, weights, strict=True)
    ]
    sums = project_randomly(torch.cat(quantized_parts, dim=1), seed, count)
    activations = sums.bitwise_right_shift_(FRACTION_BITS).clamp_(0, 127 + offset)
    return activations.sub_(offset).to(torch.int8)

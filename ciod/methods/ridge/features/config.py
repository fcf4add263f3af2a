"""The constants of the features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FeatureConfig:
    """Defines the features of model format 1. Lengths are in tokens.

    A `*_scale` is a number of int8 steps for 1.0. A `*_gain` and a `*_offset` bring a feature near
    ±1, as `gain * (value - offset)`. `*_weights` are the standard deviations that the parts of the
    input contribute to a random feature.
    """

    input_scale: int = 32
    target_scale: int = 64
    token_scale: int = 24  # a token's values have standard deviation 1
    # About the mean of a random feature. Without it, one eigenvalue would exhaust float32.
    random_feature_offset: int = 13

    # The feature map.
    projection_width: int = 64
    min_box_side: float = 0.2
    reference_token_count: int = 2200  # larger maps get proportionally more samples and boxes
    max_count_factor: int = 5

    # A token.
    dense_random_count: int = 3072
    dense_weights: tuple[float, float, float] = 0.58, 0.58, 0.78  # token, neighborhood, cosines
    neighborhood_side: int = 5
    neighbor_offsets: tuple[int, ...] = (-16, -11, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 11, 16)
    neighbor_cosine_gain: float = 4
    neighbor_cosine_offset: float = 0.4

    # A box's embedding. The context and the core are the box, scaled by these ratios.
    context_ratio: float = 1.6
    core_ratio: float = 0.5
    embedding_gain: float = 1.3
    embedding_random_count: int = 1280
    embedding_weights: tuple[float, float, float] = 1, 0.45, 0.45  # embedding, shape, mask

    # A box's edges: three strips along each side.
    strip_ratio: float = 0.15  # a strip's thickness, relative to the box
    min_strip_thickness: float = 0.6
    strip_centering: float = 0.7  # the fraction of all strips' mean that is subtracted
    strip_mean_gain: float = 2
    strip_gradient_gain: float = 3
    edge_random_count: int = 768
    edge_weights: tuple[float, float] = 1, 0.7  # edges, shape

    # A box's shape: grids over its context, and its log size.
    grid_side: int = 16
    core_cosine_gain: float = 5
    core_cosine_offset: float = 0.5
    log_size_gain: float = 2
    log_size_offset: float = 2
    mask_slope: float = 1.5  # the mask is `slope * t - intercept`, from ring (t=0) to core (t=1)
    mask_intercept: float = 0.25
    min_mask_contrast: float = 0.05
    mask_gain: float = 3
    mask_offset: float = 0.4
    mask_profile_offset: float = 0.5
    shape_random_count: int = 768
    shape_weights: tuple[float, float] = 0.6, 1  # shape, mask

    # Constant inputs, which give the edge and shape random features a bias.
    bias_width: int = 16
    bias_weight: float = 0.5

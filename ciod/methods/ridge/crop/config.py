"""The constants of the crop features."""

from dataclasses import dataclass

import numpy as np

NETWORK_STRIDE = 8


@dataclass(frozen=True)
class CropConfig:
    """Defines the crop rows of model format 2. An offset is a fraction of a box's side.

    A `*_weights` tuple holds the standard deviation that each input gives a random feature.
    """

    # A crop is a square of `crop_side` pixels, which shows `context` times the box.
    crop_side: int = 128
    context: float = 1.6

    # The network's summaries.
    profile_width: int = 128
    center_width: int = 96
    pooled_width: int = 512
    layout_side: int = 5
    layout_channels: int = 48
    # Of the three residual stages and the pixels. Small details are lost in the deepest stage.
    layout_level_weights: tuple[float, ...] = 1, 1, 0.3, 2
    mask_side: int = 6

    # A side's row reads this many cells of the profile, across the side.
    window_size: int = 4
    side_random_count: int = 1536
    side_random_weights: tuple[float, ...] = 0.7, 1.4, 0.4, 0.3  # profile, mask, center, shift
    # Its targets are a Gaussian around the true side, sampled at evenly spaced offsets.
    bin_count: int = 21
    max_offset: float = 0.25
    bin_deviation: float = 0.025

    # A class row starts with features of the first stage's tokens alone.
    token_width: int = 384
    token_random_count: int = 256
    class_random_count: int = 768
    class_random_weights: tuple[float, ...] = 0.55, 0.55, 0.55, 0.7  # pooled, layout, mask, tokens

    @property
    def grid_side(self) -> int:
        """The number of cells along a crop's side."""
        return self.crop_side // NETWORK_STRIDE

    @property
    def layout_width(self) -> int:
        """The number of values in a crop's layout, which is its embedding."""
        return self.layout_side**2 * self.layout_channels

    @property
    def bin_offsets(self) -> np.ndarray:
        """The offset of each of a side head's targets, of shape (bin_count,)."""
        return np.linspace(-self.max_offset, self.max_offset, self.bin_count)

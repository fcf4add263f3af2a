"""Scale pixel values of more than 8 bits to 8 bits.

Files rarely state how many of their 16 or 32 bits a camera uses, so the range is estimated from the
values. The estimate ignores outliers, and is a continuous function of the other values.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SCALING_VERSION = 2  # part of the digest of scaled images: raise it when the output changes

_INTEGER_FULL_SCALES = (255, 4095, 65535)
_FLOAT_FULL_SCALES = (1, *_INTEGER_FULL_SCALES)
_MIN_EXPOSURE = 0.25  # an image that reaches this fraction of a full scale is divided by that scale
_SIGNED_FRACTION = 0.25  # a range with this fraction below 0 is stretched to fit
_SAMPLE_SIDE = 384
_OUTLIER_FRACTION = 1e-4
_INLIER_MARGIN = 0.05  # of the range
_MAX_MAGNITUDE = 1e30  # larger values mark missing data


class ValueRange(NamedTuple):
    """The values that become 0 and 255."""

    black: float
    white: float

    def to_uint8(self, values: np.ndarray) -> np.ndarray:
        """Scale and clip `values`. Missing values become 0."""
        scaled = (_mask_missing(values) - self.black) * (255 / (self.white - self.black))
        return np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8)


def estimate_range(get_row: Callable[[int], np.ndarray], height: int) -> ValueRange:
    """Estimate the range of an image from a regular sample of its pixels.

    Args:
        get_row: Returns the row with a given index, with shape (width,) or (width, channels).
        height: The number of rows.
    """
    rows = map(get_row, _sample_indices(height))
    sample = np.stack([row[_sample_indices(len(row))] for row in rows])
    low, high = _find_inlier_bounds(_mask_missing(sample))
    black = min(low, 0)
    span = high - black
    full_scales = _INTEGER_FULL_SCALES if sample.dtype.kind in "ui" else _FLOAT_FULL_SCALES
    full_scale = _interpolate_full_scale(span, full_scales)
    if black < 0 < span:  # signed data has no standard full scale
        stretch_weight = min(1, -black / (_SIGNED_FRACTION * span))
        full_scale = full_scale ** (1 - stretch_weight) * span**stretch_weight
    return ValueRange(black, black + full_scale)


def _sample_indices(length: int) -> range:
    return range(0, length, -(-length // _SAMPLE_SIDE))


def _mask_missing(values: np.ndarray) -> np.ndarray:
    """Return float32 values, with NaN for those that are infinite or mark missing data."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    return np.where(np.abs(values) < _MAX_MAGNITUDE, values, np.nan)


def _find_inlier_bounds(sample: np.ndarray) -> tuple[float, float]:
    """Find the lowest and highest value, without isolated pixels, lines and a no-data value."""
    values = sample[~np.isnan(sample)]
    if not values.size:
        return 0, 0
    if values.min() < 0:  # a no-data value such as -9999 may cover any area
        sample = np.where(sample == values.min(), np.nan, sample)
    # A median filter removes hot pixels and columns, and keeps small bright objects.
    windows = sliding_window_view(sample, np.minimum(sample.shape[:2], 3), axis=(0, 1))
    windows = np.sort(windows.reshape(*windows.shape[:-2], -1))
    medians = windows[..., (windows.shape[-1] - 1) // 2]
    if np.isnan(medians).all():
        medians = values
    quantiles = [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]
    low, high = np.nanquantile(medians, quantiles, method="nearest")
    margin = _INLIER_MARGIN * (high - low)
    inliers = values[(values >= low - margin) & (values <= high + margin)]
    return float(inliers.min()), float(inliers.max())


def _interpolate_full_scale(span: float, full_scales: tuple[int, ...]) -> float:
    """Return the full scale that holds `span`, interpolated geometrically between two of them."""
    if span > full_scales[-1]:
        return span
    for lower, upper in itertools.pairwise(full_scales):
        if lower < span < _MIN_EXPOSURE * upper:
            exponent = np.log(span / lower) / np.log(_MIN_EXPOSURE * upper / lower)
            return float(lower * (upper / lower) ** exponent)
    return next(full_scale for full_scale in full_scales if span <= full_scale)

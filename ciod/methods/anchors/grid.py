"""Every box of whole cells on a map, and their mean features without gathering any."""

import functools
from typing import NamedTuple

import numpy as np

from ciod.stats.moments import Moments

SCALE_COUNT = 10


class AnchorGrid(NamedTuple):
    """The anchors of one map size. An anchor's scale is the integer log2 of its area.

    Attributes:
        boxes: Shape (n, 4), int16 xyxy in cells, in order of scale.
        scale_starts: Shape (SCALE_COUNT + 1,), the index at which each scale begins.
    """

    boxes: np.ndarray
    scale_starts: np.ndarray

    def get_scale_boxes(self, scale: int) -> np.ndarray:
        """Return the boxes of one scale."""
        return self.boxes[self.scale_starts[scale] : self.scale_starts[scale + 1]]


@functools.lru_cache(maxsize=128)
def enumerate_anchors(height: int, width: int, ratios: tuple[float, float]) -> AnchorGrid:
    """List the anchors whose width over height lies between `ratios`."""
    (y0, y1), (x0, x1) = np.triu_indices(height + 1, 1), np.triu_indices(width + 1, 1)
    heights, widths = (y1 - y0)[:, None], x1 - x0
    row, column = np.nonzero((widths > ratios[0] * heights) & (widths < ratios[1] * heights))
    scales = compute_scales(heights[row, 0] * widths[column])
    order = np.argsort(scales, kind="stable")
    row, column = row[order], column[order]
    boxes = np.stack([x0[column], y0[row], x1[column], y1[row]], 1).astype(np.int16)
    return AnchorGrid(boxes, np.searchsorted(scales[order], np.arange(SCALE_COUNT + 1)))


def compute_scales(areas: np.ndarray) -> np.ndarray:
    """Return the int8 scale of each area in cells. The last scale also takes all larger areas."""
    return np.minimum(np.log2(areas).astype(np.int8), SCALE_COUNT - 1)


def compute_integral_image(values: np.ndarray) -> np.ndarray:
    """Run Algorithm 1 over the first two axes, with a leading row and column of zeros."""
    integral = np.zeros((values.shape[0] + 1, values.shape[1] + 1, *values.shape[2:]), values.dtype)
    integral[1:, 1:] = values.cumsum(0).cumsum(1)
    return integral


def compute_box_means(integral: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the mean value in each box, by Eq. 2.4. `boxes` are integer xyxy in cells."""
    x0, y0, x1, y1 = boxes.T
    sums = integral[y1, x1] + integral[y0, x0] - integral[y0, x1] - integral[y1, x0]
    return (sums.T / ((x1 - x0) * (y1 - y0))).T


class AnchorKernel:
    """A set of anchors as `K = mean(a aᵀ)`, where `a` is an anchor's averaging mask.

    On the map `M`, an anchor's feature is `x = Mᵀ a`, so the set's mean of `x xᵀ` is `Mᵀ K M`.
    """

    def __init__(self, boxes: np.ndarray) -> None:
        """Build `K` over the bounding window of `boxes`, which are integer xyxy in cells."""
        self.count = len(boxes)
        (left, top), (right, bottom) = boxes[:, :2].min(0), boxes[:, 2:].max(0)
        self._window = slice(top, bottom), slice(left, right)
        height, width = int(bottom - top), int(right - left)
        x0, y0, x1, y1 = (boxes - [left, top, left, top]).T
        weights = np.zeros((height, height, width, width), np.float32)
        weights[y0, y1 - 1, x0, x1 - 1] = 1 / (self.count * ((x1 - x0) * (y1 - y0)) ** 2.0)
        # An anchor contains two cells if it starts before both and ends after both.
        rows = _sum_enclosing_spans(weights).transpose(2, 3, 0, 1).copy()
        matrix = _sum_enclosing_spans(rows).transpose(2, 0, 3, 1)
        self._matrix = matrix.reshape(height * width, -1)
        self._mean_mask = self._matrix.sum(1)  # since each mask sums to 1

    def compute_moments(self, features: np.ndarray) -> Moments:
        """Return the anchor features' moments on a float32 (height, width, channels) map."""
        cells = features[self._window].reshape(len(self._matrix), -1)
        mean = self._mean_mask @ cells
        centered = cells - mean
        return Moments(self.count, mean, centered.T @ (self._matrix @ centered))


def _sum_enclosing_spans(weights: np.ndarray) -> np.ndarray:
    """From weights by first and last cell, sum in place the spans that contain each cell pair."""
    for index in range(1, len(weights)):
        weights[index, index:] += weights[index - 1, index:]
    for index in range(len(weights) - 2, -1, -1):
        weights[: index + 1, index] += weights[: index + 1, index + 1]
    for index in range(1, len(weights)):
        weights[index, :index] = weights[:index, index]
    return weights

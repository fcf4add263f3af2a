"""Pool one feature vector from a map for each region of interest (RoI)."""

import numpy as np


def pool_roi_features(
    features: np.ndarray, normalized_boxes: np.ndarray, sampling_ratio: int
) -> np.ndarray:
    """Average bilinear samples in each box: the dissertation's Algorithm 5, or a 1x1 RoIAlign.

    Args:
        features: Shape (height, width, channels).
        normalized_boxes: Shape (n, 4), xyxy in 0..1.
        sampling_ratio: Samples along each axis of a box. With 0, the box is rounded to whole
            cells, and those are averaged.

    Returns:
        Shape (n, channels), float32.
    """
    height, width, channels = features.shape
    rows = _compute_axis_weights(normalized_boxes[:, 1::2] * height, height, sampling_ratio)
    columns = _compute_axis_weights(normalized_boxes[:, 0::2] * width, width, sampling_ratio)
    masks = (rows[:, :, None] * columns[:, None]).reshape(-1, height * width)
    return masks.astype(np.float32) @ features.reshape(-1, channels).astype(np.float32)


def _compute_axis_weights(intervals: np.ndarray, length: int, sampling_ratio: int) -> np.ndarray:
    """Return each cell's weight (n, length) along one axis. A cell's value lies at its center."""
    cells, start, end = np.arange(length), intervals[:, :1], intervals[:, 1:]
    if not sampling_ratio:
        start = start.round().clip(0, length - 1)
        is_covered = (cells >= start) & (cells < np.maximum(end.round(), start + 1))
        return is_covered / is_covered.sum(1, keepdims=True)
    offsets = (np.arange(sampling_ratio) + 0.5) / sampling_ratio * (end - start)
    points = (start + offsets - 0.5).clip(0, length - 1)
    return (1 - np.abs(points[:, :, None] - cells)).clip(0).mean(1)

"""From a score for every box and class to one detection an object."""

import numpy as np

from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.ops.arrays import create_range, find_largest
from ciod.ops.boxes import compute_intersections, compute_iou, get_areas
from ciod.ops.chunks import map_rows
from ciod.ops.nms import apply_nms, extend_count


def select_detections(
    boxes: np.ndarray, scores: np.ndarray, config: InferenceConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the result of `select_pairs`, with the boxes in place of their indices."""
    box_indices, class_ids, selected_scores = select_pairs(boxes, scores, config)
    return boxes[box_indices], class_ids, selected_scores


def select_pairs(
    boxes: np.ndarray, scores: np.ndarray, config: InferenceConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select the best pairs of a box and a class by class-wise NMS, and decay overlapping ones.

    Args:
        boxes: Shape (n, 4), xyxy.
        scores: Shape (n, classes).
        config: Gives the counts and thresholds.

    Returns:
        The box indices, class ids and scores of at most `max_detections` pairs, in the order of
        their scores before the decay.
    """
    pair_count = extend_count(
        np.maximum(config.min_pre_nms_count, 2 * boxes.shape[0]), scores, config.confident_score
    )
    pairs = find_largest(scores.reshape(-1), pair_count)
    box_indices, class_ids = pairs // scores.shape[1], pairs % scores.shape[1]
    kept = apply_nms(
        boxes[box_indices],
        create_range(pairs.shape[0]),
        iou_threshold=config.nms_iou,
        max_count=count_detections(scores, config),
        class_ids=class_ids,
    )
    kept = kept[: count_detections(scores[box_indices[kept], class_ids[kept]], config)]
    box_indices, class_ids = box_indices[kept], class_ids[kept]
    decay = compute_overlap_decay(boxes[box_indices], class_ids, config)
    return box_indices, class_ids, scores[box_indices, class_ids] * decay


def count_detections(scores: np.ndarray, config: InferenceConfig) -> int:
    """Return how many detections to keep: a fixed count, or all confident ones, up to the limit."""
    count = extend_count(config.detection_count, scores, config.confident_score)
    return np.minimum(count, config.max_detections)


def compute_overlap_decay(
    boxes: np.ndarray, class_ids: np.ndarray, config: InferenceConfig
) -> np.ndarray:
    """Return a factor in 0..1 for each box, given the boxes in descending order of score.

    It lowers a box that a better box explains: as a part, a cluster or a shifted copy of the same
    class, or as the same object in another class.
    """
    areas, indices = get_areas(boxes), create_range(boxes.shape[0])

    def compute_batch(rows: np.ndarray) -> np.ndarray:
        better = slice(rows[-1] + 1)
        ious = compute_iou(boxes[rows], boxes[better])
        min_areas = np.minimum(areas[rows][:, None], areas[better])
        containment = compute_intersections(boxes[rows], boxes[better]) / min_areas
        same_class_decay = np.maximum(
            np.interp(containment, config.containment_range, (0, config.max_containment_decay)),
            np.interp(ious, config.same_class_iou_range, (0, config.max_same_class_decay)),
        )
        other_class_decay = config.other_class_decay * (ious > config.other_class_iou)
        is_same_class = class_ids[rows][:, None] == class_ids[better]
        decay = np.where(is_same_class, same_class_decay, other_class_decay)
        return 1 - np.where(indices[better] < rows[:, None], decay, 0).max(1)

    return map_rows(compute_batch, config.box_batch_size, indices)

"""Chapter 4's detector: each proposal is assigned to the nearest PPCA model. It needs no torch."""

from collections.abc import Sequence

import numpy as np

from ciod.ops.nms import apply_nms
from ciod.ops.roi import pool_roi_features
from ciod.settings import Settings
from ciod.stats.ppca import Ppca
from ciod.structures.candidates import Candidates
from ciod.structures.detections import Detections
from ciod.structures.proposals import Proposals

EMBEDDING_DTYPE = np.float16


def embed_proposals(features: np.ndarray, proposals: Proposals, sampling_ratio: int) -> Candidates:
    """Return the proposals as candidates with their RoI features. Their class ids are unused."""
    embeddings = pool_roi_features(features, proposals.boxes, sampling_ratio)
    class_ids = np.zeros(len(proposals), int)
    return Candidates(
        proposals.boxes, class_ids, proposals.objectness, embeddings.astype(EMBEDDING_DTYPE)
    )


def classify_candidates(
    candidates: Candidates,
    class_names: Sequence[str],
    ppca: Ppca,
    image_size: tuple[int, int],
    settings: Settings,
) -> Detections:
    """Run Algorithm 8, then section 5.3.4's cut-off and NMS on negative distances."""
    noise_variance = settings.ppca.noise
    distances = ppca.compute_distances(candidates.embeddings.astype(np.float32), noise_variance)
    class_ids, min_distances = distances.argmin(1), distances.min(1)
    pooled_variance, class_variances = _estimate_total_variances(ppca)
    cutoff = settings.classifier.cutoff or class_variances[class_ids] / noise_variance
    order = np.flatnonzero(min_distances <= cutoff)
    order = order[np.argsort(min_distances[order], kind="stable")]
    boxes = candidates.get_pixel_boxes(image_size)
    kept = apply_nms(boxes, order, iou_threshold=settings.classifier.nms_iou, max_count=len(order))
    # In the order of the negative distance, but within 0..1 like every score.
    scores = 1 / (1 + min_distances[kept] * noise_variance / pooled_variance)
    return Detections(boxes[kept], class_ids[kept], scores.astype(np.float32), class_names)


def _estimate_total_variances(ppca: Ppca) -> tuple[float, np.ndarray]:
    """Estimate a new example's squared distance from its class's mean: pooled, and for each class.

    It is the default cut-off: a box is dropped if the components leave more than that unexplained.
    """
    degrees_of_freedom = (ppca.counts - 1).sum()
    squares = ppca.total_variances * ppca.counts
    # With one example of each class, only their norms give a scale.
    pooled = squares.sum() / degrees_of_freedom if squares.any() else (ppca.means**2).sum(1).mean()
    return float(pooled), (squares + pooled) / ppca.counts * (1 + 1 / ppca.counts)

"""The last step of detection: rescore candidates by their PPCA distances. It needs no torch."""

from dataclasses import replace

import numpy as np

from ciod.methods.ridge.inference.config import CropInferenceConfig, InferenceConfig
from ciod.ops.chunks import map_rows
from ciod.ops.nms import CHUNK_SIZE
from ciod.stats.lookalikes import LookalikeModel
from ciod.stats.ppca import Ppca
from ciod.structures.candidates import Candidates


def normalize_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """Return int8 embeddings (n, channels) as float32 unit vectors. Zero vectors stay zero."""
    values = embeddings.astype(np.float32)
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1)


def demote_lookalikes(
    candidates: Candidates,
    lookalikes: LookalikeModel,
    noise_variance: float,
    config: CropInferenceConfig,
) -> Candidates:
    """Lower the score of each candidate whose crop is nearer to a look-alike of its class.

    Only a class that the ridge heads also considered for the same box counts, or a variant of the
    same design. The heads split a box's score among variants, so each starts from their sum.
    """
    embeddings = candidates.embeddings[:, -len(lookalikes.feature_scales) :]
    x, has_crop = normalize_embeddings(embeddings), embeddings.any(1)
    class_ids = candidates.class_ids
    margins = lookalikes.compute_margins(x, class_ids, noise_variance)
    is_own_class = class_ids[:, None] == np.arange(margins.shape[1])
    scores_by_class = is_own_class * candidates.scores[:, None]
    rival_scores = map_rows(
        lambda boxes: (boxes[:, None] == candidates.boxes).all(2) @ scores_by_class,
        CHUNK_SIZE,
        candidates.boxes,
    )
    score_ratios = rival_scores / candidates.scores[:, None].clip(1e-6)
    variants = lookalikes.variants[class_ids]
    rival_weights = np.maximum(np.interp(score_ratios, config.rival_score_range, (0, 1)), variants)
    margins *= rival_weights * has_crop[:, None]
    likelihood_ratio = np.exp(-margins.max(1, initial=0) / config.lookalike_temperature)
    factors = 1 - config.lookalike_weight * (1 - likelihood_ratio)
    scores = candidates.scores + has_crop * (variants * rival_scores).sum(1)
    if lookalikes.variants.any():
        novelties = _compute_novelties(x, class_ids, lookalikes, noise_variance, config)
        factors = factors * (1 - config.novelty_weight * novelties * has_crop)
    return replace(candidates, scores=scores * factors)


def _compute_novelties(
    x: np.ndarray,
    class_ids: np.ndarray,
    lookalikes: LookalikeModel,
    noise_variance: float,
    config: CropInferenceConfig,
) -> np.ndarray:
    """Return how far each crop is an unlearned variant of its class: shape (n,), in 0..1.

    Such a crop lies between the learned variants, or far from all of them.
    """
    positions, distance_ratios = lookalikes.compute_deviations(
        x, class_ids, noise_variance, config.novel_position_tolerance
    )
    novelties = np.maximum(
        np.interp(positions, config.novel_position_range, (0, 1)),
        np.interp(distance_ratios, config.novel_distance_range, (0, 1)),
    )
    return (lookalikes.variants[class_ids] * novelties).max(1)


def rescore_candidates(
    candidates: Candidates, ppca: Ppca, noise_variance: float, config: InferenceConfig
) -> np.ndarray:
    """Return the candidates' final scores: shape (n,), float32 in 0..1.

    A score falls if another class's model is nearer, or if the candidate is an outlier of its own.
    """
    class_ids = candidates.class_ids
    embeddings = normalize_embeddings(candidates.embeddings[:, : ppca.means.shape[1]])
    distances = ppca.compute_distances(embeddings, noise_variance)
    class_distances = np.take_along_axis(distances, class_ids[:, None], 1)[:, 0]
    example_counts = ppca.counts[class_ids]

    likelihood_ratio = np.exp((distances.min(1) - class_distances) / config.ppca_temperature)
    class_factor = 1 - config.ppca_weight * (1 - likelihood_ratio)
    # Ridge heads extrapolate arbitrarily far from their training data. A distance does not.
    mean_distances = ppca.compute_mean_distances(noise_variance)[class_ids]
    excess = (class_distances - mean_distances) * noise_variance
    margin = config.small_sample_margin / (1 + example_counts / config.small_sample_count)
    inlier_factor = 1 - np.interp(excess - margin, config.outlier_range, (0, config.outlier_weight))
    calibration_gain = config.calibration_base + config.calibration_slope / np.sqrt(example_counts)
    scores = candidates.scores * class_factor * inlier_factor * calibration_gain
    return np.tanh(scores).astype(np.float32)

"""Fit the heads and the class models from the statistics alone."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ciod.methods.base import CLASS_PREFIX, CROP_CLASS_PREFIX
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.region import count_odd_features, repeat_by_part
from ciod.methods.ridge.inference.config import CropInferenceConfig, SolverConfig
from ciod.methods.ridge.inference.heads import RidgeHeads
from ciod.methods.ridge.inference.rescoring import normalize_embeddings
from ciod.methods.ridge.training.statistics import RidgeStatistics
from ciod.methods.ridge.training.strata import COUNT_TARGET, Stratum, get_target_names
from ciod.stats.gram import GramAccumulator
from ciod.stats.lookalikes import LookalikeModel
from ciod.stats.moments import Moments
from ciod.stats.pareto import ParetoTails
from ciod.stats.ppca import Ppca
from ciod.stats.ridge import FlipAugmentation, solve_ridge


def solve_heads(
    statistics: RidgeStatistics,
    class_names: Sequence[str],
    penalty: float,
    feature_config: FeatureConfig,
    config: SolverConfig,
) -> RidgeHeads:
    """Solve the five heads.

    Args:
        statistics: The sums of one or more groups.
        class_names: The classes of those groups, sorted. They are the class heads' outputs.
        penalty: `ridge.lambda`, for features of unit scale.
        feature_config: The configuration with which the sums were computed.
        config: Gives each head's penalty factors.
    """

    def solve(
        strata: list[Stratum], factors: float | np.ndarray, flip: FlipAugmentation | None
    ) -> tuple[np.ndarray, np.ndarray]:
        accumulators = [statistics.accumulators[stratum] for stratum in strata]
        targets = get_target_names(strata[0], class_names)
        scaled_penalty = penalty * feature_config.input_scale**2 * factors
        return solve_ridge(accumulators, targets, scaled_penalty, flip)

    def to_class_head(weights: np.ndarray, gains: np.ndarray) -> np.ndarray:
        # Rare classes shrink most. Undoing that makes scores comparable across classes.
        return dequantize(weights[:, 4:] / gains[4:].clip(config.min_class_gain))

    def to_box_head(weights: np.ndarray, _gains: np.ndarray) -> np.ndarray:
        return dequantize(np.column_stack([weights[:, :4], weights[:, 4:].sum(1)]))

    def dequantize(weights: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(weights / feature_config.target_scale, np.float32)

    objects, others = Stratum.OBJECT_TOKENS, Stratum.OTHER_TOKENS
    tight, near, far = Stratum.TIGHT_BOXES, Stratum.NEAR_BOXES, Stratum.FAR_BOXES
    region_width = statistics.accumulators[tight].width
    class_factors = repeat_by_part(config.class_penalty_factors, region_width, feature_config)
    box_factors = repeat_by_part(config.box_penalty_factors, region_width, feature_config)
    dense_box_factor = 1 + config.dense_box_prior_count / statistics.count_boxes()
    flip = FlipAugmentation(sum(count_odd_features(feature_config)))
    fine_flip = flip._replace(weight=config.fine_box_flip_weight)
    return RidgeHeads(
        dense_class=to_class_head(*solve([objects, others], 1, None)),
        region_class=to_class_head(*solve([tight, near, far], class_factors, flip)),
        dense_box=to_box_head(*solve([objects], dense_box_factor, None)),
        coarse_box=to_box_head(*solve([tight, near], box_factors, flip)),
        fine_box=to_box_head(*solve([tight], box_factors, fine_flip)),
    )


def fit_class_models(
    statistics: RidgeStatistics,
    component_count: int,
    feature_config: FeatureConfig,
    previous: Ppca | None = None,
) -> tuple[Ppca, ParetoTails]:
    """Fit each class's PPCA model and Pareto tail to its unit-length embeddings.

    A class whose embeddings have not changed takes its model from `previous`.
    """
    accumulators = [statistics.accumulators[CLASS_PREFIX + name] for name in statistics.class_names]
    ppca = _fit_changed_classes(accumulators, component_count, feature_config, previous)
    samples = statistics.embedding_samples
    distances_by_class = []
    for name, count, mean in zip(statistics.class_names, ppca.counts, ppca.means, strict=True):
        embeddings = normalize_embeddings(samples[CLASS_PREFIX + name])
        distances = np.linalg.norm(embeddings - mean, axis=1)
        # Leaving an example out moves the mean directly away from it.
        distances_by_class.append(distances * count / (count - 1) if count > 1 else distances[:0])
    return ppca, ParetoTails.fit(distances_by_class, ppca.counts)


def fit_lookalikes(
    statistics: RidgeStatistics,
    token_ppca: Ppca,
    component_count: int,
    feature_config: FeatureConfig,
    cell_count: int,
    config: CropInferenceConfig,
) -> LookalikeModel | None:
    """Fit the PPCA of crops, for rigid classes whose `token_ppca` models overlap, if any."""
    strata = [CROP_CLASS_PREFIX + name for name in statistics.class_names]
    has_crops = np.array([stratum in statistics.accumulators for stratum in strata])
    spreads = (token_ppca.total_variances[:, None] + token_ppca.total_variances) / 2
    separations = cdist(token_ppca.means, token_ppca.means, "sqeuclidean") / spreads.clip(1e-6)
    is_pair = has_crops[:, None] & has_crops & ~np.eye(len(strata), dtype=bool)
    affinities = is_pair * np.interp(separations, config.lookalike_range, (1, 0))
    variants = is_pair * np.interp(separations, config.variant_separation_range, (1, 0))
    if not len(class_ids := np.flatnonzero((affinities + variants).any(1))):
        return None
    width = statistics.accumulators[strata[class_ids[0]]].width
    means, squared_norm = np.zeros((len(strata), width)), feature_config.token_scale**2 * width
    variances, counts = np.zeros((2, len(strata)))
    for class_id in class_ids:
        accumulator = statistics.accumulators[strata[class_id]]
        counts[class_id], mean = _compute_mean(accumulator, feature_config)
        mean_square = accumulator.sum_input_squares() / (counts[class_id] * squared_norm)
        means[class_id], variances[class_id] = mean, mean_square - (mean**2).sum()
    uniformities = np.interp(variances, config.variant_variance_range, (1, 0))
    uniformities *= np.interp(token_ppca.counts, config.variant_count_range, (0, 1))
    variants *= np.minimum(uniformities[:, None], uniformities)
    rigidities = np.interp(variances, config.rigid_range, (1, 0)) * (affinities + variants).any(1)
    affinities = np.maximum(affinities * np.minimum(rigidities[:, None], rigidities), variants)
    if not affinities.any():
        return None
    scatter, weights = np.zeros((width, width)), rigidities * counts
    for class_id in np.flatnonzero(rigidities):
        moments = _compute_moments(statistics.accumulators[strata[class_id]], feature_config)
        scatter += weights[class_id] * moments.covariance
    covariance = (np.triu(scatter) + np.triu(scatter, 1).T) / weights.sum()
    return LookalikeModel.fit(means, covariance, affinities, cell_count, component_count, variants)


def _fit_changed_classes(
    accumulators: Sequence[GramAccumulator],
    component_count: int,
    config: FeatureConfig,
    previous: Ppca | None,
) -> Ppca:
    def compute_key(count: float, mean: np.ndarray) -> bytes:
        """Identify a class's embeddings: any change to them moves some coordinate of the mean."""
        return np.append(mean, count).astype(np.float32).tobytes()

    keys = [compute_key(*_compute_mean(sums, config)) for sums in accumulators]
    width = accumulators[0].width
    parts, index_by_key = [], {}
    if previous and previous.components.shape[1:] == (min(component_count, width), width):
        parts = [previous]
        previous_keys = map(compute_key, previous.counts, previous.means, strict=True)
        index_by_key = {key: index for index, key in enumerate(previous_keys)}
    if changed := [
        sums for key, sums in zip(keys, accumulators, strict=True) if key not in index_by_key
    ]:
        moments = (_compute_moments(sums, config) for sums in changed)
        parts.append(Ppca.fit(moments, component_count))
    new_indices = itertools.count(len(parts[0].counts) if index_by_key else 0)
    indices = [index_by_key[key] if key in index_by_key else next(new_indices) for key in keys]
    return Ppca.concatenate(parts).select_classes(indices)


def _compute_mean(embeddings: GramAccumulator, config: FeatureConfig) -> tuple[float, np.ndarray]:
    """Return the count and the mean of unit vectors."""
    total, (count,) = embeddings.get_target_sums([COUNT_TARGET])
    return count, total[:, 0] / (count * (config.token_scale * embeddings.width**0.5))


def _compute_moments(embeddings: GramAccumulator, config: FeatureConfig) -> Moments:
    """Return the moments of unit vectors. Only the covariance's upper triangle is valid."""
    # Reading the sums expands pending rows to a matrix. A copy holds one class's at a time.
    accumulator = GramAccumulator(embeddings.width, embeddings.targets)
    accumulator += embeddings
    gram = np.zeros((accumulator.width, accumulator.width))
    accumulator.add_gram_to(gram)
    count, mean = _compute_mean(accumulator, config)
    norm = config.token_scale * accumulator.width**0.5
    return Moments(count, mean, gram / (count * norm**2) - np.outer(mean, mean))

"""The constants of solving and detecting. They can change without learning again."""

from dataclasses import dataclass, replace
from typing import Self

from ciod.settings import MAX_DETECTIONS


@dataclass(frozen=True)
class SolverConfig:
    """Regularization and augmentation of the heads."""

    # Factors on the penalty for the embedding, edge and shape features. The embedding determines
    # an object's class, and the shape its extent.
    class_penalty_factors: tuple[float, float, float] = 0.6, 1.2, 0.3
    box_penalty_factors: tuple[float, float, float] = 2.6, 0.8, 0.2
    # The dense box head overfits few objects: at this many boxes, its penalty is doubled.
    dense_box_prior_count: int = 20
    # Below 0.5, since the last correction gains from a data set's left-right asymmetries. The other
    # region heads need 0.5: see `SYMMETRIC_STRATA`.
    fine_box_flip_weight: float = 0.2
    min_class_gain: float = 0.05


@dataclass(frozen=True)
class InferenceConfig:
    """Selection and scoring of boxes. A `*_weight` in 0..1 is a share of a mean or of a score."""

    # Dense prediction. The counts grow with the map: see `FeatureMap.scale_count`.
    token_batch_size: int = 384  # keeps the features within the CPU's cache
    dense_pre_nms_count: int = 900
    dense_post_nms_count: int = 150
    dense_nms_iou: float = 0.7
    # In a dense image, both counts are extended by the tokens whose score exceeds this.
    confident_token_score: float = 0.25
    max_refined_count: int = 2 * MAX_DETECTIONS
    box_batch_size: int = 768  # bounds the memory of the steps that follow

    # Seeds: this fraction of `dense_post_nms_count` in peaks, each at these factors on its size.
    peak_fraction: float = 0.24
    seed_scales: tuple[float, ...] = 0.28, 0.5, 1.8
    min_seed_side: float = 1.3

    # Refinement.
    max_delta: float = 2
    final_step_size: float = 0.5
    min_quality: float = 0.1

    # Scores of the candidates.
    dense_score_weight: float = 0.45
    agreement_exponent: float = 0.5
    reference_quality: float = 0.74
    residual_offset_penalty: float = 0.7
    consensus_iou: float = 0.75
    consensus_weight: float = 0.15

    # A proposal takes the dense scores of a predicted box, fully at the end of this span of IoU.
    transfer_iou_start: float = 0.2
    transfer_iou_span: float = 0.4
    proposal_gain: float = 2.6
    objectness_exponent: float = 2

    # Selection.
    min_pre_nms_count: int = 400
    nms_iou: float = 0.55
    detection_count: int = 100
    # Both counts are extended by the pairs of a box and a class whose score exceeds this.
    confident_score: float = 0.25
    max_detections: int = MAX_DETECTIONS
    # A better box lowers a score, linearly over a range of overlap and up to a maximum decay.
    containment_range: tuple[float, float] = 0.7, 1
    max_containment_decay: float = 0.35
    same_class_iou_range: tuple[float, float] = 0.2, 0.5
    max_same_class_decay: float = 0.45
    other_class_iou: float = 0.7
    other_class_decay: float = 0.3

    # Rescoring. PPCA is overconfident in hundreds of dimensions, hence the temperature.
    ppca_temperature: float = 40
    ppca_weight: float = 0.25
    # The excess over a class's own examples, in squared distance between unit vectors, at which
    # the outlier penalty starts and at which it reaches `outlier_weight`.
    outlier_range: tuple[float, float] = 0.08, 0.35
    outlier_weight: float = 0.7
    # Few examples lie nearer to their own model than new ones. The margin halves at this count.
    small_sample_margin: float = 1.1
    small_sample_count: int = 15
    # With few examples, new objects score lower: the gain is `base + slope / sqrt(examples)`.
    calibration_base: float = 0.8
    calibration_slope: float = 0.45

    def to_format_1(self) -> Self:
        """Return the values with which a model detects while all its groups are of format 1."""
        return replace(
            self,
            seed_scales=(),
            small_sample_margin=0.5,
            max_containment_decay=0.5,
            max_same_class_decay=0.6,
        )


@dataclass(frozen=True)
class CropInferenceConfig:
    """Solving and applying the second stage. Offsets are fractions of a box's side."""

    # Factors on `ridge.lambda`.
    side_penalty_factor: float = 1
    class_penalty_factor: float = 1

    # A class's crop score has a weight in the geometric mean with its first-stage score. It follows
    # the share of the token features' cross-validated error that the crop features remove.
    error_reduction_range: tuple[float, float] = 0, 0.3
    score_weight_range: tuple[float, float] = 0.1, 0.4
    min_crop_score: float = 0.02
    # A class's scores rise with how well it is predicted, and so would its best threshold. The gain
    # undoes that, by the share of its target's variance that the class head explains, held out.
    # Above 1.25, a class of one image is detected in unrelated photos.
    explained_variances: tuple[float, ...] = 0, 0.7, 0.9
    score_gains: tuple[float, ...] = 1.15, 1.05, 0.68
    # Stands in for the crop score of a box that gets no crop, as a factor on its own score.
    uncropped_factor: float = 0.5

    # The best distinct boxes get a crop, and so does every confident one.
    cluster_iou: float = 0.6
    min_score: float = 0.12
    crop_count: int = 16
    confident_score: float = 0.3
    # A confident box gets another crop if the last one moved it to a lower IoU than this.
    settled_iou: float = 0.88
    max_pass_count: int = 3

    # Each side is read at these shifts. Their distributions are averaged, and raised to a power.
    shifts: tuple[float, ...] = -0.08, -0.04, 0, 0.04, 0.08
    shift_deviation: float = 0.08
    sharpness: float = 2
    # A score is multiplied by a power of the geometric mean of the four distributions' peaks.
    edge_exponent: float = 0.4
    reference_edge_peak: float = 0.4
    min_edge_peak: float = 0.05

    # Two classes look alike, fully to not at all, over this range of the squared distance between
    # their mean tokens, in units of their variance. PPCA on crops then decides between them.
    lookalike_range: tuple[float, float] = 0.15, 0.4
    # That needs a fixed layout, which a class has, fully to not at all, over this range of the
    # variance of its crops' unit embeddings. Packages have about 0.35, and animals about 0.8.
    rigid_range: tuple[float, float] = 0.5, 0.65
    lookalike_temperature: float = 4
    lookalike_weight: float = 0.9
    # A look-alike counts, not at all to fully, over this range of its relative score.
    rival_score_range: tuple[float, float] = 0.3, 0.6

    # Two classes are variants of one design, fully to not at all, over these ranges of the same
    # two measures. Chess pieces have a variance of 0.44 to 0.69, and occluded ones are outliers.
    variant_separation_range: tuple[float, float] = 0.4, 0.8
    variant_variance_range: tuple[float, float] = 0.38, 0.44
    # Few boxes vary little in any class. A class counts, not at all to fully, over this range.
    variant_count_range: tuple[float, float] = 4, 8
    # A crop shows an unlearned variant, not at all to fully, over either range of
    # `LookalikeModel.compute_deviations`. It then loses this share of its score.
    novel_position_range: tuple[float, float] = 0.08, 0.18
    novel_position_tolerance: float = 1.2
    novel_distance_range: tuple[float, float] = 1.5, 2
    novelty_weight: float = 0.8

"""The tuning of open-world detection. Unlike `Settings`, it is not saved with a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OpenWorldConfig:
    """The constants of each step. A `*_weight` in 0..1 is the most that a factor removes."""

    # Objectness of the heads' own boxes. A token's priority is its class scores plus these two.
    base_priority: float = 0.1
    name_priority_gain: float = 0.3
    class_response_exponent: float = 0.35
    consensus_exponent: float = 0.6
    objectness_gain: float = 0.6

    # Objectness of a pretrained source's boxes.
    min_proposal_objectness: float = 0.3
    proposal_objectness_exponent: float = 4
    proposal_agreement_exponent: float = 0.25

    # The map of name probabilities. Each scale multiplies cosines before a softmax.
    name_logit_scale: float = 100
    affinity_logit_scale: float = 12

    # Connected regions of that map, thresholded at fractions of each name's peak.
    region_peak_fractions: tuple[float, ...] = 0.3, 0.5
    min_region_probability: float = 0.15
    max_region_objectness: float = 0.4
    full_objectness_area: float = 0.05  # a fraction of the image; smaller regions get less

    # Scores of unseen classes.
    sampling_ratio: int = 12
    context_scale: float = 1.4
    context_weight: float = 0.7
    name_exponent: float = 0.7
    unseen_calibration_exponent: float = 0.5  # makes scores comparable with the learned classes'
    max_unseen_detections: int = 40

    # Scores of unknown objects.
    inlier_weight: float = 0.5
    full_inlier_probability: float = 0.5  # from here on, the whole `inlier_weight` applies
    unknown_nms_iou: float = 0.5
    unknown_calibration_exponent: float = 0.38
    max_unknown_detections: int = 10


DEFAULT_CONFIG = OpenWorldConfig()

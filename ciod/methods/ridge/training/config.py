"""The constants of the training rows."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class PlanConfig:
    """Chooses a new group's plan and views. A change leaves the stored groups valid."""

    # The input size is the first at which this quantile of the boxes' sides, the square roots of
    # their areas, is at least `min_box_side` tokens. Below that, the heads cannot localize edges.
    box_side_quantile: float = 0.25
    min_box_side: float = 1.75
    resolution_presets: tuple[int, ...] = 896, 1288, 1792

    # Counts are powers of 2, so that a few more images seldom change a plan, and with it all rows.
    # Each image gets as many views as keep the group within `view_budget`, and at least one.
    view_budget: int = 160
    max_view_count: int = 8
    view_scale_range: tuple[float, float] = 0.55, 1.4
    max_view_aspect: float = 1.15
    warps_per_view: int = 2  # an image gets one less in all

    # An image gets `crop_factor * sqrt(boxes)` crops. On average, that is about `crops_per_view`
    # for each view that the budget allows, and fewer if the group would exceed `max_crop_count`.
    crops_per_view: int = 20
    max_crop_count: int = 40_000
    max_crop_factor: int = 48


@dataclass(frozen=True)
class SamplingConfig:
    """Defines the first stage's rows. Counts are for one image, and lengths are in tokens."""

    tokens_per_box: int = 24
    max_object_tokens: int = 192
    background_token_count: int = 64

    # Jittered copies of the ground truth. Each copy draws its own noise level from the range.
    copies_per_box: int = 48
    max_copies: int = 288
    jitter_range: tuple[float, float] = 0.03, 0.38
    center_jitter_gain: float = 0.7
    size_jitter_gain: float = 1.2

    # Boxes at uniformly random positions.
    random_box_count: int = 32
    random_log_size_range: tuple[float, float] = 0.3, 3.3
    random_aspect_jitter: float = 0.3
    add_salient_boxes: bool = True

    # A box's stratum follows from its highest IoU with the ground truth.
    near_iou: float = 0.35
    tight_iou: float = 0.6
    # Its class target rises linearly from 0 to 1 over this span of IoU.
    target_iou_start: float = 0.3
    target_iou_span: float = 0.6

    # For one class of a group: the sample to which its Pareto tail is fitted.
    max_embeddings_per_class: int = 200

    def scale_counts(self, factor: float) -> Self:
        """Return a copy that draws `factor` times as many tokens and boxes."""
        names = ["tokens_per_box", "max_object_tokens", "background_token_count"]
        names += ["copies_per_box", "max_copies", "random_box_count"]
        return replace(self, **{name: round(factor * getattr(self, name)) for name in names})


@dataclass(frozen=True)
class WarpConfig:
    """Defines the resampled copies of a feature map."""

    scale_range: tuple[float, float] = 0.3, 2
    max_aspect: float = 1.8
    transpose_probability: float = 0.25
    min_side: int = 3  # in tokens
    row_fraction: float = 0.5  # of the counts in `SamplingConfig`


@dataclass(frozen=True)
class CropSamplingConfig:
    """Defines which crops become rows. Offsets are fractions of a box's side."""

    # Positives: the ground truth with noise on each side. Each draws its level from the range.
    jitter_range: tuple[float, float] = 0.01, 0.14
    # Negatives: displaced ground truth, and boxes on the background that most resembles an object.
    displaced_fraction: float = 0.12
    displacement: float = 0.35
    background_fraction: float = 0.15
    background_sharpness: float = 12
    background_margin: float = 1.3
    max_reference_boxes: int = 32
    salient_fraction: float = 0.4  # these come in addition

    # A side head's rows: this many random shifts of each crop that overlaps an object enough.
    min_side_iou: float = 0.5
    shift_count: int = 4
    shift_deviation: float = 0.04
    # The class target rises linearly from 0 to 1 over this range of IoU.
    target_iou_range: tuple[float, float] = 0.3, 0.85
    min_embedding_iou: float = 0.75

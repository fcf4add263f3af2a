"""Choose a group's input size and views from its own samples. This needs no torch."""

import math
from collections.abc import Sequence

import numpy as np

from ciod.methods.ridge.training.config import PlanConfig
from ciod.ops.boxes import get_areas
from ciod.settings import BackboneSettings, Settings, SideRange
from ciod.structures.plan import GroupPlan, View
from ciod.structures.sample import Sample

# The steps of two additive recurrences, whose first terms cover 0..1 evenly.
SCALE_STEP = (5**0.5 - 1) / 2
ASPECT_STEP = 2**0.5 - 1


def choose_plan(
    samples: Sequence[Sample], settings: Settings, stride: int, side: int | None, config: PlanConfig
) -> GroupPlan:
    """Return a group's plan.

    Args:
        samples: The group's images, with only its own boxes.
        settings: The model's settings.
        stride: The backbone's pixels per token.
        side: A long side that overrides the input size.
        config: The thresholds.
    """
    side_range = settings.backbone.side_range
    if settings.has_single_size:
        return _create_plan(side_range, 1, config)
    if side:
        side_range = side, side
    elif side_range == BackboneSettings().side_range and any(sample.labels for sample in samples):
        side_range = _choose_side_range(samples, side_range, stride, config)
    view_count = _count_affordable_views(len(samples), config)
    view_count = min(view_count, settings.learning.max_views or view_count)
    return _create_plan(side_range, view_count, config)


def choose_crop_factor(samples: Sequence[Sample], config: PlanConfig) -> int:
    """Return the `GroupPlan.crop_factor` that spends the group's budget of crops."""
    view_count = len(samples) * _count_affordable_views(len(samples), config)
    budget = min(config.crops_per_view * view_count, config.max_crop_count)
    total = sum(max(int((~sample.ignored).sum()), 1) ** 0.5 for sample in samples)
    return min(2 ** max(round(math.log2(budget / total)), 0), config.max_crop_factor)


def list_views(plan: GroupPlan, config: PlanConfig) -> list[View]:
    """Return the plan's views. A view's scale and aspect depend only on its number."""
    log_start, log_end = np.log(config.view_scale_range)
    views = [View(plan.side_range)]
    for number in range(1, plan.view_count):
        # Both sequences start from view 0, where the scale and the aspect are 1.
        log_offset = (number * SCALE_STEP * (log_end - log_start) - log_start) % (
            log_end - log_start
        )
        scale = float(np.exp(log_start + log_offset))
        aspect = config.max_view_aspect ** ((2 * number * ASPECT_STEP + 1) % 2 - 1)
        # They are part of a fingerprint, which must be equal on every machine.
        views.append(View(plan.side_range, number, round(scale, 3), round(aspect, 3)))
    return views


def _create_plan(side_range: SideRange, view_count: int, config: PlanConfig) -> GroupPlan:
    plan = GroupPlan.from_side_range(side_range, view_count=view_count)
    return plan.model_copy(update={"warp_count": max(config.warps_per_view * view_count - 1, 0)})


def _count_affordable_views(image_count: int, config: PlanConfig) -> int:
    exponent = math.floor(math.log2(config.view_budget / image_count))
    return min(2 ** max(exponent, 0), config.max_view_count)


def _choose_side_range(
    samples: Sequence[Sample], default: SideRange, stride: int, config: PlanConfig
) -> SideRange:
    """Return the smallest input size at which most boxes span enough tokens, or the largest."""
    box_sides = [np.sqrt(get_areas(sample.boxes[~sample.ignored])) for sample in samples]
    long_sides = np.repeat([max(sample.size) for sample in samples], list(map(len, box_sides)))
    relative_sides = np.concatenate(box_sides) / long_sides
    side_ranges = [default, *((side, side) for side in config.resolution_presets)]
    for side_range in side_ranges:
        token_sides = relative_sides * long_sides.clip(*side_range) / stride
        if np.quantile(token_sides, config.box_side_quantile) >= config.min_box_side:
            return side_range
    return side_ranges[-1]

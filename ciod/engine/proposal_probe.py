"""`proposals.source=auto`: decide from a few of a group's own images whether DETR improves it."""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ciod.model.groups import Group
from ciod.networks.extractor import Extractor
from ciod.ops.boxes import compute_iou
from ciod.proposals.proposer import Proposer
from ciod.settings import Settings
from ciod.store.cache import create_cached_sources
from ciod.store.sources import ArraySource, map_samples
from ciod.structures.image_inputs import PROPOSALS
from ciod.structures.proposals import Proposals
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

# The probe reads one image in `IMAGE_STRIDE`, within this range of counts.
IMAGE_STRIDE = 16
IMAGE_COUNT_RANGE = 8, 32
# Only a confident proposal can outrank the heads' own box, and only a tight one improves on it.
MIN_OBJECTNESS = 0.9
MIN_IOU = 0.75
MIN_RECALL = 0.5

type CreateSources = Callable[
    [Mapping[str, Extractor], Sequence[Sample]], Mapping[str, ArraySource]
]
"""Returns a source of the samples' arrays for each extractor."""


def select_probe_samples(settings: Settings, samples: Sequence[Sample]) -> list[Sample]:
    """Return the images that decide for a group: none, unless `settings` leave the choice to it."""
    if not settings.has_automatic_proposals:
        return []
    labelled = [sample for sample in samples if not sample.ignored.all()]
    image_count = np.clip(len(labelled) // IMAGE_STRIDE, *IMAGE_COUNT_RANGE)
    return sorted(labelled, key=lambda sample: sample.digest)[:image_count]


def probe_proposals(
    settings: Settings,
    group: Group,
    samples: Sequence[Sample],
    create_sources: CreateSources = lambda extractors, _: create_cached_sources(extractors),
) -> Group:
    """Return `group` with the decision in its plan, or unchanged if there is none to make.

    Args:
        settings: The model's settings.
        group: A planned group.
        samples: The group's images, with only its own boxes.
        create_sources: The default uses the user's cache.
    """
    if not (probe_samples := select_probe_samples(settings, samples)):
        return group
    source = create_sources({PROPOSALS: Proposer(settings.proposals)}, probe_samples)[PROPOSALS]
    recall = np.mean(list(map_samples(_compute_recall, probe_samples, [source], "Probing")))
    is_useful = recall >= MIN_RECALL
    message = "DETR's recall on %d image(s) is %.0f%%, so the group %s its proposals."
    log.info(message, len(probe_samples), 100 * recall, "uses" if is_useful else "does not need")
    decision = {"proposal_source": "detr" if is_useful else "none"}
    return group.with_plan(group.plan.model_copy(update=decision))


def _compute_recall(sample: Sample, array: np.ndarray) -> float:
    confident = Proposals.from_array(array).filter_by_objectness(MIN_OBJECTNESS)
    ious = compute_iou(sample.normalized_boxes[~sample.ignored], confident.boxes)
    return float(np.mean((ious >= MIN_IOU).any(1)))

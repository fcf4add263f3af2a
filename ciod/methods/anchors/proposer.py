"""`proposals.source=anchors`: the anchor generator's implementation of `LearnedProposer`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ciod.backbones.backbone import Backbone
from ciod.backbones.pyramid import Pyramid
from ciod.errors import CiodError
from ciod.methods.anchors import thresholds
from ciod.methods.anchors.generator import generate_anchors
from ciod.methods.anchors.ground_truth import GroundTruthFeatures
from ciod.methods.anchors.statistics import compute_anchor_moments, solve_classifiers
from ciod.methods.anchors.thresholds import CalibrationScores
from ciod.networks.extractor import Extractor
from ciod.proposals.ranking import MAX_RANKED_OBJECTNESS
from ciod.settings import Settings
from ciod.stats.moments import NamedMoments
from ciod.store.sources import ArraySource, map_samples
from ciod.structures.arrays import Arrays
from ciod.structures.image_inputs import FEATURES, PYRAMID, ImageInputs
from ciod.structures.proposals import Proposals
from ciod.structures.sample import Sample

# The stored names of the fitted parameters.
CLASSIFIERS = "anchor classifiers"
THRESHOLDS = "anchor thresholds"

CALIBRATION_IMAGES_PER_CLASS = 10
OBJECTNESS_LOGIT_GAIN = 4


@dataclass(frozen=True)
class AnchorProposer:
    """Proposes the boxes of whole cells that a linear classifier of their scale scores highest."""

    settings: Settings

    @property
    def array_name(self) -> str:
        """The extractor that gives the maps: the backbone, for one size without padding."""
        settings = self.settings.anchors
        return PYRAMID if settings.sizes > 1 or settings.padding else FEATURES

    def get_statistics_key(self) -> dict[str, Any]:
        """Return the anchor settings, except those that only select thresholds."""
        return {"anchors": self.settings.anchors.model_dump(exclude={"strategy", "alpha"})}

    def get_solver_key(self) -> dict[str, Any]:
        """Return the anchor settings and the budget of boxes."""
        return {
            "anchors": [self.settings.anchors.model_dump(), self.settings.proposals.max_proposals]
        }

    def create_extractors(self, backbone: Backbone) -> dict[str, Extractor]:
        """Return the image pyramid, if the backbone's own map does not suffice."""
        if self.array_name == FEATURES:
            return {}
        return {PYRAMID: Pyramid(backbone, self.settings.anchors)}

    def accumulate_statistics(
        self, samples: Sequence[Sample], sources: Mapping[str, ArraySource]
    ) -> dict[str, np.ndarray]:
        """Return a group's moments, and its own classifiers' scores on a few of its images.

        With `anchors.selection=dissertation`, the features of all its objects are included.
        """
        moments, map_sources = NamedMoments(), [sources[self.array_name]]
        for image_moments in map_samples(self._compute_moments, samples, map_sources, "Anchors"):
            moments.add_moments(image_moments)
        job = partial(self._score_image, solve_classifiers(moments, self.settings.anchors.penalty))
        scores = map_samples(job, _select_calibration_samples(samples), map_sources, "Thresholds")
        arrays = moments.to_arrays() | CalibrationScores.concatenate(list(scores)).to_arrays()
        if self.settings.anchors.selection == "dissertation":
            parts = map_samples(_pool_ground_truth, samples, map_sources, "Objects")
            objects = GroundTruthFeatures(*map(np.concatenate, zip(*parts, strict=True)))
            arrays |= objects.to_arrays()
        return arrays

    def fit_parameters(self, statistics_by_group: Iterable[Arrays]) -> dict[str, np.ndarray]:
        """Solve the classifiers, and the thresholds if `anchors.strategy` uses any.

        Raises:
            CiodError: If a group has no anchor statistics.
        """
        settings, budget = self.settings.anchors, self.settings.proposals.max_proposals
        moments, scores_by_group, objects_by_group = NamedMoments(), [], []
        for arrays in statistics_by_group:
            if not arrays:
                raise CiodError(
                    "proposals.source=anchors learns from each group's images, but a group of this "
                    "model was learned with another source."
                )
            moments.add_moments(NamedMoments.from_arrays(arrays))
            scores_by_group.append(CalibrationScores.from_arrays(arrays))
            if settings.selection == "dissertation":
                objects_by_group.append(GroundTruthFeatures.from_arrays(arrays))
        parameters = {CLASSIFIERS: solve_classifiers(moments, settings.penalty)}
        scores = CalibrationScores.concatenate(scores_by_group)
        match settings.strategy:
            case "pair":
                parameters[THRESHOLDS] = thresholds.find_best_pair_thresholds(scores, budget)
            case "nelder_mead":
                if objects_by_group:
                    matrices = [
                        objects.compute_scores(parameters[CLASSIFIERS])
                        for objects in objects_by_group
                    ]
                    scores = scores._replace(best_match_scores=np.vstack(matrices))
                parameters[THRESHOLDS] = self._optimize_thresholds(scores)
        return parameters

    def propose_boxes(self, heads: Arrays, image: ImageInputs) -> Proposals:
        """Return at most `proposals.boxes` anchors, with their scores mapped to an objectness."""
        levels = Pyramid.split_levels(image.arrays[self.array_name])
        rows_by_scale = generate_anchors(
            self.settings.anchors, heads[CLASSIFIERS], levels, heads.get(THRESHOLDS)
        )
        # Thresholds meet the budget only on the scores of each group's own classifiers.
        budget = self.settings.proposals.max_proposals
        rows = thresholds.select_anchors(self.settings.anchors, rows_by_scale, budget)
        rows[:, 4] = MAX_RANKED_OBJECTNESS * expit(OBJECTNESS_LOGIT_GAIN * rows[:, 4])
        return Proposals.from_array(rows[np.argsort(-rows[:, 4], kind="stable")])

    def _optimize_thresholds(self, scores: CalibrationScores) -> np.ndarray:
        settings, budget = self.settings.anchors, self.settings.proposals.max_proposals
        histogram_range = thresholds.HISTOGRAM_RANGES[settings.selection]
        if settings.alpha:
            return thresholds.optimize_thresholds(scores, settings.alpha, histogram_range)
        return thresholds.optimize_thresholds_for_budget(scores, budget, histogram_range)

    def _compute_moments(self, sample: Sample, array: np.ndarray) -> NamedMoments:
        return compute_anchor_moments(self.settings.anchors, sample, Pyramid.split_levels(array))

    def _score_image(
        self, classifiers: np.ndarray, sample: Sample, array: np.ndarray
    ) -> CalibrationScores:
        rows_by_scale = generate_anchors(
            self.settings.anchors, classifiers, Pyramid.split_levels(array)
        )
        return CalibrationScores.from_image(rows_by_scale, sample.normalized_boxes[~sample.ignored])


def _pool_ground_truth(sample: Sample, array: np.ndarray) -> GroundTruthFeatures:
    boxes = sample.normalized_boxes[~sample.ignored]
    return GroundTruthFeatures.from_image(boxes, Pyramid.split_levels(array))


def _select_calibration_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Return the first images of each class: a random draw, as samples are sorted by digest."""
    selected, image_counts = [], Counter[str]()
    for sample in samples:
        if any(image_counts[label] < CALIBRATION_IMAGES_PER_CLASS for label in sample.labels):
            selected.append(sample)
            image_counts.update(set(sample.labels))
    return selected

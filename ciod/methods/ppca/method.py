"""The PPCA method's implementation of `Method`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ciod.methods.base import ClassModels, ProposeBoxes
from ciod.methods.ppca.classifier import EMBEDDING_DTYPE, classify_candidates, embed_proposals
from ciod.methods.ppca.statistics import PpcaStatistics, build_roi_rows
from ciod.settings import Settings
from ciod.stats.lookalikes import LookalikeModel
from ciod.stats.ppca import Ppca
from ciod.structures.arrays import Arrays
from ciod.structures.candidates import Candidates
from ciod.structures.detections import Detections
from ciod.structures.image_inputs import FEATURES, ImageInputs
from ciod.structures.plan import GroupPlan, View
from ciod.structures.sample import Sample


@dataclass(frozen=True)
class PpcaMethod:
    """Classifies proposals by one PPCA model a class. It has no heads and predicts no boxes."""

    settings: Settings

    embedding_dtype: ClassVar = EMBEDDING_DTYPE
    supports_open_world: ClassVar = False

    def get_statistics_key(self) -> dict[str, Any]:
        """Return the RoI sampling ratio."""
        return {"points": self.settings.classifier.points}

    def get_solver_key(self) -> dict[str, Any]:
        """Return no setting, since there are no heads."""
        return {}

    def choose_plan(self, samples: Sequence[Sample], stride: int, side: int | None) -> GroupPlan:
        """Return the input size of the settings, with one view."""
        return GroupPlan.from_side_range(self.settings.backbone.side_range)

    def list_views(self, plan: GroupPlan) -> list[View]:
        """Return the image itself."""
        return [View(plan.side_range)]

    def create_statistics(self, class_names: Iterable[str]) -> PpcaStatistics:
        """Return empty moments for these classes."""
        return PpcaStatistics(class_names)

    def build_rows(
        self,
        class_names: Sequence[str],
        plan: GroupPlan,
        samples: Sequence[Sample],
        images: Sequence[ImageInputs],
    ) -> list[Arrays]:
        """Return the RoI features of each image's ground-truth boxes, by class name."""
        return [
            build_roi_rows(sample, image.arrays[FEATURES], self.settings.classifier.points)
            for sample, image in zip(samples, images, strict=True)
        ]

    def fit_heads(
        self, statistics: PpcaStatistics, class_names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return no heads."""
        return {}

    def fit_class_models(
        self, statistics: PpcaStatistics, previous: Ppca | None = None
    ) -> ClassModels:
        """Run Algorithm 7 for each class. This method fits no tails."""
        return ClassModels(Ppca.fit(statistics.iterate_moments(), self.settings.ppca.npc))

    def adapt_to_heads(self, heads: Arrays) -> Self:
        """Return this method, which detects alike with the models of every release."""
        return self

    def predict_candidates(
        self, heads_by_model: Sequence[Arrays], images: Sequence[ImageInputs], propose: ProposeBoxes
    ) -> list[list[Candidates]]:
        """Return the proposals with their RoI features, for each image and model."""
        sampling_ratio = self.settings.classifier.points
        return [
            [
                embed_proposals(image.arrays[FEATURES], propose(heads, image), sampling_ratio)
                for heads in heads_by_model
            ]
            for image in images
        ]

    def score_candidates(
        self,
        candidates: Candidates,
        class_names: Sequence[str],
        ppca: Ppca,
        image_size: tuple[int, int],
        lookalikes: LookalikeModel | None = None,
    ) -> Detections:
        """Assign each candidate to the nearest class, and drop distant and overlapping ones."""
        return classify_candidates(candidates, class_names, ppca, image_size, self.settings)

"""The ridge method's implementation of `Method`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ciod.methods.base import HAS_CURRENT_GROUP, ClassModels, ProposeBoxes
from ciod.methods.class_sizes import decode_class_sizes
from ciod.methods.ridge.config import RIDGE_CONFIG, RidgeConfig
from ciod.methods.ridge.inference.heads import RidgeHeads
from ciod.methods.ridge.inference.rescoring import demote_lookalikes, rescore_candidates
from ciod.methods.ridge.training import planning
from ciod.runtime.device import get_device
from ciod.runtime.threads import limit_torch_threads
from ciod.settings import Settings
from ciod.stats.lookalikes import LookalikeModel
from ciod.stats.ppca import Ppca
from ciod.store.region_cache import REGION_CACHE, RegionCache
from ciod.structures.arrays import Arrays
from ciod.structures.candidates import Candidates
from ciod.structures.detections import Detections
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.plan import GroupPlan, View
from ciod.structures.proposals import Proposals
from ciod.structures.sample import Sample
lazy from ciod.methods.ridge.crop.cutting import CropCutter
lazy from ciod.methods.ridge.crop.encoder import CropEncoder

# These load torch, which `score_candidates` does not need.
lazy from ciod.methods.ridge.features.feature_map import FeatureMap
lazy from ciod.methods.ridge.features.region import count_odd_features
lazy from ciod.methods.ridge.inference import solver
lazy from ciod.methods.ridge.inference.candidates import ScoredBoxes, score_boxes, select_candidates
lazy from ciod.methods.ridge.inference.crop_heads import CropHeads, solve_crop_heads
lazy from ciod.methods.ridge.inference.crop_stage import CropStage
lazy from ciod.methods.ridge.training.crop_rows import build_crop_rows
lazy from ciod.methods.ridge.training.rows import (
    build_image_rows,
    concatenate_rows,
    iterate_warped_rows,
)
lazy from ciod.methods.ridge.training.statistics import RidgeStatistics
lazy from ciod.methods.ridge.training.strata import Rows


@dataclass(frozen=True)
class RidgeMethod:
    """Finds boxes on the backbone's map, refines them on crops, and rescores them by PPCA.

    Images are processed one at a time, since stacking them could change float32 rounding.
    """

    settings: Settings
    config: RidgeConfig = field(default_factory=RIDGE_CONFIG.get)
    crop_cache: RegionCache | None = field(default_factory=REGION_CACHE.get)

    embedding_dtype: ClassVar = np.int8
    supports_open_world: ClassVar = True

    def __post_init__(self) -> None:
        """Apply `proposals.dense_boxes` to `config`."""
        if box_count := self.settings.proposals.dense_boxes:
            inference = replace(self.config.inference, dense_post_nms_count=box_count)
            object.__setattr__(self, "config", replace(self.config, inference=inference))

    @cached_property
    def crop_encoder(self) -> CropEncoder:
        """The second stage's network. Its weights are located at the first use."""
        return CropEncoder(self.settings.crops, self.config.crop, self.crop_cache)

    def get_statistics_key(self) -> dict[str, Any]:
        """Return no setting: only the backbone's affect the statistics."""
        return {}

    def get_solver_key(self) -> dict[str, Any]:
        """Return the ridge penalty."""
        return {"ridge": self.settings.ridge.penalty}

    def choose_plan(self, samples: Sequence[Sample], stride: int, side: int | None) -> GroupPlan:
        """Choose the input size from the boxes' sides, and views and crops from the counts."""
        plan = planning.choose_plan(samples, self.settings, stride, side, self.config.plan)
        if not self.settings.crops.enabled:
            return plan
        factor = planning.choose_crop_factor(samples, self.config.plan)
        return plan.model_copy(
            update={"crop_factor": factor, "crop_digest": self.crop_encoder.digest}
        )

    def list_views(self, plan: GroupPlan) -> list[View]:
        """Return the image itself, then its augmented views."""
        return planning.list_views(plan, self.config.plan)

    def create_statistics(self, class_names: Iterable[str]) -> RidgeStatistics:
        """Return empty sums for these classes."""
        odd_count = sum(count_odd_features(self.config.features))
        return RidgeStatistics(
            class_names, self.config.sampling.max_embeddings_per_class, odd_count
        )

    def create_feature_map(self, features: np.ndarray) -> FeatureMap:
        """Wrap a backbone's output, of shape (height, width, channels)."""
        return FeatureMap(features, self.config.features, get_device())

    def build_rows(
        self,
        class_names: Sequence[str],
        plan: GroupPlan,
        samples: Sequence[Sample],
        images: Sequence[ImageInputs],
    ) -> list[Rows]:
        """Sample tokens and boxes in each view of each image, and return features and targets."""
        with limit_torch_threads():
            return [
                self._build_sample_rows(class_names, plan, sample, image)
                for sample, image in zip(samples, images, strict=True)
            ]

    def fit_heads(
        self, statistics: RidgeStatistics, class_names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return the stored form of `RidgeHeads`, and of `CropHeads` if any group has crops."""
        penalty, config = self.settings.ridge.penalty, self.config
        heads = solver.solve_heads(statistics, class_names, penalty, config.features, config.solver)
        crop_configs = config.features, config.crop, config.solver, config.crop_inference
        crop_heads = solve_crop_heads(statistics, class_names, penalty, *crop_configs)
        return heads.to_arrays() | (crop_heads.to_arrays() if crop_heads else {})

    def fit_class_models(
        self, statistics: RidgeStatistics, previous: Ppca | None = None
    ) -> ClassModels:
        """Fit each class's PPCA model and Pareto tail, and the PPCA of any look-alike classes."""
        component_count, config = self.settings.ppca.npc, self.config
        ppca, tails = solver.fit_class_models(
            statistics, component_count, config.features, previous
        )
        configs = config.features, config.crop.layout_side**2, config.crop_inference
        return ClassModels(
            ppca, tails, solver.fit_lookalikes(statistics, ppca, component_count, *configs)
        )

    def adapt_to_heads(self, heads: Arrays) -> Self:
        """Keep the detections of a model whose groups were all learned by an earlier release."""
        if HAS_CURRENT_GROUP in heads:
            return self
        config = replace(self.config, inference=self.config.inference.to_format_1())
        return replace(self, config=config)

    def predict_candidates(
        self, heads_by_model: Sequence[Arrays], images: Sequence[ImageInputs], propose: ProposeBoxes
    ) -> list[list[Candidates]]:
        """Return the best of the heads' own boxes and the proposals, for each image and model."""
        results, config = [], self.config
        crop_width = config.crop.layout_width * self.settings.crops.enabled
        for image in images:
            proposals = [propose(heads, image) for heads in heads_by_model]
            with limit_torch_threads():
                scored_by_model = self._run_first_stage(heads_by_model, image, proposals)
                scored_by_model = self._run_crop_stage(heads_by_model, image, scored_by_model)
                results.append(
                    [
                        select_candidates(scored, config.inference, crop_width)
                        for scored in scored_by_model
                    ]
                )
        return results

    def score_candidates(
        self,
        candidates: Candidates,
        class_names: Sequence[str],
        ppca: Ppca,
        image_size: tuple[int, int],
        lookalikes: LookalikeModel | None = None,
    ) -> Detections:
        """Rescore the candidates by their PPCA distances, and sort them."""
        scores = self.compute_final_scores(candidates, ppca, lookalikes)
        boxes, class_ids = candidates.get_pixel_boxes(image_size), candidates.class_ids.astype(int)
        return Detections(boxes, class_ids, scores, class_names)[np.argsort(-scores, kind="stable")]

    def compute_final_scores(
        self, candidates: Candidates, ppca: Ppca, lookalikes: LookalikeModel | None
    ) -> np.ndarray:
        """Return the score of each candidate, in 0..1."""
        noise_variance = self.settings.ppca.noise
        if lookalikes and self.settings.crops.enabled:
            config = self.config.crop_inference
            candidates = demote_lookalikes(candidates, lookalikes, noise_variance, config)
        return rescore_candidates(candidates, ppca, noise_variance, self.config.inference)

    def _build_sample_rows(
        self, class_names: Sequence[str], plan: GroupPlan, sample: Sample, image: ImageInputs
    ) -> Rows:
        parts = []
        for view in self.list_views(plan):
            features = image.arrays[view.get_array_name(self.settings.backbone)]
            feature_map = self.create_feature_map(features)
            parts.append(
                build_image_rows(feature_map, sample, class_names, self.config.sampling, view)
            )
            if class_names and view.number == 0:
                warp_options = plan.warp_count, self.config.sampling, self.config.warp
                parts += iterate_warped_rows(feature_map, sample, class_names, *warp_options)
            if plan.crop_factor and view.number == 0:
                cutter = CropCutter(image.load_pixels())
                crop_options = self.crop_encoder, plan.crop_factor, self.config.crop_sampling
                parts.append(
                    build_crop_rows(sample, class_names, feature_map, cutter, *crop_options)
                )
        return concatenate_rows(parts)

    def _run_crop_stage(
        self,
        heads_by_model: Sequence[Arrays],
        image: ImageInputs,
        scored_by_model: list[list[ScoredBoxes]],
    ) -> list[list[ScoredBoxes]]:
        """Refine the boxes of each model that has crop heads."""
        models = list(map(CropHeads.from_arrays, heads_by_model))
        if not (self.settings.crops.enabled and any(models)):
            return scored_by_model
        arguments = self.crop_encoder, CropCutter(image.load_pixels()), self.config.crop_inference
        return [
            list(map(CropStage(heads, *arguments).refine, parts)) if heads else parts
            for heads, parts in zip(models, scored_by_model, strict=True)
        ]

    def _run_first_stage(
        self,
        heads_by_model: Sequence[Arrays],
        image: ImageInputs,
        proposals_by_model: Sequence[Proposals],
    ) -> list[list[ScoredBoxes]]:
        """Return the scored boxes for each model and each of its input sizes, in that order."""
        masks_by_model = [
            decode_class_sizes(heads, self.settings.backbone) for heads in heads_by_model
        ]
        scored_by_model: list[dict[str, ScoredBoxes]] = [{} for _ in heads_by_model]
        for name in set().union(*masks_by_model):
            indices = [index for index, masks in enumerate(masks_by_model) if name in masks]
            results = score_boxes(
                self.create_feature_map(image.arrays[name]),
                [RidgeHeads.from_arrays(heads_by_model[index]) for index in indices],
                [masks_by_model[index][name] for index in indices],
                [proposals_by_model[index] for index in indices],
                self.config.inference,
            )
            for index, scored in zip(indices, results, strict=True):
                scored_by_model[index][name] = scored
        return [
            [scored[name] for name in masks]
            for scored, masks in zip(scored_by_model, masks_by_model, strict=True)
        ]

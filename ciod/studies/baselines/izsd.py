"""Zheng, Fu and Hou, "Incrementally Zero-Shot Detection by an Extreme Value Analyzer"."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from ciod.settings import Count, StrictModel, UnitInterval
from ciod.stats.pareto import TAIL_FRACTION, ParetoTails
from ciod.studies.baselines import region_losses as losses
from ciod.studies.baselines.region_classifier import HIDDEN_WIDTH, Outputs, RegionClassifier

# Unscaled, semantics start far longer than the unit embeddings. The MSE then shrinks the hidden
# features, and the classifier that shares them learns nothing.
PROJECTION_SCALE = HIDDEN_WIDTH**-0.5
RECONSTRUCTION_WEIGHT = 1 / HIDDEN_WIDTH
ZERO_SHOT_LOGIT_SCALE = 10


class TrainingConfig(StrictModel):
    """The section `izsd`, with the paper's symbols.

    Attributes:
        alpha: The weight of the foreground in the bfMSE loss. None gives the plain MSE.
        projection_distance: Whether the loss keeps the semantics near the last step's.
        gamma: The weight of the feature distance.
        memory: The number of regions that are kept of each class.
        delta: The Extreme Value Analyzer's threshold between seen and unseen classes.
        epochs: The number of epochs in each step.
        centering: Whether the embeddings are centered on those of seen names. CLIP's are nearly
            parallel. This is not in the paper.
    """

    alpha: Annotated[float, Field(gt=0)] | None = 1
    projection_distance: bool = True
    gamma: Annotated[float, Field(ge=0)] = 3e-5
    memory: Annotated[int, Field(ge=2)] = 50
    delta: UnitInterval = 0.8
    epochs: Count = 8
    centering: bool = True


class Izsd(RegionClassifier):
    """Adds a semantic projection, a bounded memory of regions, and the Extreme Value Analyzer."""

    def __init__(
        self, input_width: int, embeddings: np.ndarray, config: TrainingConfig, seed: int = 0
    ) -> None:
        """Initialize the network.

        Args:
            input_width: The number of features of a region.
            embeddings: Unit vectors for the background, then for all classes in learning order.
            config: The hyperparameters.
            seed: Determines the initial weights, the batches and the memory.
        """
        super().__init__(input_width, len(embeddings) - 1, config.epochs, seed)
        self.embeddings, self.config = torch.from_numpy(embeddings).float(), config
        self.modules["projection"] = nn.Linear(HIDDEN_WIDTH, embeddings.shape[1], bias=False)
        self.memory = torch.zeros(0, input_width), torch.zeros(0, dtype=torch.long)

    def learn_step(self, regions: Tensor, labels: Tensor, seen_count: int) -> None:
        """Train on the memory and the new regions, then update the analyzer and the memory."""
        # Only once, so that the targets are the same in all steps. A single name would center to 0.
        if self.config.centering and not self.seen_count and seen_count > 1:
            center = self.embeddings[1 : seen_count + 1].mean(0)
            self.embeddings = functional.normalize(self.embeddings - center)
        regions, labels = torch.cat([self.memory[0], regions]), torch.cat([self.memory[1], labels])
        super().learn_step(regions, labels, seen_count)
        order = torch.randperm(len(labels), generator=self._random)
        class_labels = labels[labels != losses.BACKGROUND_LABEL].unique()
        rows_by_class = [order[labels[order] == label] for label in class_labels]
        self._fit_tails([self._project(regions[rows]) for rows in rows_by_class])
        kept = torch.cat([rows[: self.config.memory] for rows in rows_by_class])
        self.memory = regions[kept], labels[kept]

    def classify_regions(self, regions: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Use the incremental classifier where `P_min < delta`, else the zero-shot classifier."""
        seen_ids, seen_probabilities = super().classify_regions(regions)
        embeddings = torch.cat([self.embeddings[:1], self.embeddings[self.seen_count + 1 :]])
        if len(embeddings) == 1:
            return seen_ids, seen_probabilities
        semantics = self._project(regions)
        if self.config.centering:  # on the training targets, including the background
            center = self.embeddings[: self.seen_count + 1].mean(0)
            semantics, embeddings = semantics - center, embeddings - center
        cosines = functional.normalize(semantics) @ functional.normalize(embeddings).T
        probabilities, unseen_ids = (ZERO_SHOT_LOGIT_SCALE * cosines).softmax(1)[:, 1:].max(1)
        is_seen = self.compute_extreme_probability(regions) < self.config.delta
        return (
            np.where(is_seen, seen_ids, self.seen_count + unseen_ids.numpy()),
            np.where(is_seen, seen_probabilities, probabilities.numpy()),
        )

    def compute_extreme_probability(self, regions: Tensor) -> np.ndarray:
        """Return the slides' `P_min`: the lowest of the seen classes' Pareto CDFs, shape (n,)."""
        distances = torch.cdist(self._project(regions), self._means).numpy()
        return (1 - self._tails.compute_survival(distances) / TAIL_FRACTION).min(1).clip(0)

    def _compute_projection_matrix(self) -> Tensor:
        return PROJECTION_SCALE * self.modules.get_parameter("projection.weight")

    @torch.no_grad()
    def _project(self, regions: Tensor) -> Tensor:
        return self._forward(regions).features @ self._compute_projection_matrix().T

    @torch.no_grad()
    def _compute_old_targets(self, regions: Tensor) -> tuple[Tensor, ...]:
        features, logits = self._forward(regions)
        return features, features @ self._compute_projection_matrix().T, logits

    def _compute_loss(self, new: Outputs, labels: Tensor, *old_targets: Tensor) -> Tensor:
        weight = self._compute_projection_matrix()
        semantics, embeddings = new.features @ weight.T, self.embeddings[: self.seen_count + 1]
        old_fraction = self.old_count / self.seen_count
        reconstruction = losses.compute_reconstruction_loss(new.features, semantics, weight)
        loss = RECONSTRUCTION_WEIGHT * reconstruction
        loss += losses.compute_bf_mse_loss(semantics, labels, embeddings, self.config.alpha)
        loss += losses.compute_triplet_loss(semantics, labels, embeddings)
        loss += (1 - old_fraction) * super()._compute_loss(new, labels)
        if self.old_count:
            old_features, old_semantics, old_logits = old_targets
            new_logits = new.logits[:, : self.old_count + 1]
            loss += old_fraction * losses.compute_distillation_loss(old_logits, new_logits)
            loss += self.config.gamma * losses.compute_feature_distance(old_features, new.features)
            if self.config.projection_distance:
                loss += old_fraction * losses.compute_projection_distance(old_semantics, semantics)
        return loss

    def _fit_tails(self, semantics_by_class: list[Tensor]) -> None:
        self._means = torch.stack([semantics.mean(0) for semantics in semantics_by_class])
        distances = [
            (semantics - mean).norm(dim=1).numpy()
            for semantics, mean in zip(semantics_by_class, self._means, strict=True)
        ]
        self._tails = ParetoTails.fit(distances, np.array(list(map(len, distances))))

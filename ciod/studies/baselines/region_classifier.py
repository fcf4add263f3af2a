"""The training loop of `izsd`, and the slides' baselines on the same regions and network."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ciod.studies.baselines.region_losses import compute_centered_logit_loss

HIDDEN_WIDTH = 256
BATCH_SIZE = 128
LEARNING_RATE = 1e-3
LOGIT_SCALE = 4  # lets the classifier become confident within a step's few updates


class Outputs(NamedTuple):
    """Each region's hidden features, and its logits for the background and the seen classes."""

    features: Tensor
    logits: Tensor


class RegionClassifier:
    """One hidden layer and a softmax classifier, fine-tuned on each step's regions alone.

    Attributes:
        modules: `hidden` and `classifier`, and any layer that a subclass trains with them.
        old_count: The number of classes before the latest step.
        seen_count: The number of classes after it.
    """

    def __init__(self, input_width: int, class_count: int, epoch_count: int, seed: int = 0) -> None:
        """Create an output for the background and for each class that any step will learn."""
        torch.manual_seed(seed)
        self._random, self._epoch_count = torch.Generator().manual_seed(seed), epoch_count
        self.modules = nn.ModuleDict()
        self.modules["hidden"] = nn.Linear(input_width, HIDDEN_WIDTH)
        self.modules["classifier"] = nn.Linear(HIDDEN_WIDTH, class_count + 1)
        self.old_count = self.seen_count = 0

    def learn_step(self, regions: Tensor, labels: Tensor, seen_count: int) -> None:
        """Train on `regions` of shape (n, input_width), whose `labels` are in 0..`seen_count`."""
        old_targets = self._compute_old_targets(regions)
        self.old_count, self.seen_count = self.seen_count, seen_count
        optimizer = torch.optim.AdamW(self.modules.parameters(), LEARNING_RATE, fused=True)
        batches = [
            batch
            for _ in range(self._epoch_count)
            for batch in torch.randperm(len(labels), generator=self._random).split(BATCH_SIZE)
        ]
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, len(batches))
        for batch in batches:
            optimizer.zero_grad()
            targets = (target[batch] for target in old_targets)
            self._compute_loss(self._forward(regions[batch]), labels[batch], *targets).backward()
            optimizer.step()
            scheduler.step()

    @torch.no_grad()
    def classify_regions(self, regions: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Return each region's likeliest class index, counted from 0, and its probability."""
        probabilities, class_ids = self._forward(regions).logits.softmax(1)[:, 1:].max(1)
        return class_ids.numpy(), probabilities.numpy()

    def _forward(self, regions: Tensor) -> Outputs:
        features = self.modules["hidden"](regions).relu()
        logits = LOGIT_SCALE * self.modules["classifier"](features)
        return Outputs(features, logits[:, : self.seen_count + 1])

    @torch.no_grad()
    def _compute_old_targets(self, regions: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs of the previous step's model, which `_compute_loss` receives."""
        return (self._forward(regions).logits,)

    def _compute_loss(self, new: Outputs, labels: Tensor, *old_targets: Tensor) -> Tensor:
        return functional.cross_entropy(new.logits, labels)


class DistilledClassifier(RegionClassifier):
    """IDWCF (Shmelkov et al.): fine-tuning that keeps the old classes' centered logits."""

    def _compute_loss(self, new: Outputs, labels: Tensor, *old_targets: Tensor) -> Tensor:
        (old_logits,) = old_targets  # at the first step one column, which centers to 0
        distillation = compute_centered_logit_loss(old_logits, new.logits[:, : self.old_count + 1])
        return super()._compute_loss(new, labels) + distillation

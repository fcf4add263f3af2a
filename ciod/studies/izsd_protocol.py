"""The protocol of the IZSD-EVer slides: each step trains on one group, and tests all groups."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ciod.backbones.backbone import create_clip_backbone
from ciod.evaluation.coco import Metrics, compute_metrics
from ciod.methods.ridge.method import RidgeMethod
from ciod.network_registry import OPEN_CLIP_FILES
from ciod.networks.weights import Weights
from ciod.open_world.text_encoder import embed_names
from ciod.settings import Settings
from ciod.store.sources import ArraySource, map_samples
from ciod.structures.arrays import Arrays
from ciod.structures.sample import Sample
from ciod.studies.baselines.izsd import Izsd, TrainingConfig
from ciod.studies.baselines.region_classifier import RegionClassifier
from ciod.studies.baselines.regions import IGNORED_LABEL, Regions, extract_regions


class Step(NamedTuple):
    """One group's classes, the regions of its training images, and those of all test images."""

    classes: Sequence[str]
    train: list[Regions]
    test: list[Regions]


@dataclass(frozen=True)
class IzsdProtocol:
    """The regions of every step, on which any number of classifiers can be trained.

    Attributes:
        steps: In learning order. Their classes are disjoint.
        embeddings: Unit vectors for the background and for each of `classes`.
    """

    steps: list[Step]
    embeddings: np.ndarray

    @classmethod
    def extract(
        cls,
        settings: Settings,
        groups: Iterable[tuple[Sequence[str], Arrays]],
        train: Sequence[Sample],
        test: Sequence[Sample],
        source: ArraySource,
    ) -> Self:
        """Extract the regions of every step.

        Args:
            settings: Those of the default method.
            groups: Each step's classes, and the ridge heads after that step.
            train: A step takes the samples that show one of its classes, or no object.
            test: Every step takes all of them.
            source: The backbone's features of `train` and `test`.
        """
        steps = []
        for classes, heads in groups:
            job = partial(extract_regions, RidgeMethod(settings), heads)
            samples = [s for s in train if not s.labels or not set(classes).isdisjoint(s.labels)]
            train_regions = list(map_samples(partial(job, classes), samples, [source], "Train"))
            test_regions = list(map_samples(partial(job, ()), test, [source], "Test"))
            steps.append(Step(classes, train_regions, test_regions))
        clip_source = create_clip_backbone(settings.open_world.weights).source
        weights = Weights(clip_source, OPEN_CLIP_FILES, "open_world.weights")
        return cls(steps, embed_names(weights, "background", *_list_classes(steps)))

    @property
    def classes(self) -> list[str]:
        """The classes of all steps, in learning order."""
        return _list_classes(self.steps)

    @property
    def input_width(self) -> int:
        """The number of features of a region."""
        return self.steps[0].test[0].features.shape[1]

    def create_izsd(self, config: TrainingConfig, seed: int = 0) -> Izsd:
        """Return the paper's model, untrained."""
        return Izsd(self.input_width, self.embeddings, config, seed)

    def train_steps(self, model: RegionClassifier) -> Iterator[Step]:
        """Train `model` on each step's own images and classes, and yield the step."""
        for step in self.steps:
            seen_count = model.seen_count + len(step.classes)
            model.learn_step(*self.stack_examples(step.train, step.classes), seen_count)
            yield step

    def evaluate_incremental(self, model: RegionClassifier) -> list[Metrics]:
        """Train an untrained `model`, and return its metrics after each step."""
        return [self.evaluate_step(model, step) for step in self.train_steps(model)]

    def evaluate_retrained(self, epoch_count: int, seed: int = 0) -> list[Metrics]:
        """At each step, train a new classifier on the images and classes of all steps so far."""
        metrics_by_step = []
        for step_count, step in enumerate(self.steps, 1):
            seen_classes = _list_classes(self.steps[:step_count])
            images = [regions for earlier in self.steps[:step_count] for regions in earlier.train]
            model = RegionClassifier(self.input_width, len(seen_classes), epoch_count, seed)
            model.learn_step(*self.stack_examples(images, seen_classes), len(seen_classes))
            metrics_by_step.append(self.evaluate_step(model, step))
        return metrics_by_step

    def evaluate_step(self, model: RegionClassifier, step: Step) -> Metrics:
        """Return the metrics of all classes on the step's test regions."""
        classes = self.classes
        detections = [
            regions.to_detections(
                *model.classify_regions(torch.from_numpy(regions.features).float()), classes
            )
            for regions in step.test
        ]
        return compute_metrics([regions.sample for regions in step.test], detections, classes)

    def stack_examples(
        self, images: Sequence[Regions], labeled_classes: Sequence[str]
    ) -> tuple[Tensor, Tensor]:
        """Return the features and labels of all regions, except those on an ignored box."""
        classes = self.classes
        labels = np.hstack([regions.assign_labels(classes, labeled_classes) for regions in images])
        is_counted = labels != IGNORED_LABEL
        features = np.vstack([regions.features for regions in images])[is_counted]
        return torch.from_numpy(features).float(), torch.from_numpy(labels[is_counted])


def _list_classes(steps: Iterable[Step]) -> list[str]:
    return [name for step in steps for name in step.classes]

"""The protocols between the engine's loops and the code that learns and detects.

A `Method` and a `LearnedProposer` are chosen independently. Both are immutable and picklable,
because the engine sends them to its workers.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from ciod.backbones.backbone import Backbone
from ciod.networks.extractor import Extractor
from ciod.stats.lookalikes import LookalikeModel
from ciod.stats.pareto import ParetoTails
from ciod.stats.ppca import Ppca
from ciod.store.sources import ArraySource
from ciod.structures.arrays import Arrays
from ciod.structures.candidates import Candidates
from ciod.structures.detections import Detections
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.plan import GroupPlan, View
from ciod.structures.proposals import Proposals
from ciod.structures.sample import Sample

# These start the stored names of the arrays that `Method.fit_class_models` reads.
CLASS_PREFIX = "class "
CROP_CLASS_PREFIX = "crop class "
CLASS_PREFIXES = CLASS_PREFIX, CROP_CLASS_PREFIX
# Starts the stored name of each array whose targets are not classes.
CROP_SIDE_PREFIX = "crop side "
# Is among a model's heads if any of its groups has a plan of version 3 or later.
HAS_CURRENT_GROUP = "has current group"

type ProposeBoxes = Callable[[Arrays, ImageInputs], Proposals]
"""Returns an image's proposals, given one model's heads."""
type ExactRows = dict[str, tuple[np.ndarray, np.ndarray]]
"""Integer inputs (n, width) and targets (n, targets), by stratum."""


class ClassModels(NamedTuple):
    """The density models that rescore candidates, in the order of `FittedParameters`."""

    ppca: Ppca
    tails: ParetoTails | None = None
    lookalikes: LookalikeModel | None = None


class Statistics[Rows](Protocol):
    """Sufficient statistics of one or more groups. `Rows` is one image's contribution."""

    class_names: list[str]
    """Sorted."""

    def add_rows(self, rows: Rows) -> None:
        """Add the rows of one image."""

    def add_arrays(self, arrays: Arrays, class_names: Sequence[str]) -> None:
        """Add the stored statistics of a group, whose sorted `class_names` are among these."""

    def to_arrays(self, dtype: type = np.float32) -> dict[str, np.ndarray]:
        """Return the stored form, with second moments rounded to `dtype`."""


@runtime_checkable
class ExactStatistics(Statistics[ExactRows], Protocol):
    """Integer sums, which no order of images changes, and from which images can be subtracted.

    Different threads can call `add_rows` at once for different strata.
    """

    @property
    def is_canonical(self) -> bool:
        """Whether it has the form that adding its rows would give. `replace_rows` can undo that."""

    def replace_rows(self, removed: Self, added: Self) -> None:
        """Subtract rows that were added, and add others. All three have the same classes."""


class Method[Rows, S: Statistics](Protocol):
    """A detector that is fitted in closed form from statistics that add up over images."""

    @property
    def embedding_dtype(self) -> type:
        """The dtype of `Candidates.embeddings`."""

    @property
    def supports_open_world(self) -> bool:
        """Whether the fitted parameters can also detect unseen and unknown objects."""

    def get_statistics_key(self) -> dict[str, Any]:
        """Return the settings, other than the backbone's, on which the statistics depend."""

    def get_solver_key(self) -> dict[str, Any]:
        """Return the settings on which `fit_heads` depends, beyond those of the statistics."""

    def choose_plan(self, samples: Sequence[Sample], stride: int, side: int | None) -> GroupPlan:
        """Return a group's plan. This must not import torch.

        Args:
            samples: The group's images, with only its own boxes.
            stride: The backbone's pixels per token.
            side: A long side that the user requested for this group.
        """

    def list_views(self, plan: GroupPlan) -> list[View]:
        """Return the views whose feature maps `build_rows` reads from `ImageInputs.arrays`."""

    def create_statistics(self, class_names: Iterable[str]) -> S:
        """Return empty statistics for these classes."""

    def build_rows(
        self,
        class_names: Sequence[str],
        plan: GroupPlan,
        samples: Sequence[Sample],
        images: Sequence[ImageInputs],
    ) -> list[Rows]:
        """Return each image's training rows, which must not depend on the other images.

        Args:
            class_names: The group's classes, sorted.
            plan: The group's plan.
            samples: The annotations, with no label outside `class_names`.
            images: The inputs of each sample.
        """

    def fit_heads(self, statistics: S, class_names: Sequence[str]) -> dict[str, np.ndarray]:
        """Solve the weights that `predict_candidates` needs, for the sorted `class_names`."""

    def fit_class_models(self, statistics: S, previous: Ppca | None = None) -> ClassModels:
        """Fit the density model of each class, which `score_candidates` and the open world use.

        It may take the models of classes that have not changed from an earlier result, `previous`.
        """

    def adapt_to_heads(self, heads: Arrays) -> Self:
        """Return the method that detects with a stored model's `heads`."""

    def predict_candidates(
        self, heads_by_model: Sequence[Arrays], images: Sequence[ImageInputs], propose: ProposeBoxes
    ) -> list[list[Candidates]]:
        """Return the candidates for each image and model, indexed in that order.

        Several models, such as one a learning step, share the features computed from an image.
        """

    def score_candidates(
        self,
        candidates: Candidates,
        class_names: Sequence[str],
        ppca: Ppca,
        image_size: tuple[int, int],
        lookalikes: LookalikeModel | None = None,
    ) -> Detections:
        """Turn one image's candidates into detections. This must not import torch."""


class LearnedProposer(Protocol):
    """A proposal source that is learned from each group's images, beside the method."""

    def get_statistics_key(self) -> dict[str, Any]:
        """Return the settings, other than the backbone's, on which the statistics depend."""

    def get_solver_key(self) -> dict[str, Any]:
        """Return the settings on which `fit_parameters` depends."""

    def create_extractors(self, backbone: Backbone) -> dict[str, Extractor]:
        """Return the extractors that it needs in addition to the backbone, by array name."""

    def accumulate_statistics(
        self, samples: Sequence[Sample], sources: Mapping[str, ArraySource]
    ) -> dict[str, np.ndarray]:
        """Return the statistics of one group, given a source for each extractor."""

    def fit_parameters(self, statistics_by_group: Iterable[Arrays]) -> dict[str, np.ndarray]:
        """Solve its parameters, which are stored among the method's heads."""

    def propose_boxes(self, heads: Arrays, image: ImageInputs) -> Proposals:
        """Return one image's proposals."""

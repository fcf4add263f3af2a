"""From a group's images to its statistics, and from statistics to fitted parameters."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ciod.backbones.backbone import Backbone
from ciod.engine.accumulation import RowSampler
from ciod.engine.checkpoint import Checkpoint
from ciod.engine.class_arrays import rename_class_arrays
from ciod.engine.extractors import create_training_extractors
from ciod.engine.inputs import map_batches
from ciod.engine.proposal_probe import CreateSources, probe_proposals
from ciod.engine.resuming import KnownImages, resume_group
from ciod.methods.base import HAS_CURRENT_GROUP, ClassModels, ExactStatistics
from ciod.methods.class_sizes import encode_class_sizes
from ciod.methods.registry import create_learned_proposer, create_method
from ciod.model.groups import Group, build_group
from ciod.model.image_records import IMAGE_RECORDS
from ciod.model.parameters import FittedParameters
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile
from ciod.runtime.threads import pin_torch_thread_count
from ciod.settings import Settings, SideRange
from ciod.stats.ppca import Ppca
from ciod.store.cache import create_cached_sources
from ciod.store.sources import ArraySource
from ciod.structures.arrays import Arrays, add_prefix, select_prefix
from ciod.structures.plan import format_side_range
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

# Starts the stored name of each array of the learned proposer.
PROPOSER_PREFIX = "anchors/"

type LoadArrays = Callable[[Group], Arrays]
"""Reads one group's stored statistics."""


class Trainer:
    """Learns and fits with the method and the learned proposer that the settings name."""

    def __init__(self, settings: Settings) -> None:
        """Create the method and, if `proposals.source` is learned, the proposer."""
        self.settings = settings
        self.method = create_method(settings)
        self.proposer = create_learned_proposer(settings)

    def get_statistics_key(self) -> dict[str, Any]:
        """Return the settings, other than the backbone's, on which `learn_group` depends."""
        proposer_key = self.proposer.get_statistics_key() if self.proposer else {}
        return self.method.get_statistics_key() | proposer_key

    def get_solver_key(self) -> dict[str, Any]:
        """Return the settings on which the heads depend, beyond those of the statistics."""
        proposer_key = self.proposer.get_solver_key() if self.proposer else {}
        return self.method.get_solver_key() | proposer_key

    def can_reuse_parameters(self, fitted_settings: Settings) -> bool:
        """Return whether parameters that were fitted with `fitted_settings` are still valid."""
        # A subset suffices: the parameters of a learned proposer that is not used do no harm.
        is_solved = (
            self.get_solver_key().items() <= Trainer(fitted_settings).get_solver_key().items()
        )
        return is_solved and self.settings.ppca == fitted_settings.ppca

    def plan_group(
        self,
        name: str,
        samples: Iterable[Sample],
        class_names: Sequence[str],
        backbone: Backbone,
        side: int | None = None,
    ) -> tuple[Group, list[Sample]]:
        """Run `build_group`, with the plan that the method chooses.

        Args:
            name: The group's name.
            samples: The samples from which its images are selected.
            class_names: The group's classes.
            backbone: Gives the stride.
            side: A long side that overrides the group's input size.
        """
        group, selected = build_group(name, samples, class_names)
        return group.with_plan(self.method.choose_plan(selected, backbone.stride, side)), selected

    def learn_group(
        self,
        group: Group,
        samples: Sequence[Sample],
        sources: Mapping[str, ArraySource],
        checkpoint: Checkpoint | None = None,
        known_images: KnownImages | None = None,
    ) -> TensorFile:
        """Compute one group's statistics, which depend on nothing outside the group.

        Args:
            group: Gives the classes and the plan.
            samples: The group's images, as `plan_group` selects and orders them.
            sources: A source for each of `create_training_extractors`.
            checkpoint: Where exact statistics are resumed from, and saved.
            known_images: Those that can be subtracted from `checkpoint`. By default, `samples`.
        """
        pin_torch_thread_count()
        plan, views = group.plan, self.method.list_views(group.plan)
        message = "Learning %d image(s) at a long side of %s pixels, with %d view(s) of each."
        log.info(message, len(samples), format_side_range(plan.side_range), len(views))
        array_names = [view.get_array_name(self.settings.backbone) for view in views]
        view_sources = {name: sources[name] for name in array_names}
        statistics = self.method.create_statistics(group.stored_classes)
        if isinstance(statistics, ExactStatistics):
            sampler = RowSampler(self.method, group.stored_classes, plan, view_sources)
            if checkpoint:
                images, known_sources = known_images or (samples, sources)
                known = KnownImages(images, {name: known_sources[name] for name in array_names})
                total = resume_group(sampler, samples, checkpoint, known)
            else:
                total = sampler.accumulate(samples)
            arrays = total.to_arrays(np.float32)
        else:
            # Floating-point moments round differently in another order.
            job = partial(self.method.build_rows, statistics.class_names, plan)
            for rows in map_batches(job, samples, view_sources, "Learning"):
                statistics.add_rows(rows)
            arrays = statistics.to_arrays()
        if self.proposer:
            proposer_arrays = self.proposer.accumulate_statistics(samples, sources)
            arrays |= add_prefix(proposer_arrays, PROPOSER_PREFIX)
        return TensorFile.from_arrays(arrays)

    def learn_model(
        self,
        steps: Iterable[tuple[Sequence[str], Sequence[Sample]]],
        create_sources: CreateSources = lambda extractors, _: create_cached_sources(extractors),
    ) -> Model:
        """Learn unnamed groups into a new model, which is not fitted yet.

        Args:
            steps: For each group, its classes and the samples from which its images are selected.
            create_sources: Called for each group. The default uses the user's cache.
        """
        backbone, groups, statistics = Backbone(self.settings.backbone), [], {}
        for class_names, available_samples in steps:
            group, samples = self.plan_group("", available_samples, class_names, backbone)
            group = probe_proposals(self.settings, group, samples, create_sources)
            extractors = create_training_extractors(self.settings, backbone, group.plan)
            statistics[group.id] = self.learn_group(
                group, samples, create_sources(extractors, samples)
            )
            groups.append(group)
        return Model(self.settings).with_groups(groups, statistics)

    def fit_model(self, model: Model) -> FittedParameters:
        """Fit a model's heads and class models. The order of its groups changes no bit."""
        accumulator = StatisticsAccumulator(self, model.groups)
        # Floating-point moments round differently in another order.
        for group in sorted(model.groups, key=lambda group: group.id):
            accumulator.add_group(group, model.statistics[group.id].read_arrays())
        return FittedParameters(accumulator.fit_heads(), *accumulator.fit_class_models())

    def fit_step_models(self, model: Model) -> Iterator[tuple[list[str], FittedParameters]]:
        """Yield the classes and the `fit_model` result after each group that has classes.

        Every step includes all background groups.
        """
        groups = [group for group in model.groups if group.is_background]
        for group in (group for group in model.groups if not group.is_background):
            groups = [*groups, group]
            step_model = model.with_groups(groups, model.statistics)
            yield step_model.classes, self.fit_model(step_model)

    def fit_step_heads(
        self, groups: Sequence[Group], load_arrays: LoadArrays, start: int = 0
    ) -> Iterator[dict[str, np.ndarray]]:
        """Yield the heads after each of `groups[start:]`, adding every group once, in order."""
        accumulator = StatisticsAccumulator(self, groups)
        for index, group in enumerate(groups):
            accumulator.add_group(group, load_arrays(group))
            if index >= start:
                yield accumulator.fit_heads()

    def fit_class_models(self, groups: Sequence[Group], load_arrays: LoadArrays) -> ClassModels:
        """Fit the class models of all groups, adding them in the order given.

        `load_arrays` needs to return only the arrays whose names start with `CLASS_PREFIXES`.
        """
        accumulator = StatisticsAccumulator(self, groups)
        for group in groups:
            accumulator.add_group(group, load_arrays(group))
        return accumulator.fit_class_models()


class StatisticsAccumulator:
    """The total statistics of groups that are added one at a time."""

    def __init__(self, trainer: Trainer, groups: Iterable[Group]) -> None:
        """Start empty, with a column for each class of the `groups` that will be added."""
        self._method, self._proposer = trainer.method, trainer.proposer
        class_names = {name for group in groups for name in group.classes}
        self._statistics = self._method.create_statistics(class_names)
        self._backbone_settings = trainer.settings.backbone
        self._classes_by_size: dict[SideRange, set[str]] = defaultdict(set)
        self._proposer_statistics: list[Arrays] = []
        self._has_current_group = False

    def add_group(self, group: Group, arrays: Arrays) -> None:
        """Add a group's stored statistics."""
        # A proposer's arrays stay in a group after `proposals.source` changes.
        method_arrays = {
            name: arrays[name]
            for name in arrays
            if not name.startswith((PROPOSER_PREFIX, IMAGE_RECORDS))
        }
        for part in rename_class_arrays(method_arrays, group):
            self._statistics.add_arrays(part, group.classes)
        self._add_classes(group)
        if self._proposer:
            self._proposer_statistics.append(select_prefix(arrays, PROPOSER_PREFIX))

    def add_total(self, groups: Sequence[Group], arrays: Arrays) -> None:
        """Add the `to_total_arrays` of these groups."""
        class_names = sorted({name for group in groups for name in group.classes})
        self._statistics.add_arrays(arrays, class_names)
        for group in groups:
            self._add_classes(group)

    def to_total_arrays(self) -> dict[str, np.ndarray]:
        """Return the exact sums of the ridge method, in the form that is fastest to solve."""
        self._statistics.flush_head_rows()
        return self._statistics.to_arrays(np.float64)

    def fit_heads(self) -> dict[str, np.ndarray]:
        """Solve the method's heads and the proposer's parameters for the groups added so far."""
        class_names = sorted(set().union(*self._classes_by_size.values()))
        heads = self._method.fit_heads(self._statistics, class_names)
        heads |= encode_class_sizes(self._classes_by_size, class_names, self._backbone_settings)
        if self._has_current_group:
            heads[HAS_CURRENT_GROUP] = np.ones(1, bool)
        if self._proposer:
            heads |= self._proposer.fit_parameters(self._proposer_statistics)
        return heads

    def fit_class_models(self, previous: Ppca | None = None) -> ClassModels:
        """Fit the model of each class, once all groups are added. See `Method.fit_class_models`."""
        return self._method.fit_class_models(self._statistics, previous)

    def _add_classes(self, group: Group) -> None:
        if not group.is_background:
            self._classes_by_size[group.plan.side_range].update(group.classes)
            self._has_current_group |= group.plan.version >= 3

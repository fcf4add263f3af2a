"""Add new images to learned groups and correct their labels, without the groups' other images."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ciod.backbones.backbone import Backbone
from ciod.datasets import count_boxes
from ciod.datasets.classes import get_class_names
from ciod.engine.accumulation import GroupAccumulator, RowMismatchError, RowSampler
from ciod.engine.extractors import create_model_backbone, create_training_extractors
from ciod.engine.learning import select_group_classes
from ciod.engine.trainer import PROPOSER_PREFIX
from ciod.errors import ModelError
from ciod.methods.registry import create_method
from ciod.model.corrections import reject_corrected_copies, route_images
from ciod.model.groups import Group, build_group, reject_conflict, warn_about_former_names
from ciod.model.image_records import decode_records, get_alias, hide_class_names
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile
from ciod.store.cache import create_cached_sources
from ciod.structures.arrays import select_prefix
from ciod.structures.plan import NON_ROW_FIELDS
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

RELEARN_ADVICE = "Learn the whole group again, with --group {!r} and without --update."


def update_groups(
    model: Model,
    samples: Sequence[Sample],
    group_name: str | None,
    classes: Sequence[str] | None,
    *,
    background: bool,
) -> Model:
    """Return the model that learned `samples` in place of any earlier labels of their images.

    Args:
        model: Is returned if nothing changes.
        samples: New or corrected images, with all of their labels.
        group_name: The group to update. None finds each image's group.
        classes: The classes that may join a group. None allows all.
        background: The images are for a background group.

    Raises:
        ModelError: A group is ambiguous or cannot be updated, or some boxes would count twice.
    """
    if model.settings.has_single_size:
        raise ModelError(
            "--update needs classifier.method=default, and another proposals.source than anchors."
        )
    allowed_classes = get_class_names(samples)
    if classes is not None:
        allowed_classes = select_group_classes(model.settings, samples, classes, background)
    samples_by_group = route_images(model.groups, samples, group_name, background=background)
    backbone, updated = create_model_backbone(model), model
    # An image that gets boxes leaves its background group: none of its labels is allowed there.
    for group in filter(lambda group: group.is_background, model.groups):
        if labelled := [sample for sample in samples if sample.labels and group.has_image(sample)]:
            updated = _GroupUpdate(updated, group, backbone, labelled).apply(())
    for group in filter(lambda group: group.name in samples_by_group, model.groups):
        update = _GroupUpdate(updated, group, backbone, samples_by_group[group.name])
        updated = update.apply(allowed_classes)
    if updated is model:
        log.info("The model already has these images and labels.")
    return updated


class _GroupUpdate:
    """Changes one group. Class names are the stored ones, unless stated otherwise."""

    def __init__(
        self, model: Model, group: Group, backbone: Backbone, samples: Sequence[Sample]
    ) -> None:
        self._model, self._group, self._backbone = model, group, backbone
        self._samples = samples
        self._method = create_method(model.settings)
        self._other_groups = [other for other in model.groups if other is not group]
        with model.name_corrupt_groups():
            self._arrays = model.statistics[group.id].read_arrays()
        # A forgotten class has an alias in the records. The new labels may reveal its name.
        labels = {label for sample in samples for label in sample.labels} - set(group.classes)
        self._names_by_alias = {get_alias(label): label for label in labels}
        self._records = {
            digest: record.with_labels(self._names_by_alias)
            for digest, record in decode_records(self._arrays).items()
        }
        if not self._records or select_prefix(self._arrays, PROPOSER_PREFIX):
            cause = "has anchor statistics" if self._records else "has no record of its labels"
            raise ModelError(
                f"The group {group.name!r} {cause}, so its rows cannot be replaced. "
                + RELEARN_ADVICE.format(group.name)
            )
        self._old_samples = [record.sample for record in self._records.values()]
        # These include the classes that `forget --class` removed, which still shape the rows.
        self._old_classes = get_class_names(self._old_samples)
        self._forgotten_classes = set(self._old_classes) - set(group.stored_classes)

    def apply(self, allowed_classes: Collection[str]) -> Model:
        """Return the model with the samples' labels in place of the recorded ones."""
        group, model, samples = self._group, self._model, self._samples
        given = {sample.digest: self._to_stored_labels(sample) for sample in samples}
        kept = [sample for sample in self._old_samples if sample.digest not in given]
        class_names = self._select_classes(kept, list(given.values()), allowed_classes)
        new, selected = build_group(group.name, [*kept, *given.values()], class_names)
        records = self._records
        added = [
            sample
            for sample in selected
            if sample.digest not in records or not records[sample.digest].matches(sample)
        ]
        if not added and len(selected) == len(records):
            return model
        for name in self._forgotten_classes.intersection(class_names):
            new = new.without_class(name)
        new = new.with_plan(group.plan).with_renames(group.renames)
        if new.is_background and not group.is_background:
            raise ModelError(
                f"These labels would leave the group {group.name!r} without boxes. Check for "
                "missing labels, or remove the group with `ciod forget`."
            )
        if not selected:
            log.info("The background group %r has no image left, and is removed.", group.name)
            return model.with_groups(self._other_groups, model.statistics)
        reject_conflict(self._other_groups, new, group)
        entering = [sample for sample in samples if not group.has_image(sample)]
        reject_corrected_copies(model, self._other_groups, new, entering)

        statistics = self._replace_rows(new, added, class_names)
        groups = [new if other is group else other for other in model.groups]
        self._log_class_changes(new, given.values())
        self._log_plan_change(selected)
        warn_about_former_names(groups, [new])
        return model.with_groups(groups, {**model.statistics, new.id: statistics})

    def _to_stored_labels(self, sample: Sample) -> Sample:
        """Accept both the current and the stored name of a renamed class."""
        names = self._group.name_by_stored_name
        stored_names = {name: stored_name for stored_name, name in names.items()}
        stored_names |= {name: name for name in names if names[name] == name}
        stored = _rename_labels(sample, stored_names)
        # A joined class has several stored names. Another choice among them is no correction.
        if record := self._records.get(sample.digest):
            old, new = (_rename_labels(item, names) for item in (record.sample, stored))
            if old.annotation_digest == new.annotation_digest:
                return replace(record.sample, path=sample.path)
        return stored

    def _select_classes(
        self, kept: Sequence[Sample], given: Sequence[Sample], allowed_classes: Collection[str]
    ) -> list[str]:
        """Return the classes that have a box after the update, with any forgotten ones."""
        foreign_classes = {
            name
            for other in self._other_groups
            if any(map(other.has_image, given))
            for name in (*other.classes, *other.stored_classes)
        }
        candidates = {*self._old_classes, *(set(allowed_classes) - foreign_classes)}
        class_names = candidates.intersection(count_boxes([*kept, *given]))
        if orphans := {label for sample in kept for label in sample.labels} - class_names:
            raise ModelError(
                f"The group {self._group.name!r} would keep only crowd or difficult boxes of "
                f"{', '.join(sorted(orphans))}. Include their images in the update, or use "
                "`ciod forget --class`."
            )
        return sorted(class_names)

    def _replace_rows(
        self, new: Group, added_samples: Sequence[Sample], class_names: Sequence[str]
    ) -> TensorFile:
        """Return the statistics of `new`. `added_samples` are its new and corrected images."""
        settings, added_digests = self._model.settings, {sample.digest for sample in added_samples}
        outdated = [
            (self._records[sample.digest], sample)
            for sample in self._samples
            if sample.digest in self._records
            and (sample.digest in added_digests or not new.has_image(sample))
        ]
        extractors = create_training_extractors(settings, self._backbone, new.plan)
        row_classes = sorted({*self._old_classes, *class_names})
        sampler = RowSampler(self._method, row_classes, new.plan, create_cached_sources(extractors))
        try:
            removed = sampler.reproduce(outdated)
        except RowMismatchError as error:
            raise ModelError(f"{error} {RELEARN_ADVICE.format(new.name)}") from None
        added = sampler.accumulate(added_samples)

        columns = [name for name in row_classes if name not in self._forgotten_classes]
        total = GroupAccumulator(self._method, columns)
        total.add_arrays(self._arrays, self._group.stored_classes)
        total.replace_images(removed.select_classes(columns), added.select_classes(columns))
        corrected_count = len(removed.records.keys() & added.records)
        log.info(
            "The group %r has %d new, %d corrected and %d removed image(s).",
            new.name,
            len(added.records) - corrected_count,
            corrected_count,
            len(removed.records) - corrected_count,
        )
        arrays = total.select_classes(new.stored_classes).to_arrays(np.float32)
        revealed_names = self._forgotten_classes.intersection(self._names_by_alias.values())
        return TensorFile.from_arrays(hide_class_names(arrays, revealed_names))

    def _log_class_changes(self, new: Group, given: Collection[Sample]) -> None:
        old_classes, labels = set(self._group.classes), set(get_class_names(given))
        changes = {
            "gains the class(es) %s. In its other images, their objects count as background": (
                set(new.classes) - old_classes
            ),
            "has no box left of %s": old_classes - set(new.classes),
            "does not learn the labels of %s": labels - set(new.stored_classes),
        }
        for template, names in changes.items():
            if names:
                log.warning("The group %r %s.", new.name, template % ", ".join(sorted(names)))

    def _log_plan_change(self, samples: Sequence[Sample]) -> None:
        plan, stride = self._group.plan, self._backbone.stride
        # A size that the old labels do not explain was requested with --side.
        chosen_range = self._method.choose_plan(self._old_samples, stride, None).side_range
        side = None if chosen_range == plan.side_range else plan.max_side
        old_values = plan.model_dump()
        values = self._method.choose_plan(samples, stride, side).model_dump(exclude=NON_ROW_FIELDS)
        if differences := [
            f"{key}={value} (now {old_values[key]})"
            for key, value in values.items()
            if value != old_values[key]
        ]:
            message = "The group %r keeps its plan. Learning all of its images would choose %s."
            log.info(message, self._group.name, ", ".join(differences))


def _rename_labels(sample: Sample, names: Mapping[str, str]) -> Sample:
    """Return the sample with these new names by label, and its boxes sorted."""
    labels = tuple(names.get(label, label) for label in sample.labels)
    return Sample.from_dict(sample.to_dict() | {"labels": labels}, sample.path).keep_classes(labels)

"""Which group an image's new labels belong to, and whether they contradict another group's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ciod.errors import ModelError, suggest_name
from ciod.model.groups import Group, get_short_digest
from ciod.model.image_records import ImageRecord, decode_records
from ciod.model.state import Model
from ciod.ops.boxes import compute_iou
from ciod.structures.sample import Sample

# Above this IoU, two boxes mark the same object.
SAME_OBJECT_IOU = 0.9


def route_images(
    groups: Sequence[Group], samples: Iterable[Sample], group_name: str | None, *, background: bool
) -> dict[str, list[Sample]]:
    """Return the samples of an update, by the name of the group that takes them.

    That is `group_name`, or else the group that has the image, or else the only group.

    Raises:
        ModelError: `group_name` is unknown or of the wrong kind, or an image's group is ambiguous.
    """
    kind = "background group" if background else "group with classes"
    candidates = [group for group in groups if group.is_background == background]
    names = [group.name for group in candidates]
    if not candidates:
        raise ModelError(f"The model has no {kind} to update. Leave out --update.")
    if group_name is not None:
        if group_name not in names:
            raise ModelError(
                f"The model has no {kind} named {group_name!r}. {suggest_name(group_name, names)}"
            )
        return {group_name: list(samples)}
    samples_by_group = defaultdict(list)
    for sample in samples:
        holder_names = [group.name for group in candidates if group.has_image(sample)]
        is_in_background = any(group.is_background and group.has_image(sample) for group in groups)
        if is_in_background and not (holder_names or sample.labels):
            continue
        if len(choices := holder_names or names) > 1:
            state = "is in several groups" if holder_names else "is in no group yet"
            raise ModelError(
                f"{sample.path} {state}. Choose one with --group: {', '.join(choices)}."
            )
        samples_by_group[choices[0]].append(sample)
    return samples_by_group


def reject_corrected_copies(
    model: Model, groups: Iterable[Group], new: Group, samples: Sequence[Sample]
) -> None:
    """Check that no image enters `new` with labels that correct those of another group.

    Args:
        model: Has the statistics of `groups`.
        groups: The groups that stay beside `new`.
        new: Shares no image with any of `groups` for the same class.
        samples: The images that enter it, with the labels of all classes.

    Raises:
        ModelError: The old labels and the corrected ones would both count.
    """
    samples = list(filter(new.has_image, samples))
    for group in groups:
        shared = list(filter(group.has_image, samples))
        if shared and (
            corrected := _find_contradicted(group, new, shared)
            or _find_relabelled(model, group, new, shared)
        ):
            raise ModelError(
                f"The group {group.name!r} has {len(corrected)} of these image(s) with other "
                f"labels, such as {corrected[0].path}, and both would count. To correct them, use "
                f"--update --group {group.name!r}."
            )


def _find_contradicted(group: Group, new: Group, samples: Sequence[Sample]) -> list[Sample]:
    """Return the images in which only one of the groups sees a class that both have."""
    shared_classes = set(group.classes) & set(new.classes)
    pairs = group.image_class_pairs ^ new.image_class_pairs
    digests = {digest for digest, name in pairs if name in shared_classes}
    return [sample for sample in samples if get_short_digest(sample) in digests]


def _find_relabelled(
    model: Model, group: Group, new: Group, samples: Sequence[Sample]
) -> list[Sample]:
    """Return the images in which a box has changed its class, if they are most of `samples`.

    Large data sets have a few objects with two labels, which is no correction.
    """
    names = group.name_by_stored_name
    missing_classes = {
        sample: {
            stored_name
            for stored_name in group.get_image_classes(sample)
            if {stored_name, names[stored_name]}.isdisjoint(sample.labels)
        }
        for sample in samples
    }
    if not any(missing_classes.values()):  # without reading the statistics
        return []
    with model.name_corrupt_groups():
        records = decode_records(model.statistics[group.id].read_arrays())
    relabelled = [
        sample
        for sample, class_names in missing_classes.items()
        if sample.digest in records
        and _share_box(records[sample.digest], class_names, sample.keep_classes(new.stored_classes))
    ]
    return relabelled if 2 * len(relabelled) > len(samples) else []


def _share_box(record: ImageRecord, class_names: set[str], sample: Sample) -> bool:
    recorded_boxes = record.sample.keep_classes(class_names).boxes
    return bool((compute_iou(recorded_boxes, sample.boxes) > SAME_OBJECT_IOU).any())

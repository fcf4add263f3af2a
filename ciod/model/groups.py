"""The record of a learned group, and the rules that keep a box from being lost or counted twice."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from pydantic import Field

from ciod.datasets import count_boxes
from ciod.errors import ModelError
from ciod.runtime.hashing import hash_json
from ciod.settings import BackboneSettings, StrictModel
from ciod.structures.plan import GroupPlan
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

SHORT_DIGEST_LENGTH = 16
MAX_CLASSES_IN_NAME = 3


class Group(StrictModel):
    """What one `learn` call learned. The aliases are the stored keys.

    Attributes:
        name: Unique within a model.
        id: A digest. Equal ids mean that equal classes, images and labels were learned.
        stored_box_counts: The number of learned boxes, by stored name: the class's name in the
            labels and in the statistics.
        class_indices_by_image: For each image's short digest, the indices into `stored_classes`
            of the classes that it shows.
        plan: How it was learned. It is not part of `id`.
        renames: The current name of each class that was renamed, by stored name.
    """

    name: str = Field(alias="name")
    id: str = Field(alias="id")
    stored_box_counts: dict[str, int] = Field(alias="boxes")
    class_indices_by_image: dict[str, list[int]] = Field(alias="images")
    plan: GroupPlan = Field(alias="plan")
    renames: dict[str, str] = Field(default={}, alias="renames")

    @property
    def stored_classes(self) -> list[str]:
        """The stored names, sorted."""
        return sorted(self.stored_box_counts)

    @property
    def name_by_stored_name(self) -> dict[str, str]:
        """The current name of every stored class. Joined classes have the same one."""
        return {name: self.renames.get(name, name) for name in self.stored_classes}

    @property
    def is_background(self) -> bool:
        """Whether it has no classes: its images show none of any group's."""
        return not self.stored_box_counts

    @property
    def content_key(self) -> str:
        """Like `id`, but it changes when the group loses a class."""
        return hash_json([self.id, self.stored_classes])

    @property
    def box_counts(self) -> dict[str, int]:
        """The number of learned boxes, by current name."""
        counts = Counter[str]()
        for stored_name, name in self.name_by_stored_name.items():
            counts[name] += self.stored_box_counts[stored_name]
        return dict(counts)

    @property
    def classes(self) -> list[str]:
        """The current class names, sorted."""
        return sorted(self.box_counts)

    @property
    def image_digests(self) -> set[str]:
        """The short digests of the images."""
        return set(self.class_indices_by_image)

    @property
    def image_class_pairs(self) -> set[tuple[str, str]]:
        """Each image's short digest, paired with each class that the image shows."""
        return {(digest, self.renames.get(name, name)) for digest, name in self.stored_pairs}

    @property
    def stored_pairs(self) -> set[tuple[str, str]]:
        """`image_class_pairs` with the stored names."""
        classes = self.stored_classes
        return {
            (image_digest, classes[index])
            for image_digest, indices in self.class_indices_by_image.items()
            for index in indices
        }

    def has_image(self, sample: Sample) -> bool:
        """Return whether it has learned the sample's image, with any labels."""
        return get_short_digest(sample) in self.class_indices_by_image

    def get_image_classes(self, sample: Sample) -> list[str]:
        """Return the stored names of the classes that it has learned in one of its images."""
        classes = self.stored_classes
        return [classes[index] for index in self.class_indices_by_image[get_short_digest(sample)]]

    def with_name(self, name: str) -> Group:
        """Return a copy with another name."""
        return self.model_copy(update={"name": name})

    def with_plan(self, plan: GroupPlan) -> Group:
        """Return a copy with another plan."""
        return self.model_copy(update={"plan": plan})

    def with_renames(self, names: Mapping[str, str]) -> Group:
        """Return a copy with these current names by stored name, and no other renames."""
        renames = {key: names[key] for key in self.stored_classes if names.get(key, key) != key}
        return self.model_copy(update={"renames": renames})

    def without_class(self, class_name: str) -> Group:
        """Return a copy without a current class. It keeps its images, whose rows stay learned."""
        stored_classes = self.stored_classes
        kept_names = [key for key, name in self.name_by_stored_name.items() if name != class_name]
        new_indices = {stored_classes.index(name): index for index, name in enumerate(kept_names)}
        update = {
            "stored_box_counts": {name: self.stored_box_counts[name] for name in kept_names},
            "class_indices_by_image": {
                digest: [new_indices[index] for index in indices if index in new_indices]
                for digest, indices in self.class_indices_by_image.items()
            },
        }
        return self.model_copy(update=update).with_renames(self.renames)

    def is_superseded_by(self, new: Group) -> bool:
        """Return whether `new` has this group's name, and can replace it without a loss."""
        return self.name == new.name and not self.describe_loss(new)

    def describe_loss(self, new: Group) -> str:
        """Describe the classes, images and boxes that `new` lacks. Empty if it lacks none."""
        losses, new_counts = [], new.box_counts
        if class_names := sorted(self.box_counts.keys() - new_counts.keys()):
            losses.append(f"the class(es) {', '.join(class_names)}")
        if image_count := len(self.image_digests - new.image_digests):
            losses.append(f"{image_count} image(s)")
        losses += [
            f"{box_count - new_counts[name]} of its {box_count} {name} box(es)"
            for name, box_count in self.box_counts.items()
            if new_counts.get(name, box_count) < box_count
        ]
        # Boxes in new images can hide the missing labels of old images from the counts.
        if not losses and (pairs := self.image_class_pairs - new.image_class_pairs):
            losses.append(f"labels of {len({digest for digest, _ in pairs})} image(s)")
        return "; ".join(losses)


def build_group(
    name: str, samples: Iterable[Sample], classes: Sequence[str]
) -> tuple[Group, list[Sample]]:
    """Select a group's images: those with a box of `classes`, and those with no box at all.

    Returns:
        The group, and its samples in the order of their digests, with only the boxes of `classes`.
        Its plan is the default input size with one view: `Trainer.plan_group` chooses another.
    """
    index_by_class = {class_name: index for index, class_name in enumerate(sorted(classes))}
    selected = [
        sample.keep_classes(index_by_class)
        for sample in sorted(samples, key=lambda sample: sample.digest)
        if not sample.labels or not index_by_class.keys().isdisjoint(sample.labels)
    ]
    box_counts = count_boxes(selected)
    group = Group(
        name=name,
        id=hash_json([list(index_by_class), [sample.annotation_digest for sample in selected]]),
        boxes={class_name: box_counts[class_name] for class_name in index_by_class},
        images={
            get_short_digest(sample): sorted({index_by_class[label] for label in sample.labels})
            for sample in selected
        },
        plan=GroupPlan.from_side_range(BackboneSettings().side_range),
    )
    return group, selected


def create_default_name(dataset_name: str, classes: Sequence[str]) -> str:
    """Return a short group name that needs no quoting in a shell."""
    name = f"{dataset_name}-{'+'.join(classes[:MAX_CLASSES_IN_NAME]) or 'background'}"
    if omitted_count := len(classes[MAX_CLASSES_IN_NAME:]):
        name += f"+{omitted_count}more-{hash_json(classes)[:4]}"
    return re.sub(r"[^\w+.-]+", "_", name).lstrip("-")


def add_group(groups: Sequence[Group], new: Group, *, is_named: bool, replace: bool) -> list[Group]:
    """Return a model's groups after it learns `new`, which comes last unless they contain it.

    A group with the same images and labels keeps its name, position and renames. It takes
    `new.plan`, and regains any class that was forgotten.

    Args:
        groups: The model's groups.
        new: The group to add, or to replace the group of the same name with.
        is_named: Whether the user chose `new.name`. A default name is numbered if it is taken.
        replace: Replace a group even if it loses classes, images or boxes.

    Raises:
        ModelError: A replaced group would lose something, or some boxes would count twice.
    """
    new = _inherit_renames(groups, new)
    # A default name matches its numbered forms too. Different classes can give the same one.
    name_pattern = re.escape(new.name) + ("" if is_named else r"(-\d+)?")
    same_name_groups = [
        group
        for group in groups
        if re.fullmatch(name_pattern, group.name) and (is_named or group.classes == new.classes)
    ]
    duplicate = next((group for group in groups if group.id == new.id), None)
    if duplicate and (duplicate in same_name_groups or not (is_named and same_name_groups)):
        new = new.with_name(duplicate.name).with_renames(duplicate.renames)
        if duplicate.content_key != new.content_key:
            reject_conflict([group for group in groups if group is not duplicate], new, duplicate)
            log.info("Replacing the group %r, which had lost classes.", duplicate.name)
        elif duplicate.plan == new.plan:
            log.info(
                "The model already has these images and labels, as the group %r.", duplicate.name
            )
        else:
            log.info("Replacing the group %r, which was learned with another plan.", duplicate.name)
        return [new if group is duplicate else group for group in groups]

    replaced = max(
        same_name_groups,
        key=lambda group: (
            len(group.image_class_pairs & new.image_class_pairs),
            len(group.image_digests & new.image_digests),
        ),
        default=None,
    )
    loss = replaced and replaced.describe_loss(new)
    if replaced and loss and not replace:
        if is_named or replaced.image_digests <= new.image_digests:
            raise ModelError(
                f"Replacing the group {replaced.name!r} would lose {loss}. Check for missing "
                "labels, use --replace to accept the loss, or give other images another --group "
                "name. To add or correct only these images, use --update."
            )
        replaced = None
    kept_groups = [group for group in groups if group is not replaced]
    new = new.with_name(replaced.name if replaced else _find_unused_name(new.name, kept_groups))
    reject_conflict(kept_groups, new, replaced)
    if replaced:
        log.info("Replacing the group %r.%s", replaced.name, f" It loses {loss}." if loss else "")
    warn_about_former_names([*kept_groups, new], [new])
    return [*kept_groups, new]


def merge_groups(first: Sequence[Group], second: Sequence[Group]) -> list[Group]:
    """Join two models' groups: drop duplicates, and number different groups that share a name.

    Raises:
        ModelError: A group of only one model and a group of only the other have the same image for
            the same class.
    """
    shared_ids = {group.id for group in first} & {group.id for group in second}
    merged, unshared_groups = list(first), [group for group in first if group.id not in shared_ids]
    for group in second:
        if group.id in shared_ids:
            continue
        if conflict := find_conflict(unshared_groups, group):
            _, description = conflict
            raise ModelError(f"{description} Forget either it or {group.name!r} before merging.")
        if any(group.name == other.name for other in merged):
            name = _find_unused_name(group.name, [*second, *merged])
            log.info("Two different groups are named %r. The second is now %r.", group.name, name)
            group = group.with_name(name)
        merged.append(group)
    return merged


def find_conflict(
    groups: Iterable[Group], new: Group, replaced: Group | None = None
) -> tuple[Group, str] | None:
    """Return a group that has one of `new`'s images for the same class, and a description.

    Args:
        groups: The groups to search.
        new: The group to add.
        replaced: The group that `new` replaces. A join can have made it overlap with another.
    """
    pairs = new.image_class_pairs - (replaced.image_class_pairs if replaced else set())
    stored_pairs = new.stored_pairs - (replaced.stored_pairs if replaced else set())
    names = {*new.stored_box_counts, *new.renames.values()}
    for group in groups:
        if description := _describe_background_conflict(group, new):
            return group, description
        if names.isdisjoint([*group.stored_box_counts, *group.renames.values()]):
            continue
        if shared_pairs := group.image_class_pairs & pairs or group.stored_pairs & stored_pairs:
            image_digests, classes = map(set, zip(*shared_pairs, strict=True))
            return group, (
                f"The group {group.name!r} already has {len(image_digests)} of the same image(s) "
                f"for {', '.join(sorted(classes))}, which would count twice."
            )
    return None


def warn_about_former_names(groups: Sequence[Group], added: Sequence[Group] | None = None) -> None:
    """Warn about each class of `added`, by default of `groups`, that another group has renamed."""
    class_names = {name for group in added or groups for name in group.classes}
    renames = {
        (stored_name, name)
        for group in groups
        for stored_name, name in group.renames.items()
        if stored_name in class_names and stored_name not in group.classes
    }
    for stored_name, name in sorted(renames):
        log.warning(
            "%r was renamed to %r in other images, and is now a separate class. If they are the "
            "same, run that rename again.",
            stored_name,
            name,
        )


def count_training_images(groups: Iterable[Group], samples: Iterable[Sample]) -> int:
    """Return how many of the `samples` are images of `groups`."""
    training_digests = {digest for group in groups for digest in group.class_indices_by_image}
    return sum(get_short_digest(sample) in training_digests for sample in samples)


def describe_data_leakage(groups: Iterable[Group], samples: Sequence[Sample]) -> str | None:
    """Return a warning if some of the `samples` to be scored are training images of `groups`."""
    if leaked_count := count_training_images(groups, samples):
        return (
            f"{leaked_count} of the {len(samples)} scored images are training images of this model."
        )
    return None


def _inherit_renames(groups: Iterable[Group], new: Group) -> Group:
    """Rename the classes of `new` whose labels a group has learned and renamed already."""
    renames: dict[str, str] = {}
    for group in filter(lambda group: group.renames, groups):
        # After two names are swapped, a label may be either the old one or the corrected one.
        names = {name for _, name in group.stored_pairs & new.stored_pairs} - set(group.classes)
        renames |= {name: group.renames[name] for name in names}
    for stored_name, name in sorted(renames.items()):
        log.info("The label %r of these images is the class %r.", stored_name, name)
    return new.with_renames(renames)


def _describe_background_conflict(group: Group, new: Group) -> str | None:
    if not (group.is_background or new.is_background):
        return None
    first_digests, second_digests = (
        item.image_digests if item.is_background else {digest for digest, _ in item.stored_pairs}
        for item in (group, new)
    )
    if image_count := len(first_digests & second_digests):
        role = "as background" if group.is_background else "with boxes"
        return (
            f"The group {group.name!r} already has {image_count} of the same image(s) {role}, and "
            "a background group's image can have no boxes and no second background group."
        )
    return None


def reject_conflict(groups: Iterable[Group], new: Group, replaced: Group | None) -> None:
    """Raise `ModelError` if `find_conflict` finds a group."""
    if conflict := find_conflict(groups, new, replaced):
        conflicting_group, description = conflict
        raise ModelError(
            f"{description} To correct or add some of its images, use --update. To learn that "
            f"group again, use --group {conflicting_group.name!r}, and --replace if it is to lose "
            "classes, images or boxes."
        )


def get_short_digest(sample: Sample) -> str:
    """Return the key of a sample's image in a `Group`."""
    return sample.digest[:SHORT_DIGEST_LENGTH]


def _find_unused_name(name: str, groups: Sequence[Group]) -> str:
    used_names = {group.name for group in groups}
    candidates = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_names)

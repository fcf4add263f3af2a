"""Divide a data set's classes into the groups of a project."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

lazy from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from ciod.datasets import filter_classes, get_class_names, split_classes
from ciod.datasets.protocols import parse_group_sizes
from ciod.errors import DatasetError
from ciod.project.new_classes import exclude_classes
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)


class Grouping(NamedTuple):
    """The classes of each planned group, in learning order, and those that are left out."""

    groups: list[list[str]]
    ignored_classes: list[str]


@dataclass(frozen=True)
class GroupOptions:
    """How to form groups.

    Attributes:
        protocol: The groups' sizes, such as `5+5x3`. None gives one group.
        seed: Shuffles the classes. None sorts them.
        min_images: A class with fewer training images is left out.
        drop_coco: Whether to leave out COCO's classes, as far as `protocol` allows.
        regroup: Whether to replace a project's groups, even if they agree with these options.
    """

    protocol: str | None = None
    seed: int | None = None
    min_images: int = 1
    drop_coco: bool = False
    regroup: bool = False

    def plan_groups(self, image_counts: Mapping[str, int]) -> Grouping:
        """Divide all classes, which `image_counts` maps to their numbers of training images."""
        return self._split_classes(image_counts, self.protocol)

    def plan_appended_groups(
        self,
        image_counts: Mapping[str, int],
        groups: Sequence[Sequence[str]],
        ignored_classes: Iterable[str],
    ) -> Grouping | None:
        """Divide the classes that are neither in `groups` nor ignored.

        Sizes in `protocol` beyond those of `groups` apply to them. Otherwise they form one group.

        Returns:
            None if the options ask for other groups than `groups`.
        """
        sizes = parse_group_sizes(self.protocol) if self.protocol else []
        new_classes = exclude_classes(image_counts, *groups, ignored_classes)
        is_resized = any(size != len(group) for size, group in zip(sizes, groups, strict=False))
        if self.regroup or is_resized or (not new_classes and self._is_reshuffled(sizes, groups)):
            return None
        new_sizes = sizes[len(groups) :]
        if sum(new_sizes) > len(new_classes):
            raise DatasetError(
                f"The protocol {self.protocol!r} adds {sum(new_sizes)} class(es) to the project's "
                f"groups, but {len(new_classes)} are in no group and not in data.ignored_classes."
            )
        new_counts = {name: image_counts[name] for name in new_classes}
        return self._split_classes(new_counts, "+".join(map(str, new_sizes)))

    def _is_reshuffled(self, sizes: list[int], groups: Sequence[Sequence[str]]) -> bool:
        if self.seed is None or not self.protocol or len(sizes) != len(groups):
            return False
        return split_classes(chain(*groups), self.protocol, self.seed) != list(map(sorted, groups))

    def _split_classes(self, image_counts: Mapping[str, int], protocol: str | None) -> Grouping:
        coco_classes = (
            FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"] if self.drop_coco else []
        )
        classes = filter_classes(image_counts, protocol, self.min_images, coco_classes)
        if ignored := sorted(image_counts.keys() - classes):
            log.info("Leaving out %d class(es): %s", len(ignored), ", ".join(ignored))
        groups = split_classes(classes, protocol or str(len(classes)), self.seed) if classes else []
        return Grouping(groups, ignored)


def count_class_images(samples: Iterable[Sample]) -> Counter[str]:
    """Count the images in which each class has a box to learn from."""
    return Counter(name for sample in samples for name in get_class_names([sample]))

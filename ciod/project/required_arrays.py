"""The feature maps that the stage `features` stores, and the images that need each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ciod.backbones.backbone import Backbone
from ciod.engine.extractors import create_feature_extractors, create_training_extractors
from ciod.model.groups import Group
from ciod.networks.extractor import Extractor
from ciod.settings import Settings


@dataclass
class RequiredArray:
    """One extractor, and the images that it must run on.

    Attributes:
        extractor: Computes the array.
        groups: The groups that learn from it.
        is_for_validation: Whether detection reads it, so that the validation images need it.
    """

    extractor: Extractor
    groups: list[Group] = field(default_factory=list)
    is_for_validation: bool = False


def list_required_arrays(
    settings: Settings, backbone: Backbone, groups: Sequence[Group]
) -> dict[str, RequiredArray]:
    """Return each group's views, and every input size in use for validation, by array name."""
    extractors = create_feature_extractors(settings, backbone, (group.plan for group in groups))
    arrays = {
        name: RequiredArray(extractor, is_for_validation=True)
        for name, extractor in extractors.items()
    }
    for group in groups:
        for name, extractor in create_training_extractors(settings, backbone, group.plan).items():
            arrays.setdefault(name, RequiredArray(extractor)).groups.append(group)
    return arrays

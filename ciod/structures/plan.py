"""The choices that are recorded with a group, and the views of an image that they call for."""

from typing import Literal, NamedTuple, Self

from ciod.settings import BackboneSettings, Count, SideLength, SideRange, StrictModel
from ciod.structures.image_inputs import FEATURES

PLAN_VERSION = 3
# Starts the name of each feature map but `FEATURES`. It is a directory under a project's data/.
VIEWS = "views"
# The fields of `GroupPlan` that change no row.
NON_ROW_FIELDS = {"proposal_source"}


class GroupPlan(StrictModel):
    """How a group is learned. An image's rows depend only on the image, its labels and this.

    It is chosen from the group's own samples. The field names are stored. A field that is added
    needs a default, which describes the groups that were learned without it.

    Attributes:
        version: The model format in which the group was learned.
        view_count: The number of views of each image, of which the first is the image itself.
        max_side: An image's long side is scaled down to this many pixels.
        min_side: An image's long side is scaled up to this many pixels.
        crop_factor: An image gives this many crops, times the square root of its box count. With
            0, the group has no second stage.
        crop_digest: Of the weights that summarized the crops.
        warp_count: The number of resampled copies of each image's feature map.
        proposal_source: What `proposals.source=auto` runs for this group. It changes no row. It is
            empty if the group was learned with another source, and DETR then runs.
    """

    version: Count = PLAN_VERSION
    view_count: Count = 1
    max_side: SideLength
    min_side: SideLength
    crop_factor: int = 0
    crop_digest: str = ""
    warp_count: int = 0
    proposal_source: Literal["", "detr", "none"] = ""

    @classmethod
    def from_side_range(cls, side_range: SideRange, view_count: int = 1) -> Self:
        """Create a plan with this `min_side` and `max_side`."""
        return cls(min_side=side_range[0], max_side=side_range[1], view_count=view_count)

    @property
    def side_range(self) -> SideRange:
        """The group's input size: `min_side` and `max_side`."""
        return self.min_side, self.max_side

    @property
    def precedence(self) -> tuple[int | str, ...]:
        """The fields in order. Of two copies of a group, a merge keeps the one that is greater."""
        return tuple(self.model_dump().values())


class View(NamedTuple):
    """A whole image as a backbone receives it. It does not depend on the labels.

    Attributes:
        side_range: The group's input size.
        number: 0 is the image at that size, as in detection. An odd view is flipped left to right.
        scale: A factor on both sides.
        aspect: A factor on the width over the height.
    """

    side_range: SideRange
    number: int = 0
    scale: float = 1
    aspect: float = 1

    @property
    def is_flipped(self) -> bool:
        """Whether left and right are exchanged."""
        return self.number % 2 == 1

    def get_array_name(self, backbone: BackboneSettings) -> str:
        """Return the key of its feature map in `ImageInputs.arrays`, for a model's `backbone`."""
        if self == View(backbone.side_range):
            return FEATURES
        return f"{VIEWS}/side-{format_side_range(self.side_range)}-view-{self.number}"


def format_side_range(side_range: SideRange) -> str:
    """Return an input size as `518-644`, or as `896` if both ends are equal."""
    return "-".join(map(str, sorted(set(side_range))))

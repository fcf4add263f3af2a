"""Convert boxes to pixels of the upright image, from the frame that they were drawn in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ciod.datasets.annotations import Box, ImageAnnotations, LabelFrame
from ciod.errors import DatasetError
from ciod.media.images import TRANSPOSED_ORIENTATIONS, ImageInfo

TOLERANCE_PIXELS = 2  # rounding and imprecise drawing
FRAME_OPTION_HINT = (
    "--label-frame upright if the labelling tool applied the EXIF orientation, or --label-frame "
    "stored if it ignored it (label_frame= in Python, data.label_frame in params.yaml)"
)

type Size = tuple[float, float]


class AmbiguousFrameError(DatasetError):
    """Nothing shows whether boxes were drawn before or after the EXIF orientation was applied."""


@dataclass(frozen=True)
class FrameResolver:
    """Chooses the frame of each image's boxes, using the evidence of a whole split.

    Attributes:
        requested: The user's choice, which overrides all evidence.
        observed: The frames that the stated sizes or the boxes of some images prove.
        has_stale_sizes: Whether some boxes fit their upright image but not its stated size, which
            shows a tool that displays the upright image and writes another size.
    """

    requested: LabelFrame | None
    observed: frozenset[LabelFrame]
    has_stale_sizes: bool

    @classmethod
    def from_images(
        cls, images: Sequence[tuple[ImageAnnotations, ImageInfo]], requested: LabelFrame | None
    ) -> Self:
        """Collect the evidence of a split's images."""
        has_stale_sizes = requested != "stored" and any(
            _fit_in(annotations.boxes, info.size)
            and not _fit_in(annotations.boxes, annotations.stated_size)
            for annotations, info in images
            if annotations.stated_size not in (None, info.size) and annotations.stated_size
            if not annotations.is_normalized
        )
        observed = frozenset(filter(None, (_observe_frame(*image) for image in images)))
        return cls(requested, observed, has_stale_sizes)

    def to_upright(
        self, annotations: ImageAnnotations, info: ImageInfo
    ) -> tuple[list[Box], str | None]:
        """Return the boxes in upright pixels, and a remark on an image whose boxes need one.

        Raises:
            AmbiguousFrameError: The frame is unknown, and changes the boxes.
            CiodError: The stated size has another aspect ratio than the image.
        """
        boxes, stated_size = annotations.boxes, annotations.stated_size
        if not boxes:
            return boxes, None
        is_resized = not annotations.is_normalized and stated_size not in (None, info.size)
        if is_resized and self.has_stale_sizes and _fit_in(boxes, info.size):
            return boxes, "have boxes outside the stated size, which were kept as written"

        frame = self._choose_frame(annotations, info)
        size = info.stored_size if frame == "stored" else info.size
        remark = None
        if annotations.is_normalized:
            boxes = _scale_boxes(boxes, (1, 1), size)
        elif stated_size and stated_size != size:
            if info.orientation in TRANSPOSED_ORIENTATIONS and not _has_same_ratio(
                stated_size, size
            ):
                stated_size = stated_size[::-1]
            if not _has_same_ratio(stated_size, size):
                raise DatasetError(_describe_size_mismatch(annotations, info))
            if stated_size != size:
                boxes = _scale_boxes(boxes, stated_size, size)
                remark = "differ from their stated size; boxes were scaled to the image's real size"

        if frame == "stored":
            remark = "were labelled as stored; boxes were turned with the image's EXIF rotation"
            return _apply_orientation(boxes, info), remark
        if frame is None and not _is_symmetric(boxes, info):
            if not annotations.is_normalized:
                raise AmbiguousFrameError
            # Fractions are YOLO's form, and its trainers apply the orientation.
            remark = (
                "have an EXIF orientation, and their labels are read as upright. If the labelling "
                "tool ignored the orientation, pass --label-frame stored"
            )
        return boxes, remark

    def _choose_frame(self, annotations: ImageAnnotations, info: ImageInfo) -> LabelFrame | None:
        if info.orientation == 1:
            return "upright"
        if frame := self.requested or _observe_frame(annotations, info):
            return frame
        if self.has_stale_sizes:
            return "upright"
        if len(self.observed) == 1 and not annotations.is_normalized:
            return next(iter(self.observed))
        return annotations.tool_frame


def _observe_frame(annotations: ImageAnnotations, info: ImageInfo) -> LabelFrame | None:
    """Return the frame that the labels of an image with a quarter turn prove, if any."""
    if info.size == info.stored_size or annotations.is_normalized:
        return None
    if annotations.is_size_unreliable:
        return annotations.tool_frame
    if annotations.stated_size:
        is_upright = _has_same_ratio(annotations.stated_size, info.size)
        is_stored = _has_same_ratio(annotations.stated_size, info.stored_size)
    else:
        is_upright, is_stored = (
            _fit_in(annotations.boxes, info.size),
            _fit_in(annotations.boxes, info.stored_size),
        )
    if is_upright == is_stored:
        return None
    return "upright" if is_upright else "stored"


def _describe_size_mismatch(annotations: ImageAnnotations, info: ImageInfo) -> str:
    width, height = annotations.stated_size or info.size
    return (
        f"the labels are for a {width:g}x{height:g} image, but {annotations.image.name} is "
        f"{info.width}x{info.height}. It was turned, cropped or stretched since: restore it, or "
        "correct the stated size if the boxes are right."
    )


def _fit_in(boxes: list[Box], size: Size) -> bool:
    width, height = (side + TOLERANCE_PIXELS for side in size)
    return all(box.xyxy[2] <= width and box.xyxy[3] <= height for box in boxes)


def _has_same_ratio(size: Size, other_size: Size) -> bool:
    """Return whether one size is the other resized, to within a pixel a side."""
    error = abs(size[0] * other_size[1] - size[1] * other_size[0])
    return error <= max(sum(size), sum(other_size))


def _is_symmetric(boxes: list[Box], info: ImageInfo) -> bool:
    """Return whether both frames give the same boxes."""
    return sorted(_apply_orientation(boxes, info)) == sorted(boxes)


def _scale_boxes(boxes: list[Box], old_size: Size, new_size: Size) -> list[Box]:
    x_scale, y_scale = new_size[0] / old_size[0], new_size[1] / old_size[1]
    return [
        box._replace(xyxy=(x0 * x_scale, y0 * y_scale, x1 * x_scale, y1 * y_scale))
        for box in boxes
        for x0, y0, x1, y1 in [box.xyxy]
    ]


def _apply_orientation(boxes: list[Box], info: ImageInfo) -> list[Box]:
    """Map boxes from stored to upright pixels: flip none, one or both axes, then swap them."""
    width, height = info.stored_size
    upright_boxes = []
    for box in boxes:
        x0, y0, x1, y1 = box.xyxy
        if info.orientation in (2, 3, 7, 8):
            x0, x1 = width - x1, width - x0
        if info.orientation in (3, 4, 6, 7):
            y0, y1 = height - y1, height - y0
        xyxy = (y0, x0, y1, x1) if info.orientation in TRANSPOSED_ORIENTATIONS else (x0, y0, x1, y1)
        upright_boxes.append(box._replace(xyxy=xyxy))
    return upright_boxes

"""Convert annotations to samples: clip boxes, skip empty ones, merge identical images."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ciod.datasets.annotations import Box, ErrorCollector, ImageAnnotations, LabelFrame
from ciod.datasets.coordinates import FRAME_OPTION_HINT, AmbiguousFrameError, FrameResolver
from ciod.datasets.notes import describe_images, format_paths
from ciod.datasets.parsing.geometry import compute_polygon_bounds
from ciod.datasets.records import BoxCorrection
from ciod.media.images import ImageInfo
from ciod.structures.sample import Sample

_EPSILON_PIXELS = 0.01  # a smaller overhang is not reported, and a thinner box is empty
_SAME_OBJECT_IOU = 0.5


@dataclass
class Cleaner:
    """Creates samples, and records each correction and note."""

    infos: dict[Path, ImageInfo]
    errors: ErrorCollector
    label_frame: LabelFrame | None = None
    corrections: list[BoxCorrection] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def create_samples(self, split: str, entries: list[ImageAnnotations]) -> list[Sample]:
        """Return one sample for each distinct image, sorted by path."""
        remarks: dict[str, list[Path]] = defaultdict(list)
        images = list(self._select_images(split, entries, remarks))
        resolver = FrameResolver.from_images(images, self.label_frame)
        ambiguous: list[Path] = []
        copies: dict[str, list[tuple[Path, list[Box]]]] = defaultdict(list)
        for entry, info in images:
            with self.errors.collect(entry.origin):
                try:
                    boxes, remark = resolver.to_upright(entry, info)
                except AmbiguousFrameError:
                    ambiguous.append(entry.image)
                    continue
                boxes = list(self._clean_boxes(boxes, info, split, str(entry.origin)))
                copies[info.digest].append((entry.image, boxes))
                if remark:
                    remarks[remark].append(entry.image)
                if entry.origin is None:
                    remarks["have no label file, and count as background"].append(entry.image)
        if ambiguous:
            self.errors.append(
                f"{len(ambiguous)} image(s) have an EXIF orientation, and their labels do not show "
                f"whether it was applied: {format_paths(ambiguous)}. Pass {FRAME_OPTION_HINT}."
            )

        samples = []
        for group in copies.values():
            path, *duplicates = sorted((path for path, _ in group), key=str)
            versions = [boxes for _, boxes in group]
            samples.append(_create_sample(path, self.infos[path], _merge_boxes(versions)))
            if duplicates:
                differ = len({tuple(sorted(boxes)) for boxes in versions}) > 1
                outcome = "their differing labels were joined" if differ else "count once"
                remarks[f"are byte-identical to another, and {outcome}"] += duplicates
        self.notes += [describe_images(split, remark, paths) for remark, paths in remarks.items()]
        return sorted(samples, key=lambda sample: str(sample.path))

    def _select_images(
        self, split: str, entries: list[ImageAnnotations], remarks: dict[str, list[Path]]
    ) -> Iterator[tuple[ImageAnnotations, ImageInfo]]:
        """Yield the usable entries, with each box's corners in ascending order."""
        images_with_boxes = {entry.image for entry in entries if entry.boxes}
        for entry in entries:
            if not (info := self.infos.get(entry.image)):
                continue
            origin = str(entry.origin)
            self.corrections += [
                BoxCorrection("skipped", kind, split, origin) for kind in entry.skipped
            ]
            if info.is_visualization:
                remarks["were drawn by `ciod detect`, and are left out"].append(entry.image)
            elif entry.skipped and not entry.boxes:  # it may show objects, so it is not background
                if entry.image not in images_with_boxes:
                    remarks["have skipped annotations and no box, and are left out"].append(
                        entry.image
                    )
            else:
                entry.boxes = [
                    Box(box.label, compute_polygon_bounds(box.xyxy), box.crowd, box.difficult)
                    for box in entry.boxes
                ]
                yield entry, info

    def _clean_boxes(
        self, boxes: list[Box], info: ImageInfo, split: str, origin: str
    ) -> Iterator[Box]:
        seen = set()
        for box in boxes:
            x0, y0, x1, y1 = box.xyxy
            clipped = max(x0, 0), max(y0, 0), min(x1, info.width), min(y1, info.height)
            short_side, long_side = sorted((x1 - x0, y1 - y0))
            key = box.label, box.crowd, box.difficult, *(round(value, 2) for value in clipped)
            if short_side < _EPSILON_PIXELS or long_side < 1 - _EPSILON_PIXELS:
                reason = "zero size"  # a stray click
            elif min(clipped[2] - clipped[0], clipped[3] - clipped[1]) < _EPSILON_PIXELS:
                reason = "outside the image"
            elif key in seen:
                reason = "duplicate"
            else:
                seen.add(key)
                if max(-x0, -y0, x1 - info.width, y1 - info.height) > _EPSILON_PIXELS:
                    self.corrections.append(
                        BoxCorrection("clipped", "past the edge", split, origin)
                    )
                yield box if clipped == box.xyxy else box._replace(xyxy=clipped)
                continue
            self.corrections.append(BoxCorrection("skipped", reason, split, origin))


def _merge_boxes(versions: list[list[Box]]) -> list[Box]:
    """Return each object that any copy of an image labels, independently of their order."""
    if len(versions) == 1:
        return versions[0]
    merged, *others = sorted(map(sorted, versions), key=lambda boxes: (-len(boxes), boxes))
    for boxes in others:
        merged += [box for box in boxes if not any(_is_same_object(box, kept) for kept in merged)]
    return merged


def _is_same_object(a: Box, b: Box) -> bool:
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = a.xyxy, b.xyxy
    overlap = max(0, min(ax1, bx1) - max(ax0, bx0)) * max(0, min(ay1, by1) - max(ay0, by0))
    union = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - overlap
    return a.label == b.label and overlap >= _SAME_OBJECT_IOU * union


def _create_sample(path: Path, info: ImageInfo, boxes: list[Box]) -> Sample:
    return Sample(
        path=path,
        digest=info.digest,
        width=info.width,
        height=info.height,
        boxes=np.array([box.xyxy for box in boxes], np.float32).reshape(-1, 4),
        labels=tuple(box.label for box in boxes),
        crowd=np.array([box.crowd for box in boxes], bool),
        difficult=np.array([box.difficult for box in boxes], bool),
    )

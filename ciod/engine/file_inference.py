"""Detect in image files, video files and directories, and write the records and visualizations."""

import itertools
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from ciod.engine.video_inference import DetectImages, detect_in_video
from ciod.errors import DatasetError
from ciod.media.images import find_images, load_image
from ciod.media.video import is_image_or_video, is_video
from ciod.reporting.annotated_video import open_annotated_video
from ciod.reporting.detection_file import DetectionFile, print_detections
from ciod.reporting.detection_formats import Record
from ciod.reporting.visualization import (
    get_visualization_paths,
    is_visualization_in,
    save_visualization,
)
from ciod.runtime.dvc_outputs import reject_stage_outputs


@dataclass
class FileResults:
    """The outcome of `detect_in_files`.

    Attributes:
        file_count: The number of input files.
        image_count: The number of readable images.
        frame_count: The number of video frames that were processed.
        label_counts: The number of detections of each label.
        errors: One for each file that is unreadable, in whole or in part.
    """

    file_count: int
    image_count: int = 0
    frame_count: int = 0
    label_counts: Counter[str] = field(default_factory=Counter)
    errors: list[DatasetError] = field(default_factory=list)

    def format_summary(self) -> str:
        """Return one sentence with the counts."""
        labels = ", ".join(f"{count} {label}" for label, count in self.label_counts.most_common())
        counts = {"image(s)": self.image_count, "video frame(s)": self.frame_count}
        inputs = " and ".join(f"{count} {unit}" for unit, count in counts.items() if count)
        return f"Found {labels or 'nothing'} in {inputs}."

    def raise_errors(self) -> None:
        """Raise one `DatasetError` that lists the unreadable files, if there are any."""
        if self.errors:
            lines = "".join(f"\n  {error}" for error in self.errors)
            raise DatasetError(
                f"{len(self.errors)} of {self.file_count} file(s) cannot be read:{lines}"
            )


def detect_in_files(
    detect_images: DetectImages,
    input_paths: Sequence[Path],
    *,
    output_path: Path | None = None,
    overwrite: bool = False,
    draw_directory: Path | None = None,
    stride: int = 1,
) -> FileResults:
    """Detect in every readable image and frame. The output paths are checked before any detection.

    Args:
        detect_images: Returns the detections or the error of each image, in order.
        input_paths: Image and video files, and directories to search for them.
        output_path: The JSON, JSON Lines or CSV file to write. None prints JSON.
        overwrite: Replace `output_path` even if ciod did not write it.
        draw_directory: Where to write a copy of each image and video with its boxes.
        stride: Of a video, use the frames whose index is a multiple of this.

    Raises:
        DatasetError: No image or frame is readable. Nothing is written then.
        CiodError: An output would replace a user's file or the output of a DVC stage.
    """
    paths = find_images(input_paths, is_image_or_video)
    visualization_paths = {}
    if draw_directory:
        # An earlier run may have drawn into one of the input directories.
        paths = [path for path in paths if not is_visualization_in(path, draw_directory)] or paths
        destinations = get_visualization_paths(paths, draw_directory)
        reject_stage_outputs(*destinations)
        visualization_paths = dict(zip(paths, destinations, strict=True))
    output_file = DetectionFile(output_path, overwrite) if output_path else None
    if output_file:
        reject_stage_outputs(output_file.path)
        output_file.check_path()

    job = _FileJob(detect_images, visualization_paths, stride, FileResults(len(paths)))
    with closing(job.generate_records(paths)) as remaining_batches:
        # An earlier output is kept until there is a result to replace it with.
        if not (first_batches := list(itertools.islice(remaining_batches, 1))):
            job.results.raise_errors()
        batches = itertools.chain(first_batches, remaining_batches)
        if output_file:
            output_file.write_records(batches, has_frames=any(map(is_video, paths)))
        else:
            print_detections(batches)
    return job.results


@dataclass(frozen=True)
class _FileJob:
    """Yields the records of each image and frame, while it draws them and updates `results`."""

    detect_images: DetectImages
    visualization_paths: Mapping[Path, Path]
    stride: int
    results: FileResults

    def generate_records(self, paths: Sequence[Path]) -> Generator[list[Record]]:
        for are_videos, consecutive_paths in itertools.groupby(paths, is_video):
            if are_videos:
                for path in consecutive_paths:
                    yield from self._process_video(path)
            else:
                yield from self._process_images(list(consecutive_paths))

    def _process_images(self, paths: Sequence[Path]) -> Iterator[list[Record]]:
        for path, outcome in zip(paths, self.detect_images(paths), strict=True):
            if isinstance(outcome, DatasetError):
                self.results.errors.append(outcome)
                continue
            self.results.image_count += 1
            self.results.label_counts.update(outcome.labels)
            if self.visualization_paths:
                save_visualization(load_image(path), outcome, self.visualization_paths[path])
            yield outcome.to_records(str(path))

    def _process_video(self, path: Path) -> Iterator[list[Record]]:
        destination = self.visualization_paths.get(path)
        with open_annotated_video(destination) if destination else nullcontext() as append_frame:
            try:
                for frame, detections in detect_in_video(self.detect_images, path, self.stride):
                    self.results.frame_count += 1
                    self.results.label_counts.update(detections.labels)
                    if append_frame:
                        append_frame(frame, detections)
                    position = {"frame": frame.index, "time": frame.time}
                    yield [record | position for record in detections.to_records(str(path))]
            except DatasetError as error:
                # The original's traceback would keep the decoder and its frames alive.
                self.results.errors.append(DatasetError(*error.args))

"""`pictures`: draw the only outputs with image pixels, which never leave this machine."""

from collections.abc import Sequence

import numpy as np

from ciod.media.images import load_image
from ciod.project import paths
from ciod.project.workspace import Workspace
from ciod.reporting.gallery import Crop
from ciod.reporting.visualization import save_visualization
from ciod.runtime.filesystem import read_json, write_bytes, write_json
from ciod.settings import MIN_SCORE
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

PICTURE_COUNT = 12


def write_picture_list(
    crops: Sequence[Crop], samples: Sequence[Sample], detections: Sequence[Detections]
) -> None:
    """Describe the crops and the first samples' detections in a file that holds no pixels."""
    selected = (image_detections.above(MIN_SCORE) for image_detections in detections)
    arrays_by_image = {
        sample.digest: [shown.boxes.tolist(), shown.class_ids.tolist(), shown.scores.tolist()]
        for sample, shown in zip(samples[:PICTURE_COUNT], selected, strict=False)
    }
    content = {"crops": crops, "classes": detections[0].classes, "detections": arrays_by_image}
    write_json(paths.PICTURE_LIST, content)


def draw_pictures(workspace: Workspace) -> None:
    """Write the report's crops and the pictures of detections that the picture list describes."""
    content = read_json(paths.PICTURE_LIST)
    image_paths = {sample.digest: sample.path for sample in workspace.read_samples("validation")}
    paths.CROPS.mkdir(parents=True, exist_ok=True)
    for crop in map(Crop._make, content["crops"]):
        write_bytes(paths.CROPS / crop.file_name, crop.encode_jpeg(image_paths[crop.image_digest]))
    for number, (digest, (boxes, class_ids, scores)) in enumerate(content["detections"].items(), 1):
        arrays = np.array(boxes).reshape(-1, 4), np.array(class_ids, int), np.array(scores)
        detections = Detections(*arrays, content["classes"])
        output_path = paths.DETECTIONS / f"{number:02}.jpg"
        save_visualization(load_image(image_paths[digest]), detections, output_path)

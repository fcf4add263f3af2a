"""The pipeline on a large synthetic data set, with a tiny random backbone and no crops.

python benchmarks/scale.py IMAGES CLASSES
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import measure_command
from PIL import Image

from ciod.project.params import read_yaml, write_yaml
from ciod.reporting.tables import format_table
from ciod.runtime.filesystem import get_directory_size

IMAGE_SIDE = 56
VALIDATION_FRACTION = 0.02
STAGES_AFTER_INDEX = "features", "raves", "heads", "candidates", "model", "evaluate"
# It runs in a subprocess, because a child's peak memory includes its parent's.
SAVE_BACKBONE = """
from transformers import Dinov2Config, Dinov2Model
sizes = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=56)
Dinov2Model(Dinov2Config(**sizes)).save_pretrained("../backbone")
"""


def write_dataset(directory: Path, image_count: int, class_count: int) -> None:
    """Write YOLO format, which has the most files. An image has one box, in its class's color."""
    random = np.random.default_rng(0)
    colors, box_side = random.integers(0, 256, (class_count, 3)), IMAGE_SIDE // 2
    for index in range(image_count):
        split = directory / ("val" if index < VALIDATION_FRACTION * image_count else "train")
        split.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(100, 140, (IMAGE_SIDE, IMAGE_SIDE, 3), dtype=np.uint8)
        x, y = random.integers(0, box_side, 2)
        pixels[y : y + box_side, x : x + box_side] = colors[index % class_count]
        Image.fromarray(pixels).save(split / f"{index}.jpg")
        center = f"{x / IMAGE_SIDE + 0.25} {y / IMAGE_SIDE + 0.25}"
        (split / f"{index}.txt").write_text(f"{index % class_count} {center} 0.5 0.5")
    names = [f"class {index}" for index in range(class_count)]
    config = {"train": "train", "val": "val", "names": names}
    (directory / "data.yaml").write_text(json.dumps(config))


def main(image_count: int, class_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_dataset(Path(directory, "dataset"), image_count, class_count)
        (project := Path(directory, "project")).mkdir()
        measure = partial(measure_command, cwd=project)
        measure("python", "-c", SAVE_BACKBONE)
        measure("ciod", "init", "--data", "../dataset", "--groups", f"{class_count // 2}x2")
        params = read_yaml(project / "params.yaml")
        params["backbone"].update(weights="../backbone", min_side=70, max_side=70)
        params["proposals"]["source"], params["crops"]["enabled"] = "none", False
        params["learning"]["max_views"] = 1
        write_yaml(project / "params.yaml", params)

        runs = {"index": measure("dvc", "repro", "proposals")}
        for stage in STAGES_AFTER_INDEX:
            runs[stage] = measure("dvc", "repro", "--single-item", stage)
        total_seconds = sum(run.seconds for run in runs.values())
        runs["no change"] = min(measure("dvc", "repro") for _ in range(3))
        rows = [[name, f"{run.seconds:.1f}", f"{run.gigabytes:.2f}"] for name, run in runs.items()]
        print(f"{image_count} images, {class_count} classes: {total_seconds:.0f} s in all")
        print(format_table(["stage", "s", "GB"], rows))
        index_size = get_directory_size(project / "data/index")
        print(f"index: {index_size / image_count:.0f} bytes an image\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

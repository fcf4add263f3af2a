"""Small data sets, small networks, and a command runner."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ciod.methods.ridge.config import RidgeConfig
from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.training.config import PlanConfig
from ciod.structures.sample import Sample

REPOSITORY_ROOT = Path(__file__).parent.parent
COLORS = ["red", "green", "blue", "yellow"]
NARROW_CONFIG = RidgeConfig(
    FeatureConfig(
        dense_random_count=64,
        embedding_random_count=32,
        edge_random_count=32,
        shape_random_count=32,
    ),
    crop=CropConfig(
        crop_side=64,
        profile_width=16,
        center_width=8,
        pooled_width=32,
        layout_channels=8,
        side_random_count=128,
        token_width=16,
        token_random_count=16,
        class_random_count=32,
    ),
    plan=PlanConfig(max_crop_factor=8),
)
FIRST_STAGE_ONLY = {"learning.max_views": 1, "crops.enabled": False}
# The full heads, with few crops for each real image.
FEW_CROPS_CONFIG = RidgeConfig(plan=PlanConfig(max_crop_factor=2))


def write_shapes(directory, train=range(12), val=range(100, 104)):
    """Write a YOLO data set of colored squares, with one image for each seed.

    An image shows two consecutive `COLORS`. That of seed 11 is background.
    """
    for split, seeds in (("train", train), ("val", val)):
        for seed in seeds:
            random = np.random.RandomState(seed)
            image = Image.fromarray(random.randint(60, 120, (84, 112, 3), dtype=np.uint8))
            lines = []
            for index in range(2 * (seed != 11)):
                x, y, side = 56 * index + random.randint(14), *random.randint(20, 40, 2)
                label = (seed + index) % len(COLORS)
                ImageDraw.Draw(image).rectangle([x, y, x + side, y + side], COLORS[label])
                box = np.array([x + side / 2, y + side / 2, side, side]) / ([112, 84] * 2)
                lines.append(" ".join(map(str, [label, *box])))
            for subdirectory in ("images", "labels"):
                (directory / split / subdirectory).mkdir(parents=True, exist_ok=True)
            image.save(directory / split / "images" / f"{seed}.png")
            (directory / split / "labels" / f"{seed}.txt").write_text("\n".join(lines))
    has_val = (directory / "val").exists()
    (directory / "data.yaml").write_text(
        "train: train/images\n" + "val: val/images\n" * has_val + f"names: {COLORS}\n"
    )
    return directory


def write_voc_subset(source, directory, train, val):
    """Copy these slices of a VOC data set's splits into a new data set."""
    for name in ("ImageSets/Main", "JPEGImages", "Annotations"):
        (directory / name).mkdir(parents=True)
    for split, indices in (("train", train), ("val", val)):
        names = (source / f"ImageSets/Main/{split}.txt").read_text().split()[indices]
        (directory / f"ImageSets/Main/{split}.txt").write_text("\n".join(names))
        for name in names:
            for relative_path in (f"JPEGImages/{name}.jpg", f"Annotations/{name}.xml"):
                shutil.copyfile(source / relative_path, directory / relative_path)
    return directory


def create_sample(name, boxes=(), labels=(), crowd=None, difficult=None, size=(100, 100)):
    flags = (np.array(mask or [False] * len(labels), bool) for mask in (crowd, difficult))
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return Sample(
        Path(f"{name}.png"), str(name).ljust(64, "_"), *size, boxes, tuple(labels), *flags
    )


def save_random_resnet(directory, seed=0):
    import torch
    from safetensors.torch import save_file
    from torchvision.models import resnet18

    torch.manual_seed(seed)
    directory.mkdir(exist_ok=True)
    save_file(resnet18().state_dict(), directory / "model.safetensors")
    return directory


def save_tiny_dinov2(directory, seed=0, **config_overrides):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    Dinov2Model(Dinov2Config(image_size=56, **sizes | config_overrides)).save_pretrained(directory)
    return directory


def format_set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def run_command(*command, cwd=None, expect_success=True, **variables):
    """Run a program with additional environment `variables`, and check that it has no traceback.

    `expect_success=None` accepts any exit status. The result's `output` joins both streams.
    """
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
    )
    result.output = result.stdout + result.stderr
    assert expect_success in (None, result.returncode == 0), result.output
    assert "Traceback" not in result.output, result.output
    return result

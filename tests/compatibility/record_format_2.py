"""Record a model of format 2 as `format-2.tar.xz`. Run it from a checkout of commit 17f8ba0:

    PYTHONPATH=. python record_format_2.py ARCHIVE

The crop network is too large to include, so the detections are the first stage's.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from ciod import Detector
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.model.state import Model
from ciod.settings import Settings
from tests.support import NARROW_CONFIG, save_random_resnet, save_tiny_dinov2, write_shapes

IMAGE = "shapes/val/images/100.png"
SETTINGS = {
    "backbone.min_side": 112,
    "backbone.max_side": 112,
    "proposals.source": "none",
    "learning.max_views": 1,
}


def record_model():
    save_tiny_dinov2(Path("backbone"))
    Path("resnet").mkdir()
    save_random_resnet(Path("resnet"))
    write_shapes(Path("shapes"), train=[0], val=[100])
    # With this many boxes, some strata are stored as sums.
    write_shapes(Path("dense"), train=[2], val=[])
    lines = [f"2 {(x + 1) / 11} {(y + 1) / 9} 0.15 0.2" for x in range(10) for y in range(8)]
    Path("dense/train/labels/2.txt").write_text("\n".join(lines))

    # `Detector.configure` would make the paths of the weights absolute.
    values = Settings().apply_overrides(SETTINGS).model_dump()
    values["backbone"]["weights"], values["crops"]["weights"] = "backbone", "resnet"
    detector = Detector()
    detector._model = Model(Settings.parse(values, "Settings"))
    detector.learn("shapes", group="rows").learn("dense", group="sums").rename("red", "crimson")
    values["crops"]["enabled"] = False
    detector._model = detector._model.with_settings(Settings.parse(values, "Settings"))
    detector.save("model")
    records = detector.detect(IMAGE, min_score=0).to_records(IMAGE)
    Path("detections.json").write_text(json.dumps(records))


def main(archive_path):
    os.environ["CIOD_CACHE_GB"] = "0"
    with tempfile.TemporaryDirectory() as directory, RIDGE_CONFIG.set(NARROW_CONFIG):
        os.chdir(directory)
        record_model()
        with tarfile.open(archive_path, "w:xz", preset=9) as archive:
            for name in ("backbone", "shapes", "model", "detections.json"):
                archive.add(
                    name, filter=lambda member: member.replace(uname="", gname="", deep=False)
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())

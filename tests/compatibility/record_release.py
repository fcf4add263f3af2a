"""Record the files of release 0.1.0 as `release-0.1.0.tar.xz`.

Run it with the Python 3.11 environment of commit ca43d43, from that checkout's root:

    PYTHONPATH=. python record_release.py ARCHIVE

Weights are named by the relative path `backbone`, so tests run inside the unpacked directory.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from ciod import Detector
from ciod.backbones import Backbone, clip_meanings
from ciod.model.state import Model
from ciod.proposals import Proposer
from ciod.settings import Settings
from tests.pipeline.projects import Project
from tests.support import save_tiny_dinov2, write_shapes

TINY = {"backbone.min_side": 112, "backbone.max_side": 112, "proposals.source": "none"}
SETUPS = {
    "default": TINY,
    "anchors": TINY | {"proposals.source": "anchors", "proposals.boxes": 30},
    "dissertation": TINY
    | {
        "proposals.source": "edge_boxes",
        "proposals.side": 128,
        "classifier.method": "dissertation",
    },
}
IMAGE = "shapes/val/images/100.png"


def create_detector(overrides):
    """`Detector.configure` would make the path of the weights absolute."""
    values = Settings().changed(overrides).model_dump()
    values["backbone"]["weights"] = "backbone"
    detector = Detector()
    detector._model = Model(Settings.parse(values, "Settings"))
    return detector


def write_detections(detector, path):
    Path(path).write_text(json.dumps(detector.detect(IMAGE, min_score=0).to_records(IMAGE)))


def record_setup(name, overrides):
    detector = create_detector(overrides)
    detector.learn("shapes", classes=["red"], group="first")
    Path(name).mkdir()
    write_detections(detector, f"{name}/first-detections.json")
    detector.learn("shapes", classes=["green"], group="second")
    detector.save(f"{name}/model")
    detector.export(f"{name}/export")
    write_detections(detector, f"{name}/detections.json")
    detector.evaluate("shapes")
    return {name: each.fingerprint for name, each in detector._extractors.items()}


def record_dense_model():
    """A class with more boxes than twice the token width is stored as sums, not as rows."""
    write_shapes(Path("dense-data"), train=[0], val=[])
    lines = [f"2 {(x + 1) / 11} {(y + 1) / 9} 0.15 0.2" for x in range(10) for y in range(8)]
    Path("dense-data/train/labels/0.txt").write_text("\n".join(lines))
    detector = create_detector(TINY).learn("dense-data", group="dense")
    detector.save("dense/model")
    write_detections(detector, "dense/detections.json")


def record_hub_model():
    """An export on the default backbone, which pins the digest of its hub weights."""
    detector = Detector(proposals="none").learn("shapes", classes=["red"])
    detector.export("hub/export")
    write_detections(detector, "hub/detections.json")
    settings = Settings()
    return {
        "features": Backbone(settings.backbone).fingerprint,
        "proposals": Proposer(settings.proposals).fingerprint,
        "meanings": clip_meanings(None).fingerprint,
    }


def record_project():
    overrides = TINY | {"backbone.weights": "../backbone"}
    project = Project.create(Path("project"), "shapes", "1+1", overrides)
    project.dvc("repro")
    # These hold absolute paths, or copies of the outputs.
    for name in (".git", ".dvc/tmp", ".dvc/cache", "data/memory", "data/costs", "data/model"):
        shutil.rmtree(project.folder / name, ignore_errors=True)
    for directory in list(project.folder.rglob("__pycache__")):
        shutil.rmtree(directory)


def reset_owner(member):
    member.uname = member.gname = ""
    return member


def main(archive_path):
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        save_tiny_dinov2(Path("backbone"))
        write_shapes(Path("shapes"), train=[0], val=[100, 101])
        write_shapes(Path("more-shapes"), train=[2], val=[])
        os.environ["CIOD_CACHE"] = str(Path("cache").absolute())
        fingerprints = {name: record_setup(name, each) for name, each in SETUPS.items()}
        os.environ["CIOD_CACHE_GB"] = "0"
        record_dense_model()
        fingerprints["hub"] = record_hub_model()
        Path("fingerprints.json").write_text(json.dumps(fingerprints))
        record_project()
        with tarfile.open(archive_path, "w:xz", preset=9) as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=reset_owner)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())

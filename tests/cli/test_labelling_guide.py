"""The commands of docs/labelling.md, on colored squares that stand for its classes."""

import json
import re
import shlex

from PIL import Image

from ciod import Detector
from ciod.datasets import read_dataset
from tests.support import COLORS, REPOSITORY_ROOT, format_set_options, write_shapes

CLASSES = ["fish", "shark", "starfish", "stingray"]  # the tiny backbone misses blue


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_the_guide_runs(run_cli, tiny_settings, tmp_path, caplog):
    write_shapes(tmp_path / "labelled")
    write_shapes(tmp_path / "corrected", range(20, 24), [])
    write_shapes(tmp_path / "fixed", [0], [])
    (tmp_path / "fixed/train/labels/0.txt").write_text("0 0.2 0.5 0.2 0.3")
    for name in ("labelled", "corrected", "fixed"):
        replace_text(tmp_path / name / "data.yaml", str(COLORS), str(CLASSES))
    write_shapes(tmp_path / "unlabelled", range(20, 42), [])
    (tmp_path / "photos").symlink_to("unlabelled/train/images")
    (tmp_path / "others").mkdir()
    Image.new("RGB", (112, 84), "purple").save(tmp_path / "others/purple.png")

    guide = (REPOSITORY_ROOT / "docs/labelling.md").read_text()
    first, *others = map(shlex.split, re.findall("^ciod (.*)", guide, re.MULTILINE))
    run_cli(*first, *format_set_options(tiny_settings))
    for arguments in others:
        result = run_cli(*arguments)
        if "--update" in arguments:
            assert "'round-1' has 0 new, 1 corrected" in result.stderr + caplog.text
        if arguments[0] == "rename":
            replace_text(tmp_path / "labelled/data.yaml", *arguments[2:])

    assert len(read_dataset("proposed").get_train_samples()) == 20
    detector = Detector.load("tank.export")
    assert list(detector.groups) == ["round-1", "round-2", "others"]
    assert sorted(detector.thresholds) == detector.classes == ["fish", "ray", "shark"]
    records = json.loads((tmp_path / "boxes.json").read_text())
    assert {record["label"] for record in records} == {"fish", "ray"}

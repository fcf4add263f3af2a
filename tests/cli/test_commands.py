"""What holds for all commands, and the commands that neither learn nor detect."""

import contextlib
import json
import re
import shutil
import sys

import pytest
from PIL import Image

from ciod.backbones.backbone import Backbone
from ciod.cli import COMMANDS
from ciod.project.dataset_index import index_dataset
from ciod.project.workspace import load_workspace
from ciod.settings import Settings
from tests.datasets import builders
from tests.support import REPOSITORY_ROOT, format_set_options, run_command


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


def test_version_matches_the_changelog(run_cli):
    name, version = run_cli("--version").stdout.split()
    headings = re.findall("^## (.*)", (REPOSITORY_ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert (name, version) == ("ciod", headings[0])


@pytest.mark.parametrize("command", [*COMMANDS, "cache info", "cache prune"])
def test_every_command_and_option_is_documented(run_cli, command):
    manual = "".join(path.read_text() for path in (REPOSITORY_ROOT / "docs").glob("*.md"))
    assert f"`ciod {command}" in (REPOSITORY_ROOT / "docs/commands.md").read_text()
    options = set(re.findall(r"--[\w-]+", run_cli(*command.split(), "--help").stdout))
    assert options - set(re.findall(r"--[\w-]+", manual)) <= {"--help"}


def test_cache_prune_frees_what_cache_info_reports(
    run_cli, tiny_settings, shapes_dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("CIOD_CACHE", cache_directory := str(tmp_path / "cache"))

    def get_cache_size():
        return json.loads(run_cli("cache", "info", "--json").stdout)[cache_directory]["bytes"]

    run_cli("learn", "model", shapes_dataset, *format_set_options(tiny_settings))
    assert get_cache_size() > 0
    run_cli("cache", "prune")
    assert get_cache_size() == 0


def test_data_options_reach_every_command_that_reads_labels(run_cli, tiny_settings, tmp_path):
    files = {}
    for split, color in [("train", "red"), ("val", "blue")]:
        image = Image.new("RGB", (100, 50), color)
        image.getexif()[0x0112] = 3
        files |= {
            f"photos/{split}/1.png": image,
            f"export/{split}/1.xml": builders.create_voc(builders.CAT),
        }
    data = shutil.make_archive("export", "zip", builders.write_files(tmp_path, files) / "export")
    for arguments in [
        ("inspect", data),
        ("convert", data, "--out", "converted", "--format", "coco"),
        ("learn", "model", data, *format_set_options(tiny_settings)),
        ("evaluate", "model", data),
        ("init", "project", "--data", data),
    ]:
        assert "with --images" in run_cli(*arguments, expect_success=False).stderr
        arguments += ("--images", "photos")
        assert "Pass --label-frame" in run_cli(*arguments, expect_success=False).stderr
        run_cli(*arguments, "--label-frame", "stored")
    assert (tmp_path / "converted/val/_annotations.coco.json").exists()
    with contextlib.chdir("project"):
        backbone = Backbone(Settings().apply_overrides(tiny_settings).backbone)
        index_dataset(workspace := load_workspace(), backbone, code_hash="")
        (sample,) = workspace.read_samples("train")
    assert (sample.path, builders.get_boxes(sample)) == (
        tmp_path / "photos/train/1.png",
        [("cat", 70, 10, 90, 40)],
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn model DATA --classes bleu", "Did you mean 'blue'"),
        ("learn model DATA --classes red", "--group 'first'"),
        ("learn model DATA --classes blue --proposals detr", "proposals.source=none"),
        ("learn model nowhere", "nowhere"),
        ("learn new DATA -S ppca.ncp=3", "Did you mean 'ppca.npc'"),
        ("learn new DATA -S ppca.npc=-1", "ppca.npc"),
        ("learn new DATA --proposals yolo", "'grounding_dino'"),
        ("learn DATA DATA", "not a ciod model"),
        ("forget model frist", "Did you mean 'first'"),
        ("forget model red", "For the class, use --class"),
        ("forget model --class red --class gren", "Did you mean 'green'"),
        ("forget model", "either a GROUP or --class"),
        ("rename model rde crimson", "no class 'rde'"),
        ("forget nothing first", "nothing: no such model"),
        ("configure model anchors.lambda=5", "anchors.lambda cannot change"),
        ("detect model nothing.jpg", "nothing.jpg"),
        ("detect model DATA --min-score 50 --out new/boxes.json", "between 0 and 1"),
        ("detect model DATA --out model", "--out"),
        ("detect model DATA --out model/model.json", "model/model.json"),
        ("detect model DATA/data.yaml --out boxes.json", "data.yaml: not an image"),
        ("detect model DATA --out boxes.txt", ".json, .jsonl, .csv"),
        ("detect model DATA --out boxes --overwrite", ".json, .jsonl, .csv"),
        ("detect model DATA/data.yaml --out new/boxes.csv", "data.yaml: not an image"),
        ("detect model DATA --classes red,gren", "Did you mean 'green'"),
        ("detect model DATA --classes ,", "list of classes is empty"),
        ("calibrate model", "either DATA or --reset"),
        ("calibrate model DATA --precision 90", "precision must be above 0 and at most 1"),
        ("calibrate model DATA --precision 0.9 --recall 0.9", "not both"),
        ("export model model", "not an export"),
        ("merge new model", "two or more"),
        ("merge DATA model model", "not a ciod model"),
        ("evaluate model DATA --split tset", "no split 'tset'"),
    ],
)
def test_an_error_names_the_cause_and_changes_nothing(
    run_cli, model_path, shapes_dataset, tmp_path, command, message
):
    expected_times = get_modification_times(tmp_path)
    result = run_cli(*command.replace("DATA", str(shapes_dataset)).split(), expect_success=False)
    assert message in result.stderr
    assert (result.stdout, get_modification_times(tmp_path)) == ("", expected_times)


def test_no_command_writes_to_a_stage_output(run_cli, model_path, shapes_dataset, tmp_path):
    shutil.copyfile(REPOSITORY_ROOT / "dvc.yaml", tmp_path / "dvc.yaml")
    shutil.copytree(model_path, tmp_path / "data/model")
    expected_times = get_modification_times(tmp_path)
    for command in (
        "export model data/model/small",
        "evaluate model DATA --report reports/index.html",
        "detect model DATA --out reports/metrics.json --overwrite",
        "detect model DATA --draw reports/detections",
        "init data/model/project --data DATA",
        "learn data/model DATA --classes blue",
        "forget data/model first",
        "configure data/model ppca.npc=3",
        "merge data/model model model --overwrite",
    ):
        arguments = command.replace("DATA", str(shapes_dataset)).split()
        message = run_cli(*arguments, expect_success=False).stderr
        assert "is an output of the DVC stage" in message
    assert get_modification_times(tmp_path) == expected_times
    run_command(*message.rpartition("the copy: ")[2].split())
    run_cli("learn", "my-model", shapes_dataset, "--classes", "blue")


@pytest.mark.parametrize("command", ["--help", "inspect DATA", "info MODEL", "cache info"])
def test_quick_commands_import_no_torch(command, shapes_dataset, model_path):
    command = command.replace("DATA", str(shapes_dataset)).replace("MODEL", str(model_path))
    result = run_command(sys.executable, "-X", "importtime", "-m", "ciod", *command.split())
    assert result.stdout
    assert "torch" not in result.stderr

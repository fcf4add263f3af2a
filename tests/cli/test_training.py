import json
import re
import shutil
import subprocess

from ciod import Detector
from tests.support import COLORS, format_set_options, write_shapes


def test_learn_merge_forget_export_and_configure(
    run_cli, model_path, tiny_settings, shapes_dataset
):
    class_options = "--classes", "blue", "--classes", "yellow, blue"
    run_cli("learn", "other", shapes_dataset, *class_options, *format_set_options(tiny_settings))
    run_cli("merge", "both", "model", "other")
    summary = json.loads(run_cli("info", "both", "--json").stdout)
    assert summary["classes"] == sorted(COLORS)
    assert [group["name"] for group in summary["groups"]] == ["first", "shapes-blue+yellow"]
    assert "shapes-blue+yellow" in run_cli("info", "both").stdout

    run_cli("forget", "both", "shapes-blue+yellow")
    run_cli("export", "both", "small.ciod")
    outputs = {
        run_cli("detect", name, shapes_dataset / "val", "--min-score", 0).stdout
        for name in ("model", "both", "small.ciod")
    }
    assert len(outputs) == 1
    run_cli("configure", "both", "ppca.npc=3")
    assert Detector.load("both").settings.ppca.npc == 3


def test_relearning_and_merging_lose_no_labels_without_replace(
    run_cli, model_path, tiny_settings, shapes_dataset, tmp_path
):
    def get_box_counts():
        return json.loads(run_cli("info", "model", "--json").stdout)["boxes"]

    incomplete_dataset = shutil.copytree(shapes_dataset, tmp_path / "incomplete")
    for name in ("0.txt", "1.txt", "4.txt"):
        (incomplete_dataset / "train/labels" / name).write_text("")
    arguments = incomplete_dataset, "--classes", "red,green", "--group", "first"
    result = run_cli("learn", "model", *arguments, expect_success=False)
    assert "2 of its 5 red box(es)" in result.stderr
    run_cli("learn", "other", *arguments, *format_set_options(tiny_settings))
    result = run_cli("merge", "model", "other", "other", expect_success=False)
    assert "would be lost: first" in result.stderr
    assert get_box_counts() == {"green": 6, "red": 5}
    run_cli("learn", "model", *arguments, "--replace")
    assert get_box_counts() == {"green": 3, "red": 3}


def test_concurrent_learn_commands_lose_no_group(tiny_settings, shapes_dataset, tmp_path):
    options = format_set_options(tiny_settings)
    command = ["ciod", "learn", tmp_path / "model", shapes_dataset, *options, "--classes"]
    processes = [subprocess.Popen([*command, name]) for name in COLORS[:3]]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert Detector.load(tmp_path / "model").classes == sorted(COLORS[:3])


def test_side_applies_to_one_group_and_info_shows_it(run_cli, model_path, shapes_dataset):
    run_cli("learn", model_path, shapes_dataset, "--classes=blue", "--group=large", "--side=140")
    assert re.search(r"large +\d+ +140 +1 +no +blue", run_cli("info", model_path).stdout)
    summary = json.loads(run_cli("info", model_path, "--json").stdout)
    assert [group["plan"]["max_side"] for group in summary["groups"]] == [112, 140]
    assert summary["settings"]["backbone"]["max_side"] == 112
    result = run_cli(
        "detect", model_path, shapes_dataset / "val/images", "--max-detections=1", "--min-score=0"
    )
    assert len(json.loads(result.stdout)) == 4


def test_an_update_can_remove_all_boxes_of_an_image(run_cli, model_path, tmp_path):
    dataset_path = write_shapes(tmp_path / "fixed", [0], [])
    (dataset_path / "train/labels/0.txt").write_text("")
    result = run_cli("learn", "absent", dataset_path, "--update", expect_success=False)
    assert "no such model" in result.stderr
    run_cli("learn", model_path, dataset_path, "--update")
    summary = json.loads(run_cli("info", model_path, "--json").stdout)
    assert summary["boxes"] == {"green": 5, "red": 4}

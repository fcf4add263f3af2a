"""The stages that each change reruns, with real DVC."""

import json
import os
import re
import shutil

import pytest

from ciod import CiodError, Detector
from tests.project.projects import Project
from tests.support import REPOSITORY_ROOT, run_command, write_shapes, write_voc_subset

METRICS_FILES = "reports/main-metrics.json", "reports/metrics.json"
EXPORT_PATH = "data/export/detector.ciod"
STAGES_AFTER_RAVES = {"heads", "candidates", "model", "export", "evaluate"}


def test_real_images_and_weights(real_data, tmp_path):
    dataset_path = write_voc_subset(real_data / "bccd", tmp_path / "cells", slice(24), slice(10))
    project = Project.create(tmp_path / "project", dataset_path, "2+1", {"learning.max_views": 1})
    assert project.run_dvc("repro").computed_count == 34 + 8  # features, and DETR's probe
    assert project.metrics["ap50"] > 0.75
    assert project.metrics["forgetting"] < 0.05
    result = run_command(
        "ciod", "evaluate", project.directory / "data/model", dataset_path, "--json"
    )
    assert json.loads(result.stdout).items() <= project.metrics.items()


def test_the_model_equals_that_of_the_api(
    finished_project, tiny_settings, shapes_dataset, narrow_heads
):
    detector = Detector(settings=tiny_settings).learn(shapes_dataset, classes=["red", "yellow"])
    second_group_metrics = detector.evaluate(shapes_dataset)
    detector.learn(shapes_dataset, classes=["blue", "green"])
    model_path, image = (
        finished_project.directory / "data/model",
        shapes_dataset / "val/images/100.png",
    )
    model = Detector.load(model_path)
    assert model.detect(image, min_score=0) == detector.detect(image, min_score=0)
    export = Detector.load(finished_project.directory / EXPORT_PATH)
    assert export.detect(image, min_score=0) == model.detect(image, min_score=0)
    assert model.forget("g1").evaluate(shapes_dataset) == second_group_metrics

    first_step = Detector.load(model_path).forget("g2").evaluate(shapes_dataset)
    expected = {"g1": {name: first_step[name] for name in ("ap", "ap50")}}
    assert finished_project.metrics["steps"]["1"]["groups"] == expected


def test_nothing_reruns_without_a_change_and_a_ppca_experiment_only_refits(project):
    assert project.run_dvc("repro").output.count("Running stage") == 1
    assert not project.run_git("status", "--porcelain").stdout
    assert len(list((project.directory / "reports/detections").iterdir())) == 4

    baseline_metrics = project.metrics
    overrides = "-S", "ppca.npc=0", "-S", "ppca.lambda=1e-5"
    assert project.run_dvc("exp", "run", "--name", "try", *overrides).stages == {
        "model",
        "export",
        "evaluate",
    }
    _, baseline = json.loads(project.run_dvc("exp", "show", "--json").stdout)
    (experiment,) = baseline["experiments"]
    shown_metrics = [
        revision["data"]["metrics"]["reports/main-metrics.json"]["data"]
        for revision in (baseline, *experiment["revs"])
    ]
    assert shown_metrics == [
        {name: metrics[name] for name in ("ap", "ap50", "forgetting")}
        for metrics in (baseline_metrics, project.metrics)
    ]
    assert Detector.load(project.directory / EXPORT_PATH).settings.ppca.npc == 0

    report = (project.directory / "reports/index.html").read_text()
    status = dict(re.findall(r"<tr><th>([\w@]+)<td>.*text\">(ran|all from the cache)", report))
    assert {stage for stage in status if status[stage] == "ran"} == {"index", "model", "evaluate"}
    assert len(status) == 9
    project.run_dvc("plots", "diff", "HEAD", "try")
    assert '"rev": "try"' in (project.directory / "dvc_plots/index.html").read_text()
    project.run_dvc("plots", "show")
    page = (project.directory / "dvc_plots/index.html").read_text()
    assert all(title in page for title in ("Forgetting", "Accuracy by step", "AP50 by class"))
    status = project.run_git("status", "--porcelain").stdout.split()[1::2]
    assert set(status) <= {"params.yaml", "dvc.lock", *METRICS_FILES}
    tracked_reports = project.run_git("ls-files", "reports").stdout.split()
    assert tracked_reports == ["reports/.gitignore", *METRICS_FILES]


def test_adding_and_removing_a_group(project):
    first_step = project.metrics["steps"]["1"]
    project.set_params({"groups.g2": ["red"], "groups.more": ["yellow"]})
    assert project.run_dvc("repro").stages == {"raves@g2", "raves@more"} | STAGES_AFTER_RAVES
    assert project.metrics["steps"]["1"] == first_step
    project.set_params({"groups.more": ...})
    result = project.run_dvc("repro")
    assert result.stages == STAGES_AFTER_RAVES
    for text in (result.output, (project.directory / "reports/summary.txt").read_text()):
        assert "not learned: 'yellow'" in text
    assert list(project.metrics["per_class"]) == ["blue", "green", "red"]
    run_command("ciod", "init", cwd=project.directory)
    result = project.run_dvc("repro", "raves")
    assert result.stages == {"raves@g3"}
    assert "not learned" not in result.output
    assert not (project.directory / "data/rescued").exists()


def test_index_names_new_classes_on_every_run_unless_they_are_ignored(project, tmp_path, caplog):
    dataset_path = write_shapes(tmp_path / "set", [0, 1], [102])  # yellow is only in validation
    project.set_params({"data.path": str(dataset_path), "groups.g2": ...})
    for _ in range(2):
        caplog.clear()
        project.run_index_in_process()
        assert "in no group and so not learned: 'red'." in caplog.text
        assert "only in validation images, and so not learned: 'yellow'." in caplog.text
    caplog.clear()
    project.set_params({"data.ignored_classes": ["red", "yellow"]})
    project.run_index_in_process()
    assert "not learned" not in caplog.text


def test_a_group_added_to_the_output_by_hand_is_rescued(project, narrow_heads, tmp_path):
    output = project.directory / "data/model"
    with Detector.editing(shutil.move(output, tmp_path / "model")) as detector:
        detector.learn(write_shapes(tmp_path / "more", [500], []), group="mine")
    shutil.move(tmp_path / "model", output)
    assert "no stage learned: 'mine'" in project.run_dvc("repro").output
    (rescued,) = (project.directory / "data/rescued").iterdir()
    assert list(Detector.load(rescued).groups) == ["g1", "g2", "mine"]
    assert list(Detector.load(output).groups) == ["g1", "g2"]


def test_a_corrected_label_reruns_only_its_group(project, shapes_dataset, tmp_path):
    dataset_path = shutil.copytree(shapes_dataset, tmp_path / "corrected")
    label_path = dataset_path / "train/labels/0.txt"  # a red box, then a green one
    label_path.write_text("0 0.2 0.5 0.2 0.3\n" + label_path.read_text().splitlines()[1])
    (unused_directory := project.directory / "data/unfinished/removed-group").mkdir()
    result = project.run_dvc("repro", "raves", CIOD_DATA=dataset_path)
    assert result.stages == {"raves@g2"}
    assert "Reusing the sums of" in result.output
    assert not unused_directory.exists()


def test_restoring_the_backbone_computes_nothing_even_after_pruning(project):
    project.set_params({"backbone.max_side": 140, "backbone.min_side": 140})
    assert project.run_dvc("repro", "features").computed_count == 16
    project.run_git("checkout", "params.yaml")
    result = project.run_dvc("repro", "--no-run-cache", "features")
    assert (result.stages, result.computed_count) == ({"features"}, 0)

    shutil.rmtree(project.directory / ".dvc/cache/runs")
    project.run_dvc("gc", "--workspace", "--force")
    packs = set(project.directory.glob("data/store/*/*.zarr"))
    empty_cache = project.directory / "none"
    run_command("ciod", "cache", "prune", cwd=project.directory, CIOD_CACHE=empty_cache)
    assert set(project.directory.glob("data/store/*/*.zarr")) < packs
    assert project.run_dvc("repro", "--force", "features").computed_count == 0


def test_editing_inference_code_reruns_neither_features_nor_raves(project):
    shutil.copytree(REPOSITORY_ROOT / "ciod", project.directory / "ciod")
    with (project.directory / "ciod/methods/ridge/inference/rescoring.py").open("a") as file:
        file.write("# edited\n")
    assert project.run_dvc("repro", "heads").stages == {"heads"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ppca.npc": ..., "ppca.ncp": 5}, "ppca.ncp is not a parameter. Did you mean 'ppca.npc'"),
        ({"ppca.lambda": -1}, "ppca.lambda: Input should be greater"),
        ({"groups.g2": ["yelow"]}, "groups.g2: No box in these images has the class 'yelow'"),
        ({"groups.g3": ["red"]}, "groups.g3: The group 'g2' already has"),
        ({"groups.a;b": ["red"]}, "'a;b' may only have letters"),
    ],
)
def test_index_rejects_an_invalid_parameter(project, values, message):
    project.set_params(values)
    with pytest.raises(CiodError, match=re.escape(message)):
        project.run_index_in_process()


def test_an_invalid_parameter_stops_the_pipeline_at_its_first_stage(project):
    project.set_params({"groups.a;b": ["red"]})
    result = project.run_dvc("repro", expect_success=False)
    assert "'a;b' may only have letters" in result.output
    assert result.stages == set()


def test_a_corrupt_chunk_is_refused_and_then_recomputed(project):
    expected = project.metrics
    project.run_dvc("checkout", "--relink")
    shutil.rmtree(project.directory / "data/store")
    project.run_index_in_process()  # now the output, DVC's cache and the store share each file
    chunk = min((project.directory / "data/features").glob("*/c/0/0"))
    chunk.chmod(0o644)
    os.truncate(chunk, 1000)
    chunk.chmod(0o444)
    result = project.run_dvc("repro", "--force", "--single-item", "raves", expect_success=False)
    assert "is corrupt" in result.output
    assert 0 < project.run_dvc("repro").computed_count < 16
    assert project.metrics == expected

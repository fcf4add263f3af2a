"""The stages, in this process, on groups with their own input sizes and views."""

import json
import os
import shutil
from contextlib import chdir
from pkgutil import resolve_name
from unittest.mock import create_autospec

import onnx

from ciod import Detector
from ciod.methods.ridge.method import RidgeMethod
from ciod.project import paths
from ciod.project.index_files import read_groups
from ciod.project.stages import STAGES
from ciod.project.workspace import load_workspace
from ciod.store.pack import index_entries
from tests.support import write_shapes


def run_stage(name, *arguments):
    """Return the number of computed images."""
    workspace = load_workspace()
    resolve_name(STAGES[name])(workspace, *arguments)
    return workspace.timer.computed_count


def test_each_image_gets_only_the_maps_that_it_needs_and_gets_them_once(
    project, tiny_settings, narrow_heads, tmp_path
):
    dataset_path = write_shapes(tmp_path / "set", [0, 2], [100])  # red and green; blue and yellow
    (dataset_path / "train/labels/2.txt").write_text("2 0.2 0.5 0.04 0.05\n")
    settings = {"backbone.min_side": 518, "backbone.max_side": 644, "learning.max_views": 2}
    groups = {"groups.g1": ["red"], "groups.g2": ...}
    project.set_params(settings | groups | {"data.path": str(dataset_path)})
    with chdir(project.directory):
        run_stage("index")
        assert run_stage("features") == 2 + 1
        patterns = "data/index/*/g1.json", "data/index/learning.json", "data/features.json"
        dependencies = list(map(project.read_files, patterns))

        project.set_params({"groups.g2": ["blue"]})
        run_stage("index")
        assert [group.plan.side_range for group in read_groups()] == [(518, 644), (896, 896)]
        assert run_stage("features") == 2 + 1
        assert list(map(project.read_files, patterns)) == dependencies
        directories = [paths.FEATURES, *paths.VIEWS.iterdir()]
        assert {path.name: len(index_entries(path)) for path in directories if path.is_dir()} == {
            "features": 2,
            "side-518-644-view-1": 1,
            "side-896-view-0": 2,
            "side-896-view-1": 1,
        }

        shutil.rmtree(paths.STORE_DIRECTORY)  # as after `dvc pull`
        shutil.rmtree(paths.MODEL)
        run_stage("index")
        assert run_stage("features") == 0
        for stage in ("raves g1", "raves g2", "heads", "candidates", "model", "evaluate"):
            run_stage(*stage.split())

    detector = Detector(settings=tiny_settings | settings)
    detector.learn(dataset_path, classes=["blue"]).learn(dataset_path, classes=["red"])
    image = dataset_path / "val/images/100.png"
    model = Detector.load(project.directory / paths.MODEL)
    assert model.detect(image, min_score=0) == detector.detect(image, min_score=0)
    assert detector.evaluate(dataset_path).items() <= project.metrics.items()


def test_the_steps_before_a_changed_group_are_reused(project, narrow_heads, monkeypatch):
    def run_stages():
        for stage in ("heads", "candidates"):
            run_stage(stage)
        entries = index_entries(paths.CANDIDATES)
        candidates = {digest: entry.read().tobytes() for digest, entry in entries.items()}
        return project.read_files("data/heads/*"), candidates

    spies = {}
    for name in ("fit_heads", "predict_candidates"):
        spies[name] = create_autospec(
            getattr(RidgeMethod, name), side_effect=getattr(RidgeMethod, name)
        )
        monkeypatch.setattr(RidgeMethod, name, spies[name])
    project.set_params({"groups.g2": ["red"]})
    with chdir(project.directory):
        run_stage("index")
        run_stage("raves", "g2")
        outputs = run_stages()
        assert spies["fit_heads"].call_count == 1
        assert [len(call.args[1]) for call in spies["predict_candidates"].call_args_list] == [1] * 4

        for path in paths.HEADS_CACHE_DIRECTORY.iterdir():
            os.truncate(path, 100)
        shutil.rmtree(paths.STORE_DIRECTORY)
        assert run_stages() == outputs
        assert spies["fit_heads"].call_count == 3
        assert len(spies["predict_candidates"].call_args.args[1]) == 2


def test_export_writes_onnx_on_request(project, narrow_heads):
    assert list(project.read_files("data/export/*")) == ["data/export/detector.ciod"]
    project.set_params({"export.onnx": True})
    with chdir(project.directory):
        run_stage("export")
        (classes,) = onnx.load(paths.EXPORT / "detector.onnx").metadata_props
    assert json.loads(classes.value) == ["blue", "green", "red", "yellow"]

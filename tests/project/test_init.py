import ast
from pathlib import Path

import pytest
import yaml

from ciod import CiodError
from ciod.project import template
from ciod.project.grouping import GroupOptions
from ciod.project.init import init_project
from ciod.project.params import read_params
from ciod.project.stages import STAGES
from ciod.studies import STUDIES
from tests.support import COLORS, REPOSITORY_ROOT, run_command, write_shapes


def run_init(directory, dataset_path, protocol=None, **options):
    return init_project(directory, dataset_path, GroupOptions(protocol, **options), {})


def add_classes(dataset_path, *names):
    """Label one more training image with these classes."""
    config = yaml.safe_load((dataset_path / "data.yaml").read_text())
    first_id = len(config["names"])
    write_shapes(dataset_path, [50 + first_id], [])
    lines = (f"{first_id + index} 0.5 0.5 0.2 0.2" for index, _ in enumerate(names))
    (dataset_path / f"train/labels/{50 + first_id}.txt").write_text("\n".join(lines))
    config["names"] += names
    (dataset_path / "data.yaml").write_text(yaml.dump(config))


def test_class_names_stay_strings_and_other_parameters_are_preserved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset_path = write_shapes(Path("my set"))
    names = ["no", "1", "a.b/c: #d", "${рыба}"]
    (dataset_path / "data.yaml").write_text(
        yaml.dump({"train": "train/images", "val": "val/images", "names": names})
    )
    directory = tmp_path / "project"
    assert run_init(directory, dataset_path)
    file = directory / "params.yaml"
    file.write_text(file.read_text().replace("npc: 20", "npc: 7  # mine"))
    assert not run_init(directory, dataset_path, "2+1x2")
    params = read_params(file)
    assert params.groups == {"g1": ["${рыба}", "1"], "g2": ["a.b/c: #d"], "g3": ["no"]}
    assert yaml.safe_load(file.read_text())["groups"] == params.groups
    assert (params.data.path, params.ppca.npc) == ("../my set", 7)
    assert "# mine" in file.read_text()


@pytest.mark.parametrize(
    ("protocol", "appended"),
    [
        (None, {"g4": ["a", "no"]}),
        ("2+2", {"g4": ["a", "no"]}),
        ("2+2+1x2", {"g4": ["a"], "g5": ["no"]}),
    ],
)
def test_new_classes_are_appended_and_edits_are_preserved(tmp_path, protocol, appended):
    dataset_path, directory = write_shapes(tmp_path / "set"), tmp_path / "project"
    run_init(directory, dataset_path, "2+2", seed=1)
    file = directory / "params.yaml"
    edited = (
        file.read_text().replace("  g2:", "  # mine\n  g3:").replace("train:  ", "train: train")
    )
    file.write_text(edited.replace("name: dinov2", 'name: "dinov2"'))
    old_text, old_groups = file.read_text(), read_params(file).groups
    add_classes(dataset_path, "a", "no")
    for path in (None, dataset_path):
        run_init(directory, path, protocol, seed=None if path else 1)
        assert file.read_text().split()[: len(old_text.split())] == old_text.split()
        assert yaml.safe_load(file.read_text())["groups"] == old_groups | appended


def test_classes_that_were_left_out_stay_out_until_regrouping(tmp_path):
    dataset_path, directory = write_shapes(tmp_path / "set"), tmp_path / "project"
    add_classes(dataset_path, "rare")
    with pytest.raises(CiodError, match="--data PATH"):
        run_init(directory, None)
    run_init(directory, dataset_path, "2+2", min_images=2)
    add_classes(dataset_path, "new")
    with pytest.raises(CiodError, match="adds 2 class"):
        run_init(directory, None, "2x3")
    run_init(directory, None)
    params = read_params(directory / "params.yaml")
    assert (params.groups["g3"], params.data.ignored_classes) == (["new"], ["rare"])
    run_init(directory, None, regroup=True)
    params = read_params(directory / "params.yaml")
    assert (params.groups, params.ignored_classes) == ({"g1": sorted([*COLORS, "new", "rare"])}, [])


def test_another_seed_or_data_set_replaces_the_groups(tmp_path):
    dataset_path, directory = write_shapes(tmp_path / "set"), tmp_path / "project"
    groups = []
    for path, protocol, seed in [
        (dataset_path, "1x4", 1),
        (dataset_path, "1x4", 2),
        (write_shapes(tmp_path / "moved"), None, None),
        (write_shapes(tmp_path / "other", [0]), None, None),
    ]:
        run_init(directory, path, protocol, seed=seed)
        groups.append(read_params(directory / "params.yaml").groups)
    assert groups[0] != groups[1] == groups[2]
    assert groups[3] == {"g1": ["green", "red"]}


def test_a_project_has_only_entry_points(tmp_path, shapes_dataset):
    run_init(tmp_path, shapes_dataset)
    assert {path.stem for path in tmp_path.rglob("*.py")} == {"__init__", *STAGES}
    assert not (tmp_path / "pipeline/studies").exists()
    assert template.read_interface_version(tmp_path) == template.INTERFACE_VERSION

    template.add_studies(tmp_path)
    imported_names = {
        f"{node.module}.{alias.name}"
        for path in tmp_path.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ciod")
        for alias in node.names
    }
    assert imported_names == {"ciod.project.stages.run_stage", "ciod.studies.run_study"}


def test_the_registries_match_the_dvc_files():
    pipeline = yaml.safe_load((REPOSITORY_ROOT / "dvc.yaml").read_text())
    assert list(pipeline["stages"]) == list(STAGES)
    studies = yaml.safe_load((REPOSITORY_ROOT / "pipeline/studies/dvc.yaml").read_text())
    assert list(studies["vars"][0]["studies"]) == list(STUDIES)


def test_a_data_set_inside_the_project_is_ignored_by_git(tmp_path):
    dataset_path = write_shapes(tmp_path / "sets/[my] *set")
    (tmp_path / ".gitignore").write_text("notes")
    for _ in range(2):
        run_init(tmp_path, dataset_path)
    status = run_command("git", "status", "--porcelain", "--untracked-files=all", cwd=tmp_path)
    assert "params.yaml" in status.stdout
    assert ".png" not in status.stdout
    assert (tmp_path / ".gitignore").read_text().count("\n") == 3


def test_no_file_is_overwritten(tmp_path, shapes_dataset):
    (tmp_path / "params.yaml").write_text("mine: 1")
    with pytest.raises(CiodError, match=r"its own params\.yaml"):
        run_init(tmp_path, shapes_dataset)
    with pytest.raises(CiodError, match="inside the data set"):
        run_init(shapes_dataset, shapes_dataset)
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]

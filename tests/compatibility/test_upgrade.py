"""`ciod upgrade` on the project that release 0.1.0 created and ran."""

import hashlib
import shutil
from pathlib import Path

import pytest

from ciod import CiodError, Detector
from ciod.project import template
from ciod.project.grouping import GroupOptions
from ciod.project.init import init_project
from ciod.project.upgrade import upgrade_project
from ciod.runtime.filesystem import write_bytes
from tests.project.projects import Project
from tests.support import run_command


@pytest.fixture
def old_project(release):
    project = Project(release / "project")
    project.run_git("init")
    return project


def test_an_upgraded_project_learns_again_and_computes_no_features(old_project, release):
    expected = old_project.metrics
    assert "Run `ciod upgrade`" in old_project.run_dvc("repro", expect_success=False).output
    old_project.configure_git()
    old_project.commit()
    # The archive has no DVC cache, so add the report that release 0.1.0 left there.
    report = (old_project.directory / "reports/index.html").read_bytes()
    report_md5 = hashlib.md5(report).hexdigest()
    write_bytes(
        old_project.directory / ".dvc/cache/files/md5" / report_md5[:2] / report_md5[2:], report
    )
    old_files = old_project.read_files()
    assert "was edited" not in run_command("ciod", "upgrade", "project").output
    files = old_project.read_files()
    assert "up to date" in run_command("ciod", "upgrade", cwd=old_project.directory).output
    assert old_project.read_files() == files

    for name in old_files:
        if name.startswith("data/") or name.endswith("params.yaml"):
            assert files[name] == old_files[name]
    new_files = {file.as_posix() for file in template.read_template(with_studies=True)}
    assert {name for name in files if name.startswith("pipeline/") and ".pyc" not in name} == {
        name for name in new_files if name.startswith("pipeline/")
    }
    old_project.run_dvc("remote", "add", "--local", "--default", "team", release / "remote")
    old_project.run_dvc("push", expect_success=None)
    assert b"data:image" in report
    assert not list(release.glob(f"remote/**/{report_md5[2:]}"))

    old_project.set_params({"learning.max_views": 1, "crops.enabled": False})
    result = old_project.run_dvc("repro")
    assert "evaluate" in result.stages
    assert result.computed_count == 0
    # The groups now have other rows, which moves the scores of so few images.
    assert old_project.metrics.keys() == expected.keys()
    assert old_project.metrics["ap50"] > expected["ap50"] - 0.25
    status = old_project.run_git("status", "--porcelain", "--untracked-files=all").stdout
    assert "reports/main-metrics.json" in status
    assert "D  reports/summary.txt" in status
    assert ".jpg" not in status


def test_edited_files_are_backed_up_and_listed(old_project, caplog):
    directory = old_project.directory
    edited_names = "dvc.yaml", "pipeline/raves.py", "pipeline/workspace.py", "pipeline/pictures.py"
    for name in (*edited_names, "dvc.yaml.bak", "pipeline/mine.py", "reports/.gitignore"):
        with (directory / name).open("a") as file:
            file.write(f"# {name}\n")
    heads = directory / "pipeline/heads.py"
    heads.write_bytes(heads.read_bytes().replace(b"\n", b"\r\n"))
    old_files = old_project.read_files()

    assert upgrade_project(directory)
    files = old_project.read_files()
    backups = {name: f"{name}.bak" for name in edited_names} | {"dvc.yaml": "dvc.yaml.bak1"}
    assert {name for name in files if ".bak" in name} == {"dvc.yaml.bak", *backups.values()}
    for name, backup in backups.items():
        assert files[backup] == old_files[name]
        assert backup in caplog.text
    for name in ("dvc.yaml.bak", "pipeline/mine.py"):
        assert files[name] == old_files[name]
    assert "pipeline/mine.py" in caplog.text
    assert (
        files["reports/.gitignore"]
        == old_files["reports/.gitignore"] + b"/crops\n/plots\n/summary.txt\n"
    )


def test_an_interrupted_upgrade_can_be_repeated(old_project, release):
    expected = old_project.copy_to(release / "expected")
    upgrade_project(expected.directory)
    obstacle = old_project.directory / "pipeline/pictures.py"
    obstacle.mkdir()
    with pytest.raises(IsADirectoryError):
        upgrade_project(old_project.directory)
    obstacle.rmdir()
    assert upgrade_project(old_project.directory)
    assert old_project.read_files() == expected.read_files()


def test_groups_added_to_the_output_are_rescued(old_project):
    shutil.copytree("dense/model", old_project.directory / "data/model")
    upgrade_project(old_project.directory)
    (rescued,) = (old_project.directory / "data/rescued").iterdir()
    assert list(Detector.load(rescued).groups) == ["dense"]


def test_a_data_set_inside_the_project_is_ignored_by_git(old_project):
    shutil.copytree("shapes", old_project.directory / "images")
    old_project.set_params({"data.path": "images/data.yaml"})
    upgrade_project(old_project.directory)
    assert ".png" not in old_project.run_git("status", "--untracked-files=all").stdout


def test_another_interface_version_is_refused(old_project):
    directory = old_project.directory
    with pytest.raises(CiodError, match="Run `ciod upgrade`"):
        init_project(directory, Path("shapes"), GroupOptions(), {})
    with pytest.raises(CiodError, match="is not a ciod project"):
        upgrade_project(Path("shapes"))
    upgrade_project(directory)
    (directory / template.VERSION_FILE).write_text("INTERFACE_VERSION = 99\n")
    with pytest.raises(CiodError, match="Install a newer ciod"):
        upgrade_project(directory)
    result = run_command("python", "-m", "pipeline.index", cwd=directory, expect_success=False)
    assert "interface version 99" in result.output

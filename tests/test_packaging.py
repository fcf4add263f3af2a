"""ciod as users install it: into an environment of its own, and run from outside the checkout."""

import json
import site
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.project.projects import Project
from tests.support import REPOSITORY_ROOT, format_set_options, run_command


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    options = "--no-isolation", "--outdir", output_directory
    run_command(sys.executable, "-m", "build", *options, REPOSITORY_ROOT)
    return next(output_directory.glob("*.whl"))


def test_the_wheel_has_one_package(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"ciod"}
    assert not [name for name in names if "__pycache__" in name]
    assert "ciod/reporting/templates/page.html" in names


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_learns_detects_and_runs_a_pipeline(
    source, wheel, tiny_settings, shapes_dataset, tmp_path, monkeypatch
):
    git_log = run_command("git", "log", "-1", cwd=REPOSITORY_ROOT, expect_success=None)
    if source == "git" and git_log.returncode:
        pytest.skip("a source archive has no history to install from")
    prefix = tmp_path / "env"
    venv.create(prefix, symlinks=True)
    # Reuse the installed dependencies. Their editable link to the checkout is not processed.
    packages = sysconfig.get_path("purelib", vars={"base": prefix})
    Path(packages, "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    install = [prefix / "bin/python", "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    requirement = wheel if source == "wheel" else f"git+{REPOSITORY_ROOT.as_uri()}"
    run_command(*install, "--ignore-installed", requirement)
    monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=":")
    monkeypatch.chdir(tmp_path)
    package_path = run_command("python", "-c", "import ciod; print(ciod.__file__)").stdout
    assert package_path.startswith(str(prefix))

    run_command("ciod", "learn", "model", shapes_dataset, *format_set_options(tiny_settings))
    assert json.loads(run_command("ciod", "detect", "model", shapes_dataset / "val").stdout)
    project = Project.create(tmp_path / "project", shapes_dataset, "4", tiny_settings)
    project.run_dvc("repro")
    assert project.metrics["ap50"] > 0.5
    assert ".pyc" not in project.run_git("status", "--untracked-files=all").stdout

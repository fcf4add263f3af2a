from pathlib import Path

import pytest
from dvc.repo import Repo

from ciod import CiodError
from ciod.runtime.dvc_outputs import reject_stage_outputs

ROOT_PIPELINE = """
stages:
  train:
    cmd: mkdir -p data/model && touch data/model/file log.txt kept scores.json
    outs: [data/model, {log.txt: {cache: false}}, {kept: {persist: true}}]
    metrics: [scores.json]
"""
NESTED_PIPELINE = """
stages:
  study:
    foreach: [a, b]
    do:
      wdir: ../..
      cmd: printenv DVC_STAGE > ${item}.txt
      outs: ["${item}.txt"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (directory := tmp_path / "project/pipeline/studies").mkdir(parents=True)
    (directory / "dvc.yaml").write_text(NESTED_PIPELINE)
    (tmp_path / "project/dvc.yaml").write_text(ROOT_PIPELINE)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def is_rejected(path):
    try:
        reject_stage_outputs(Path(path))
    except CiodError:
        return True
    return False


def test_rejected_paths_are_the_outputs_that_dvc_deletes(project, monkeypatch):
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    with Repo.init(no_scm=True) as repository:
        repository.reproduce(all_pipelines=True)
        expected = {str(output) for output in repository.index.outs if not output.persist}
    paths = [*Path().glob("*"), *Path().glob("data/*"), Path("c.txt"), Path("data/model-2")]
    assert {str(path) for path in paths if is_rejected(path)} == expected
    assert {"data/model", "a.txt", "scores.json"} < expected

    monkeypatch.setenv("DVC_STAGE", Path("a.txt").read_text().strip())
    assert (is_rejected("a.txt"), is_rejected("data/model")) == (False, True)


def test_outputs_are_found_before_the_first_run_and_through_links(project, tmp_path):
    (tmp_path / "disk").mkdir()
    Path("data").symlink_to(tmp_path / "disk")
    Path("alias").symlink_to("log.txt")
    assert all(map(is_rejected, ["data/model/new", "alias", "pipeline/../log.txt"]))
    assert not is_rejected("data/model/../other")


@pytest.mark.parametrize(
    "content", ["", "[", "stages: 3", "stages: {a: 3}", "stages: {a: {outs: 3}}"]
)
def test_an_invalid_pipeline_has_no_outputs(project, content):
    Path("dvc.yaml").write_text(content)
    assert not is_rejected("data/model")

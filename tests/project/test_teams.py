"""Sharing through a DVC remote. Every server is on loopback."""

import re
import shutil
import subprocess
import time

import botocore.session
import pytest
from moto.server import ThreadedMotoServer

from tests.project.projects import Project
from tests.support import write_shapes


@pytest.fixture
def s3_url(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    url = "http://{}:{}".format(*server.get_host_and_port())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    botocore.session.Session().create_client("s3", endpoint_url=url).create_bucket(Bucket="team")
    yield url
    server.stop()


def push_and_clone(project, clone_directory, remote_url, endpoint_url=None):
    project.run_dvc("remote", "add", "--default", "team", remote_url)
    if endpoint_url:
        project.run_dvc("remote", "modify", "team", "endpointurl", endpoint_url)
    project.commit()
    project.run_dvc("push")
    project.run_git("clone", ".", clone_directory)
    teammate = Project(clone_directory)
    teammate.configure_git()
    return teammate


def has_pixels(content):
    return content.startswith((b"\xff\xd8\xff", b"\x89PNG")) or b"data:image" in content


def test_a_teammate_gets_the_report_and_computes_only_new_images(project, shapes_dataset, tmp_path):
    teammate = push_and_clone(project, tmp_path / "clone", tmp_path / "remote")
    dataset_path = shutil.copytree(shapes_dataset, tmp_path / "elsewhere")
    environment = {"CIOD_DATA": dataset_path}
    assert "Run `dvc pull`" in teammate.run_dvc("repro", "index", **environment).output
    teammate.run_dvc("pull")
    assert teammate.read_files("reports/*.html") == project.read_files("reports/*.html") != {}
    assert not teammate.read_files("reports/*/*.jpg")
    assert teammate.run_dvc("repro", **environment).stages == set()
    assert teammate.read_files("reports/*/*.jpg") == project.read_files("reports/*/*.jpg")
    assert not teammate.run_git("status", "--porcelain").stdout

    shutil.rmtree(teammate.directory / "data/store")  # as if the next command came first
    write_shapes(dataset_path, [], range(200, 210))
    result = teammate.run_dvc("exp", "run", "--temp", **environment)
    assert result.computed_count == 10
    assert "candidates: 10 images computed, 4 reused" in result.output
    assert not any(stage.startswith("raves") for stage in result.stages)

    write_shapes(dataset_path, [], range(300, 303))
    teammate.run_dvc("exp", "run", "--queue", "--name", "queued", "features", **environment)
    try:
        teammate.run_dvc("queue", "start", **environment)
        deadline, status = time.monotonic() + 300, ""
        while "Success" not in status:
            assert "Failed" not in status
            assert time.monotonic() < deadline
            time.sleep(3)
            # A poll can fail on a file that DVC's worker is writing.
            status = teammate.run_dvc("queue", "status", expect_success=None).stdout
        assert teammate.run_dvc("queue", "logs", "queued").computed_count == 3
    finally:
        teammate.run_dvc("queue", "stop", "--kill")
    assert teammate.run_dvc("repro", "features", **environment).computed_count == 0


def test_no_pixels_reach_a_dvc_remote_or_git(project, tmp_path):
    page = (project.directory / "reports/index.html").read_text()
    pictures = project.read_files("reports/*/*.jpg")
    linked_files = {f"reports/{url}" for url in re.findall(r'<image href="(.+?)"', page)}
    assert set() < linked_files < pictures.keys()
    assert all(map(has_pixels, pictures.values()))

    origin, remote = tmp_path / "origin.git", tmp_path / "remote"
    project.run_dvc("remote", "add", "--default", "team", remote)
    project.commit()
    project.run_git("clone", "--bare", ".", origin)
    project.run_git("remote", "add", "origin", origin)
    project.run_dvc("exp", "run", "--name", "try", "-S", "ppca.npc=0")
    project.run_dvc("exp", "push", "origin", "try", "--run-cache")
    project.run_dvc("push", "--run-cache", "--all-commits")
    pushed_files = [path.read_bytes() for path in remote.rglob("*") if path.is_file()]
    assert page.encode() in pushed_files
    assert not any(map(has_pixels, pushed_files))
    command = ["git", "cat-file", "--batch", "--batch-all-objects"]
    git_objects = subprocess.check_output(command, cwd=origin)
    assert b"npc: 0" in git_objects
    assert b"JFIF" not in git_objects
    assert not has_pixels(git_objects)


def test_sharing_through_s3(project, shapes_dataset, tmp_path, s3_url):
    teammate = push_and_clone(project, tmp_path / "clone", "s3://team/ciod", s3_url)
    teammate.run_dvc("pull")
    assert teammate.run_dvc("repro").stages == set()
    dataset_path = shutil.copytree(shapes_dataset, tmp_path / "more")
    write_shapes(dataset_path, range(200, 210), [])
    assert teammate.run_dvc("repro", "features", CIOD_DATA=dataset_path).computed_count == 10

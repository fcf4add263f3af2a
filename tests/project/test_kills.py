"""SIGKILL for DVC and its stage, at seeded times."""

import os
import random
import select
import signal
import subprocess
import time

import psutil

from tests.project.projects import Project
from tests.support import write_shapes

STAGES = [
    *("index", "proposals", "features", "raves@g1", "raves@g2", "heads", "candidates"),
    *("model", "export", "evaluate", "pictures"),
]
KILLS_PER_STAGE = 3


def start_repro(project, *arguments):
    return subprocess.Popen(
        ["dvc", "repro", *arguments],
        cwd=project.directory,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        process_group=0,
        stdout=subprocess.PIPE,
        text=True,
    )


def read_started_stages(process):
    return (line.split("'")[1] for line in process.stdout if line.startswith("Running stage"))


def measure_stage_seconds(project):
    with start_repro(project) as process:
        start_times = {name: time.monotonic() for name in read_started_stages(process)}
    assert process.returncode == 0
    end_times = [*start_times.values(), time.monotonic()][1:]
    return {name: end - start_times[name] for name, end in zip(start_times, end_times, strict=True)}


def kill_running_stage(process, timeout):
    """Kill DVC and the stage that it has just started, unless that ends within `timeout`."""
    process.stdout.readline()  # the stage's command
    select.select([process.stdout], [], [], timeout)
    # Between stages DVC rewrites its own files, which the next test covers.
    os.killpg(process.pid, signal.SIGSTOP)
    is_running = bool(psutil.Process(process.pid).children())
    os.killpg(process.pid, signal.SIGKILL if is_running else signal.SIGCONT)
    return is_running


def test_a_killed_run_resumes_and_ends_with_the_same_metrics(tiny_settings, tmp_path):
    dataset_path = write_shapes(tmp_path / "set", range(1000, 1130), range(2000, 2012))
    reference = Project.create(
        tmp_path / "a", dataset_path, "2+2", tiny_settings, narrow_heads=True
    )
    project = reference.copy_to(tmp_path / "b")
    seconds, generator, kill_count = measure_stage_seconds(reference), random.Random(0), 0
    assert list(seconds) == STAGES

    for index, stage in enumerate(STAGES):
        remaining_stages = STAGES[index:]
        fractions = sorted(generator.uniform(0.2, 0.95) for _ in range(KILLS_PER_STAGE))
        for attempt, fraction in enumerate(fractions):
            packs = project.directory.glob("data/store/*/*.zarr")
            inodes = {path: path.stat().st_ino for path in packs}
            # The first attempt finishes the earlier stages, so the others need not repeat `index`.
            arguments = ["--single-item", *remaining_stages] if attempt else []
            with start_repro(project, *arguments) as process:
                for name in read_started_stages(process):
                    # If the stage has finished, the kill comes early in the next one.
                    timeout = fraction * seconds[name] / (1 if name == stage else 4)
                    if name in remaining_stages and kill_running_stage(process, timeout):
                        break
            kill_count += process.returncode == -signal.SIGKILL
            assert process.returncode in (0, -signal.SIGKILL)
            assert inodes == {path: path.stat().st_ino for path in inodes}

    assert kill_count >= 20
    assert project.run_dvc("repro").computed_count == 0
    assert project.metrics == reference.metrics
    pack_counts = {len(list(run.directory.glob("data/store/*/*"))) for run in (project, reference)}
    assert len(pack_counts) == 1


def test_files_that_a_killed_dvc_leaves_empty_can_be_deleted(project):
    expected = project.metrics
    paths = [project.directory / "dvc.lock", project.directory / ".dvc/tmp/rwlock"]
    for path in paths:
        path.write_bytes(b"")
    for path in paths:
        assert path.name in project.run_dvc("repro", expect_success=False).output
        path.unlink()
    assert project.run_dvc("repro").computed_count == 0
    assert project.metrics == expected

"""Running on a Dask cluster on loopback."""

import os
import signal
import threading
import time
from unittest import mock

import pytest
from distributed import Client, LocalCluster

from ciod import Detector
from ciod.backbones.backbone import Backbone
from ciod.datasets import read_dataset
from ciod.engine.accumulation import GroupAccumulator
from ciod.engine.checkpoint import Checkpoint, Part
from ciod.engine.extractors import create_feature_extractors
from ciod.engine.trainer import Trainer
from ciod.model.image_records import decode_records
from ciod.runtime import reduction
from ciod.store.cache import create_cached_sources
from tests.project.projects import Project
from tests.support import COLORS, write_shapes


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scheduler_options = {"dashboard_address": "127.0.0.1:0"}
    # A cluster sets environment variables that would limit the threads of later subprocesses.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, scheduler_kwargs=scheduler_options, **options) as local_cluster,
    ):
        yield local_cluster


def test_a_cluster_gives_the_results_of_threads(
    finished_project, cluster, shapes_dataset, tiny_settings, tmp_path
):
    project = Project.create(tmp_path, shapes_dataset, "2+2", tiny_settings, narrow_heads=True)
    task_count = cluster.scheduler.n_tasks
    assert project.run_dvc("repro", CIOD_SCHEDULER=cluster.scheduler_address).computed_count == 16
    assert cluster.scheduler.n_tasks >= task_count + 8
    assert project.metrics == finished_project.metrics
    assert project.read_files("data/model/*") == finished_project.read_files("data/model/*") != {}


def test_workers_add_up_the_rows_and_save_the_checkpoints(
    cluster, tiny_settings, narrow_heads, shapes_dataset, tmp_path, monkeypatch
):
    settings = Detector(settings=tiny_settings).settings
    trainer, backbone = Trainer(settings), Backbone(settings.backbone)
    sources = create_cached_sources(create_feature_extractors(settings, backbone))
    train = read_dataset(shapes_dataset).get_train_samples()
    group, samples = trainer.plan_group("", train, COLORS, backbone)
    expected = trainer.learn_group(group, samples, sources)
    monkeypatch.setenv("CIOD_SCHEDULER", cluster.scheduler_address)
    monkeypatch.setattr(reduction._ClusterReducer, "BATCHES_PER_ROUND", 1)
    monkeypatch.setattr("ciod.engine.accumulation.IMAGES_PER_TASK", 2)
    # These patches apply to the driver alone.
    monkeypatch.setattr(GroupAccumulator, "add_result", None)
    monkeypatch.setattr(Checkpoint, "save", lambda *_: None)
    checkpoint = Checkpoint(tmp_path / "group", "key", interval_seconds=0)
    assert trainer.learn_group(group, samples, sources, checkpoint).digest == expected.digest
    assert len(decode_records(checkpoint.read(Part.RUNNING))) == 8


def test_a_killed_worker_changes_nothing(
    cluster, tiny_settings, narrow_heads, tmp_path, monkeypatch
):
    dataset_path = write_shapes(tmp_path / "many", range(1000, 1120))
    images = sorted(dataset_path.glob("val/images/*"))
    detector = Detector(settings=tiny_settings).learn(dataset_path)
    expected = list(detector.detect_all(images, min_score=0))
    monkeypatch.setenv("CIOD_SCHEDULER", cluster.scheduler_address)
    monkeypatch.setenv("CIOD_CACHE", str(tmp_path / "cache"))
    with Client(cluster, set_as_default=False) as client:
        address, process_id = client.run(os.getpid).popitem()

    def kill_busy_worker():
        deadline = time.monotonic() + 60
        while not cluster.scheduler.workers[address].processing and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(process_id, signal.SIGKILL)

    (thread := threading.Thread(target=kill_busy_worker)).start()
    detector = Detector(settings=tiny_settings).learn(dataset_path)
    thread.join()
    assert address not in cluster.scheduler.workers
    assert list(detector.detect_all(images, min_score=0)) == expected

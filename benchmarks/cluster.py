"""The serial share of learning on a cluster: a scheduler and two worker processes on loopback.

python benchmarks/cluster.py SMALL_IMAGE_COUNT LARGE_IMAGE_COUNT

The backbone is tiny and there are no crops, but the first stage's sums have their full size. A real
backbone adds only parallel work. Both counts must be large enough for the rows to become sums.
"""

import math
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from distributed import Client, SubprocessCluster
from measure import measure_command
from PIL import Image
from scale import SAVE_BACKBONE
from tornado.iostream import IOStream

from ciod.backbones.backbone import Backbone
from ciod.engine.accumulation import RowSampler
from ciod.engine.extractors import create_training_extractors
from ciod.engine.trainer import Trainer
from ciod.media.images import compute_image_digest
from ciod.reporting.tables import format_table
from ciod.runtime.reduction import _ClusterReducer
from ciod.settings import Settings
from ciod.store.cache import create_cached_sources
from ciod.store.sources import IMAGES_PER_TASK
from ciod.structures.sample import Sample

IMAGE_SIDE = 168
BOX_COUNT = 8
PROJECTED_WORKER_COUNT = 64
PROJECTED_IMAGE_COUNTS = 16_384, 118_000
LINK_BYTES_PER_SECOND = 1.25e9


class Run(NamedTuple):
    """The driver's traffic in MB, and CPU seconds."""

    sent: float
    received: float
    serial_seconds: float  # the driver and the scheduler
    worker_seconds: float


def write_sample(directory: Path, seed: int) -> Sample:
    random, path = np.random.default_rng(seed), directory / f"{seed}.png"
    Image.fromarray(random.integers(0, 256, (IMAGE_SIDE, IMAGE_SIDE, 3), np.uint8)).save(path)
    corners = random.uniform(0, IMAGE_SIDE / 2, (BOX_COUNT, 2))
    boxes = np.hstack([corners, corners + IMAGE_SIDE / 2]).astype(np.float32)
    labels, flags = ("object",) * BOX_COUNT, np.zeros((2, BOX_COUNT), bool)
    return Sample(path, compute_image_digest(path), IMAGE_SIDE, IMAGE_SIDE, boxes, labels, *flags)


def count_socket_bytes(method_name: str, byte_counts: Counter[str]) -> Any:
    method = getattr(IOStream, method_name)

    def call_and_count(*arguments: Any) -> int | None:
        byte_count = method(*arguments)
        byte_counts[method_name] += byte_count or 0
        return byte_count

    return mock.patch.object(IOStream, method_name, call_and_count)


def read_cpu_seconds(client: Client) -> np.ndarray:
    serial_seconds = time.process_time() + client.run_on_scheduler(lambda: time.process_time())
    return np.array([serial_seconds, sum(client.run(lambda: time.process_time()).values())])


def measure_run(client: Client, sampler: RowSampler, samples: list[Sample]) -> tuple[Run, Any]:
    start_seconds, byte_counts = read_cpu_seconds(client), Counter[str]()
    with (
        count_socket_bytes("write_to_fd", byte_counts),
        count_socket_bytes("read_from_fd", byte_counts),
    ):
        total = sampler.accumulate(samples)
    megabytes = (byte_counts[name] / 1e6 for name in ("write_to_fd", "read_from_fd"))
    return Run(*megabytes, *(read_cpu_seconds(client) - start_seconds)), total


def main(image_counts: list[int], directory: Path) -> None:
    (working_directory := directory / "images").mkdir()
    measure_command("python", "-c", SAVE_BACKBONE, cwd=working_directory)
    sides = dict.fromkeys(["backbone.min_side", "backbone.max_side"], IMAGE_SIDE)
    overrides = {"crops.enabled": False, "learning.max_views": 1, "proposals.source": "none"}
    weights = {"backbone.weights": str(directory / "backbone")}
    settings = Settings().apply_overrides(sides | overrides | weights)
    trainer, backbone = Trainer(settings), Backbone(settings.backbone)
    samples = [write_sample(working_directory, seed) for seed in range(max(image_counts))]
    plan = trainer.plan_group("", samples, ["object"], backbone)[0].plan
    os.environ |= {"CIOD_CACHE": str(directory / "cache"), "CIOD_CACHE_GB": "0"}
    sources = create_cached_sources(create_training_extractors(settings, backbone, plan))
    sampler = RowSampler(trainer.method, ["object"], plan, sources)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        SubprocessCluster(
            n_workers=2, threads_per_worker=1, worker_kwargs=loopback, **loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        os.environ["CIOD_SCHEDULER"] = cluster.scheduler_address
        sampler.accumulate(samples[:2])  # the workers' imports
        small, _ = measure_run(client, sampler, samples[: image_counts[0]])
        large, total = measure_run(client, sampler, samples[: image_counts[1]])
    rows = [
        [count, *(f"{value:.2f}" for value in run)]
        for count, run in zip(image_counts, (small, large), strict=True)
    ]
    print(format_table(["images", "MB sent", "MB received", "serial s", "worker s"], rows))

    arrays, start = total.to_arrays(), time.process_time()
    merged = sampler.create_accumulator()
    merged.add_arrays(arrays)
    merged.add_arrays(arrays)
    merge_seconds = time.process_time() - start
    transfer_seconds = large.received * 1e6 / LINK_BYTES_PER_SECOND
    print(f"A merge takes {merge_seconds:.2f} s, and {transfer_seconds:.2f} s at 10 Gbit/s.")
    image_seconds = (large.worker_seconds - small.worker_seconds) / np.diff(image_counts)[0]
    print(f"An image takes {image_seconds:.3f} s on a worker.")
    round_size = PROJECTED_WORKER_COUNT * _ClusterReducer.BATCHES_PER_ROUND * IMAGES_PER_TASK
    for image_count in PROJECTED_IMAGE_COUNTS:
        # Each round waits for its tree of merges, so the tree's depth counts as serial.
        merge_count = math.ceil(image_count / round_size) * (math.log2(PROJECTED_WORKER_COUNT) + 1)
        slope = max(large.serial_seconds - small.serial_seconds, 0) / np.diff(image_counts)[0]
        serial = large.serial_seconds + slope * image_count
        serial += merge_count * (merge_seconds + transfer_seconds)
        parallel = image_count * image_seconds
        speedup = parallel / (serial + parallel / PROJECTED_WORKER_COUNT)
        print(
            f"{image_count} images: a serial share of {serial / (serial + parallel):.2%}, and "
            f"{speedup:.0f} times as fast on {PROJECTED_WORKER_COUNT} workers."
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(list(map(int, sys.argv[1:3])), Path(temporary_directory))

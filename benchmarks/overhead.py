"""`learn` and `detect` over their networks' own time, and `learn` beside 100 YOLO11n epochs.

python benchmarks/overhead.py DATA YOLO_PYTHON [--train-images N] [--images 100] [--batch-size 16]
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measure import time_yolo
from training import learn_samples

from ciod import Detector
from ciod.datasets import read_dataset
from ciod.networks.backends import FrozenNetwork
from ciod.reporting.tables import format_table
from ciod.runtime.parallel import get_worker_count, map_parallel

EPOCH_COUNT = 100
REPLAY_STRIDE = 5


def measure_with_networks(function: Callable[[], object]) -> tuple[float, float]:
    """Return the seconds of `function`, and those of its network calls alone, on all cores."""
    calls_by_network, run_network = defaultdict(list), FrozenNetwork.run

    def record_call(network: FrozenNetwork, pixels: np.ndarray, **options: bool) -> list:
        calls_by_network[network.key].append((network, pixels.shape, options))
        return run_network(network, pixels, **options)

    with patch.object(FrozenNetwork, "run", record_call):
        seconds = measure_seconds(function)
    return seconds, sum(map(replay_calls, calls_by_network.values()))


def replay_calls(calls: list[tuple]) -> float:
    """Time a sample of one network's calls, and scale it by the pixels of all of them."""

    def run_call(call: tuple) -> list[None]:
        network, shape, options = call
        network.run(np.random.default_rng(0).integers(0, 255, shape, np.uint8), **options)
        return [None]

    def run_calls(selected: list[tuple]) -> None:
        list(map_parallel(run_call, selected, "Replaying", len(selected), len(selected)))

    worker_count = get_worker_count()
    sample_count = worker_count * -(-len(calls) // (REPLAY_STRIDE * worker_count))
    sampled = [calls[index * len(calls) // sample_count] for index in range(sample_count)]
    run_calls(sampled[:worker_count])  # compiles the network
    total_pixels, sampled_pixels = (
        sum(np.prod(shape) for _, shape, _ in part) for part in (calls, sampled)
    )
    return measure_seconds(partial(run_calls, sampled)) * total_pixels / sampled_pixels


def measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("yolo_python", help="The Python of an environment with Ultralytics.")
    parser.add_argument("--train-images", type=int, help="Learn this many. Default: all.")
    parser.add_argument("--images", type=int, default=100, help="Detect in this many.")
    parser.add_argument("--batch-size", type=int, default=16, help="Of YOLO11n's training step.")
    parser.add_argument("--preset")
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.data)
    all_samples = sorted(dataset.get_train_samples(), key=lambda sample: sample.digest)
    samples = all_samples[: arguments.train_images]
    paths = [sample.path for sample in dataset.get_validation_samples()[: arguments.images]]
    # With one view, a part of a large set costs an image what the whole set does.
    settings = {"learning.max_views": 1} if len(samples) < len(all_samples) else {}
    detector = Detector(preset=arguments.preset, settings=settings)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["CIOD_CACHE"] = f"{directory}/cache"
        learn_seconds, network_seconds = measure_with_networks(
            partial(learn_samples, detector, samples)
        )
        fit_seconds = measure_seconds(partial(detector.save, Path(directory, "model")))
        detector.detect(paths[0])  # compiles the networks
        timings = {
            "detect": (len(paths), *measure_with_networks(lambda: [*detector.detect_all(paths)])),
            "learn": (len(samples), learn_seconds + fit_seconds, network_seconds),
        }
    if (scale := len(all_samples) / len(samples)) > 1:  # only the fit does not grow with the images
        timings["learn, extrapolated"] = (
            len(all_samples),
            scale * learn_seconds + fit_seconds,
            scale * network_seconds,
        )
    rows = [
        [name, image_count, f"{total:.1f}", f"{networks:.1f}", f"{total / networks:.2f}"]
        for name, (image_count, total, networks) in timings.items()
    ]
    print(format_table(["call", "images", "seconds", "networks' seconds", "ratio"], rows))
    step_seconds = time_yolo(arguments.yolo_python, "training", arguments.batch_size)
    yolo_seconds = EPOCH_COUNT * len(all_samples) * step_seconds
    print(
        f"\nAt {1000 * step_seconds:.0f} ms an image, {EPOCH_COUNT} YOLO11n epochs take "
        f"{yolo_seconds:.0f} s: {yolo_seconds / (scale * learn_seconds + fit_seconds):.1f} times "
        "as long as learning the whole split."
    )


if __name__ == "__main__":
    main()

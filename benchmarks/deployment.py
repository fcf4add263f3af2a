"""Latency, throughput and AP of the command, the API, ONNX and the server, beside YOLO11n.

python benchmarks/deployment.py DATA YOLO_PYTHON [--images N] [--default MODEL] [--fast MODEL]

A preset without a saved model is learned first, from the train split or `--train-images` of it.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
from measure import measure_command, time_yolo
from server_load import TIMEOUT_SECONDS, start_server
from training import learn_samples

from ciod import Detections, Detector
from ciod.datasets import read_dataset
from ciod.evaluation.coco import compute_metrics
from ciod.media.images import load_image
from ciod.networks.openvino_backend import initialize_openvino
from ciod.reporting.tables import format_percent, format_table
from ciod.runtime.parallel import get_local_worker_count

LATENCY_IMAGE_COUNT = 3


class Result(NamedTuple):
    """The seconds for one image alone and for all images, and each image's detections."""

    latency: float
    total_seconds: float
    detections: list[Detections]


def measure_calls(
    detect_one: Callable[[Path], Any], detect_many: Callable[[list[Path]], Any], paths: list[Path]
) -> Result:
    """Time both functions after a warm-up."""
    detect_one(paths[0])
    latencies = [time_call(detect_one, path)[0] for path in paths[:LATENCY_IMAGE_COUNT]]
    return Result(statistics.median(latencies), *time_call(detect_many, paths))


def time_call(function: Callable[[Any], Any], argument: Any) -> tuple[float, Any]:
    start_time = time.perf_counter()
    result = function(argument)
    return time.perf_counter() - start_time, result


def parse_records(records: list[dict[str, Any]], classes: Sequence[str]) -> Detections:
    boxes = np.array([record["bbox"] for record in records], np.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    class_ids = np.array([classes.index(record["label"]) for record in records], int)
    return Detections(boxes, class_ids, np.array([record["score"] for record in records]), classes)


def measure_api(model_path: Path, paths: list[Path]) -> Result:
    detector = Detector.load(model_path)
    detect_one = partial(detector.detect, min_score=0)
    detect_all = partial(detector.detect_all, min_score=0)
    return measure_calls(detect_one, lambda batch: [*detect_all(batch)], paths)


def measure_cli(model_path: Path, paths: list[Path]) -> Result:
    """Both times include the start of a process."""
    single, batch = (
        measure_command("ciod", "detect", model_path, *inputs, "--min-score=0", cwd=Path())
        for inputs in (paths[:1], paths)
    )
    records, classes = json.loads(batch.output), Detector.load(model_path).classes
    detections = [
        parse_records([row for row in records if row["file_name"] == str(path)], classes)
        for path in paths
    ]
    return Result(single.seconds, batch.seconds, detections)


def measure_onnx(model_path: Path, paths: list[Path]) -> Result:
    """One request at a time, which OpenVINO spreads over the cores."""
    with tempfile.TemporaryDirectory() as directory:
        onnx_path, detector = Path(directory, "model.onnx"), Detector.load(model_path)
        detector.export(onnx_path, min_score=0)
        compiled = initialize_openvino().compile_model(
            onnx_path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
    classes = detector.detect(paths[0]).classes

    def detect_one(path: Path) -> Detections:
        outputs = compiled({"image": np.asarray(load_image(path))})
        return Detections(outputs["boxes"], outputs["class_ids"], outputs["scores"], classes)

    return measure_calls(detect_one, lambda batch: [*map(detect_one, batch)], paths)


def measure_server(model_path: Path, paths: list[Path]) -> Result:
    """The throughput is that of two clients for each worker."""
    classes = Detector.load(model_path).classes
    with (
        start_server(model_path) as (_, url),
        httpx.Client(timeout=TIMEOUT_SECONDS, trust_env=False) as client,
        ThreadPoolExecutor(2 * get_local_worker_count()) as pool,
    ):

        def detect_one(path: Path) -> Detections:
            response = client.post(url, params={"min_score": 0}, content=path.read_bytes())
            return parse_records(response.raise_for_status().json(), classes)

        return measure_calls(detect_one, lambda batch: [*pool.map(detect_one, batch)], paths)


# The API is first, so that no cold process has to convert a network.
INTERFACES = {
    "API": measure_api,
    "command": measure_cli,
    "ONNX": measure_onnx,
    "server": measure_server,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("yolo_python", help="The Python of an environment with Ultralytics.")
    parser.add_argument("--images", type=int, help="Of the validation split. Default: all.")
    parser.add_argument("--train-images", type=int, help="Default: all.")
    parser.add_argument("--default", type=Path, metavar="MODEL")
    parser.add_argument("--fast", type=Path, metavar="MODEL")
    arguments = parser.parse_args()
    dataset, rows = read_dataset(arguments.data), []
    train, samples = (
        sorted(split, key=lambda sample: sample.digest)[:count]
        for split, count in (
            (dataset.get_train_samples(), arguments.train_images),
            (dataset.get_validation_samples(), arguments.images),
        )
    )
    with tempfile.TemporaryDirectory() as directory:
        for preset, model_path in ((None, arguments.default), ("fast", arguments.fast)):
            name = preset or "default"
            if model_path is None:
                model_path = Path(directory, name)
                learn_samples(Detector(preset=preset), train).save(model_path)
            classes = Detector.load(model_path).classes
            for interface, measure in INTERFACES.items():
                result = measure(model_path, [sample.path for sample in samples])
                metrics = compute_metrics(samples, result.detections, classes).to_dict()
                speed = f"{1000 * result.latency:.0f}", f"{len(samples) / result.total_seconds:.2f}"
                accuracy = (format_percent(metrics[key]) for key in ("ap50", "ap"))
                rows.append([name, interface, *speed, *accuracy])
    yolo_latency = f"{1000 * time_yolo(arguments.yolo_python, 'inference'):.0f}"
    rows.append(["YOLO11n", "network alone", yolo_latency, "-", "-", "-"])
    print(format_table(["model", "interface", "latency ms", "images / s", "AP50", "AP"], rows))


if __name__ == "__main__":
    main()

"""The AP of a model's ONNX export in OpenVINO and onnxruntime, beside `detect --proposals none`.

python benchmarks/onnx_export.py MODEL DATA [--images N] [--onnxruntime-python PYTHON]

Each runtime runs in a process that imports neither ciod nor torch.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import measure_command

from ciod import Detections, Detector
from ciod.datasets import read_dataset
from ciod.evaluation.coco import compute_metrics
from ciod.media.images import load_image
from ciod.reporting.tables import format_table

LOADING_CODE = {
    "OpenVINO": """
sys.modules["openvino_telemetry"] = None
import openvino
options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
compiled = openvino.Core().compile_model("model.onnx", "CPU", options)
run = lambda image: compiled(image).values()
""",
    "onnxruntime": """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("model.onnx", options)
run = lambda image: session.run(None, {"image": image})
""",
}
SCRIPT = """
import sys, time, numpy
{loading_code}
start_time = time.process_time()
for index in range(int(sys.argv[1])):
    numpy.savez(f"outputs-{{index}}.npz", *run(numpy.load(f"image-{{index}}.npy")))
print(start_time, time.process_time() - start_time)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--images", type=int, help="Of the validation split. Default: all.")
    parser.add_argument("--onnxruntime-python", help="The Python of an environment that has it.")
    arguments = parser.parse_args()
    samples = read_dataset(arguments.data).get_validation_samples()
    samples = sorted(samples, key=lambda sample: sample.digest)[: arguments.images]
    detector = Detector.load(arguments.model).configure({"proposals.source": "none"})
    classes, rows = detector.detect(samples[0].path).classes, []

    def add_row(name: str, detections: list[Detections], seconds: float, loading: str) -> None:
        metrics = compute_metrics(samples, detections, detector.classes).to_dict()
        accuracy = (f"{100 * metrics[key]:.2f}" for key in ("ap50", "ap"))
        rows.append([name, *accuracy, f"{seconds / len(samples):.2f}", loading])

    start_time = time.process_time()
    detections = list(detector.detect_all([sample.path for sample in samples], min_score=0))
    add_row("detect", detections, time.process_time() - start_time, "-")
    with tempfile.TemporaryDirectory() as name:
        directory, start_time = Path(name), time.process_time()
        detector.export(path := directory / "model.onnx", min_score=0)
        seconds = time.process_time() - start_time
        print(f"Exported {path.stat().st_size / 1e6:.0f} MB in {seconds:.0f} CPU seconds.")
        for index, sample in enumerate(samples):
            np.save(directory / f"image-{index}.npy", load_image(sample.path))
        pythons = {"OpenVINO": sys.executable, "onnxruntime": arguments.onnxruntime_python}
        for runtime in filter(pythons.get, pythons):
            script = SCRIPT.format(loading_code=LOADING_CODE[runtime])
            result = measure_command(pythons[runtime], "-c", script, len(samples), cwd=directory)
            loading_seconds, seconds = map(float, result.output.split())
            outputs = [
                np.load(directory / f"outputs-{i}.npz").values() for i in range(len(samples))
            ]
            detections = [Detections(boxes, ids, scores, classes) for boxes, scores, ids in outputs]
            add_row(runtime, detections, seconds, f"{loading_seconds:.0f}")
    print(format_table(["", "AP50", "AP", "CPU s an image", "CPU s to load"], rows))


if __name__ == "__main__":
    main()

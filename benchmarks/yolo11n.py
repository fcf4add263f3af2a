"""Print the seconds an image that YOLO11n takes at 640x640 pixels, with random weights.

YOLO_PYTHON benchmarks/yolo11n.py inference
YOLO_PYTHON benchmarks/yolo11n.py training BATCH_SIZE

Ultralytics is AGPL, so YOLO_PYTHON belongs to a separate environment, which has it and OpenVINO.
"""

import os
import statistics
import sys
import tempfile
import timeit

SIDE = 640
BOXES_PER_IMAGE = 3


def time_inference(model) -> float:
    """The network alone, on OpenVINO's defaults for latency: no resizing and no NMS."""
    import openvino
    import torch

    model.eval().fuse(verbose=False).model[-1].export = True
    images = torch.rand(1, 3, SIDE, SIDE)
    with torch.no_grad():
        model(images)  # builds the anchors
        graph = openvino.convert_model(torch.export.export(model, (images,)))
    graph.reshape(list(images.shape))
    compiled = openvino.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    return statistics.median(timeit.repeat(lambda: compiled(images.numpy()), number=1, repeat=21))


def time_training(model, batch_size: int) -> float:
    """The forward pass, the loss, the backward pass and the update: no loading or augmentation."""
    import torch
    from ultralytics.cfg import get_cfg

    model.args, box_count = get_cfg(), BOXES_PER_IMAGE * batch_size
    optimizer = torch.optim.SGD(model.train().parameters(), lr=1e-4, momentum=0.9)
    batch = {
        "img": torch.rand(batch_size, 3, SIDE, SIDE),
        "batch_idx": torch.arange(box_count) // BOXES_PER_IMAGE,
        "cls": torch.zeros(box_count, 1),
        "bboxes": 0.3 + 0.3 * torch.rand(box_count, 4),
    }

    def run_step() -> None:
        optimizer.zero_grad()
        model(batch)[0].sum().backward()
        optimizer.step()

    return min(timeit.repeat(run_step, number=1, repeat=3)) / batch_size


def main(mode: str, batch_size: str = "16") -> None:
    sys.modules["openvino_telemetry"] = None
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(
            YOLO_OFFLINE="true",  # which also turns off its analytics
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
            YOLO_CONFIG_DIR=directory,
            OMP_NUM_THREADS=str(os.process_cpu_count()),  # Ultralytics would set 1
        )
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel("yolo11n.yaml", verbose=False)
        is_training = {"inference": False, "training": True}[mode]
        print(time_training(model, int(batch_size)) if is_training else time_inference(model))


if __name__ == "__main__":
    main(*sys.argv[1:])

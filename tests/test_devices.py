"""The choice of device. The tests that need a GPU are skipped without one."""

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from ciod import CiodError, Detector
from ciod.cli import app
from ciod.methods.ridge.crop.encoder import CropSummaries
from ciod.methods.ridge.crop.features import compute_class_features, compute_side_features
from ciod.methods.ridge.features.dense import compute_dense_features
from ciod.methods.ridge.features.feature_map import FeatureMap
from ciod.methods.ridge.features.region import compute_region_features
from ciod.methods.ridge.method import RidgeMethod
from ciod.ops.boxes import compute_iou
from ciod.runtime.device import get_device, use_device
from ciod.stats.gram import GramAccumulator
from ciod.stats.int8 import iterate_gram_strips, multiply_int8
from tests.methods.ridge.builders import generate_features
from tests.support import NARROW_CONFIG

pytestmark = pytest.mark.usefixtures("narrow_heads")
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

IMAGE = "val/images/100.png"


@pytest.mark.parametrize(
    ("argument", "variable", "has_gpu", "expected"),
    [
        (None, "", False, "cpu"),
        (None, "", True, "cuda"),
        (None, "cpu", True, "cpu"),
        ("auto", "cpu", True, "cuda"),
        ("cpu", "cuda", False, "cpu"),
    ],
)
def test_an_argument_precedes_the_variable(monkeypatch, argument, variable, has_gpu, expected):
    monkeypatch.setenv("CIOD_DEVICE", variable)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    with use_device(argument):
        assert get_device() == expected


def test_an_unknown_or_missing_device_is_refused(monkeypatch, shapes_dataset, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(CiodError, match="auto, cpu or cuda, not 'gpu'"):
        Detector(device="gpu")
    arguments = ["learn", str(tmp_path / "model"), str(shapes_dataset), "--device", "cuda"]
    assert "finds no CUDA GPU" in str(CliRunner().invoke(app, arguments).exception)
    assert not (tmp_path / "model").exists()
    monkeypatch.setenv("CIOD_DEVICE", "cuda")
    with pytest.raises(CiodError, match="finds no CUDA GPU"):
        Detector()


def test_the_argument_reaches_every_worker(monkeypatch, tiny_settings, shapes_dataset):
    """Any step that read the variable instead would fail."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CIOD_DEVICE", "cuda")
    detector = Detector(settings=tiny_settings, device="cpu").learn(shapes_dataset)
    assert [detector.detect(shapes_dataset / IMAGE)] == [
        *detector.detect_all(shapes_dataset / IMAGE)
    ]
    assert detector.evaluate(shapes_dataset)["ap50"] > 0
    assert detector.calibrate(shapes_dataset)

    def exhaust_memory(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(RidgeMethod, "create_feature_map", exhaust_memory)
    with pytest.raises(CiodError, match="GPU is out of memory"):
        list(detector.detect_all(shapes_dataset / IMAGE))


def test_features_use_no_tensor_of_another_device():
    """Torch refuses to mix the meta device with the CPU, as it does with a GPU."""
    config, crop = NARROW_CONFIG.features, NARROW_CONFIG.crop
    feature_map, boxes = FeatureMap(generate_features(), config, "meta"), np.float32([[0, 0, 1, 1]])
    shapes = (2, crop.grid_side, 16), (2, crop.grid_side, 15), (8,), (32,), (200,), (108,), (2,)
    summaries = CropSummaries(*(np.ones((1, *shape), np.float32) for shape in shapes))
    results = [
        compute_dense_features(feature_map, np.arange(5)),
        compute_region_features(feature_map, boxes),
        compute_class_features(summaries, feature_map, boxes, crop),
        compute_side_features(summaries, 1, np.zeros((1, 3)), crop, config, "meta"),
        *iterate_gram_strips(torch.zeros(1024, 512, dtype=torch.int8, device="meta"), 256),
    ]
    assert all(result.is_meta for result in results)


@requires_gpu
@pytest.mark.parametrize("precision", ["highest", "high"])
@pytest.mark.parametrize("minimum", [-127, 125])
def test_integer_sums_are_exact_on_a_gpu(precision, minimum):
    x = np.random.RandomState(0).randint(minimum, 128, (3001, 301)).astype(np.int8)
    previous_precision, sums = torch.get_float32_matmul_precision(), {}
    torch.set_float32_matmul_precision(precision)
    try:
        tensor = torch.from_numpy(x).cuda()
        product = multiply_int8(tensor.T, tensor).cpu().numpy()
        for device in ("cpu", "cuda"):
            with use_device(device):
                accumulator = GramAccumulator(301, ["y"])
                accumulator.add_rows(x, x[:, :1])
                sums[device] = accumulator.to_arrays(np.float64)
    finally:
        torch.set_float32_matmul_precision(previous_precision)
    np.testing.assert_array_equal(product, x.T.astype(float) @ x)
    np.testing.assert_equal(sums["cuda"], sums["cpu"])


@requires_gpu
def test_a_gpu_learns_and_detects_as_the_cpu_does(tiny_settings, crop_settings, shapes_dataset):
    expected, actual = (
        Detector(settings=tiny_settings | crop_settings, device=device)
        .learn(shapes_dataset)
        .detect(shapes_dataset / IMAGE, min_score=0)
        for device in ("cpu", "cuda")
    )
    assert actual.labels[0] == expected.labels[0]
    assert compute_iou(actual.boxes[:1], expected.boxes[:1]) > 0.85


@requires_gpu
def test_exhausted_gpu_memory_is_a_clear_error():
    with pytest.raises(CiodError, match="GPU is out of memory"), use_device("cuda"):
        torch.empty(2**40, device=get_device())

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from ciod.networks import conversion
from ciod.networks.openvino_backend import OpenVinoBackend
from ciod.networks.torch_backend import TorchBackend
from tests.networks.small_network import PIXELS, SmallClassifier

IMAGE_BATCH = PIXELS[:1]


@pytest.fixture(autouse=True)
def empty_network_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def run_from_disk():
    return OpenVinoBackend("small", SmallClassifier, None).run(IMAGE_BATCH, False)[0]


def flip_bits(path):
    content = path.read_bytes()
    path.unlink()  # earlier graphs still map the file
    path.write_bytes(bytes(byte ^ 1 for byte in content))


@pytest.mark.parametrize("file_name", [*conversion.GRAPH_FILES, conversion.CHECKSUM_FILE])
@pytest.mark.parametrize("corrupt", [flip_bits, lambda path: path.unlink()])
def test_a_corrupt_graph_is_converted_again(tmp_path, caplog, file_name, corrupt):
    expected = run_from_disk()
    (path,) = tmp_path.rglob(file_name)
    corrupt(path)
    assert np.array_equal(run_from_disk(), expected)
    assert "is corrupt" in caplog.text
    caplog.clear()
    caplog.set_level("INFO", "ciod")
    assert np.array_equal(run_from_disk(), expected)
    assert not caplog.text


def test_a_new_converter_version_converts_again(tmp_path, monkeypatch):
    run_from_disk()
    monkeypatch.setattr(conversion, "CONVERTER_VERSION", conversion.CONVERTER_VERSION + 1)
    run_from_disk()
    assert len(list(tmp_path.rglob("network.bin"))) == 2


def test_an_unwritable_cache_is_skipped(tmp_path):
    (tmp_path / "ciod").touch()
    expected = TorchBackend(SmallClassifier, "cpu").run(IMAGE_BATCH, False)[0]
    assert run_from_disk() == pytest.approx(expected, abs=0.02)


def test_no_torch_network_runs_during_an_export():
    observed_states, finished = set(), threading.Event()

    class Probe(SmallClassifier):
        def forward(self, images):
            time.sleep(0.001)
            observed_states.add((torch.compiler.is_exporting(), torch.backends.mkldnn.enabled))
            return super().forward(images)

    backend = TorchBackend(Probe, "cpu")

    def run_until_finished():
        while not finished.is_set():
            backend.run(IMAGE_BATCH, False)

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(run_until_finished) for _ in range(2)]
        try:
            run_from_disk()
        finally:
            finished.set()
    assert [future.exception() for future in futures] == [None, None]
    assert observed_states == {(False, True)}

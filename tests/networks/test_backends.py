import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HOME

from ciod.networks import backends
from ciod.networks.backends import FrozenNetwork
from tests.networks.small_network import PIXELS, SmallClassifier
from tests.support import run_command


@pytest.fixture(autouse=True)
def empty_network_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.usefixtures("each_backend")
def test_a_batched_network_takes_any_number_of_images():
    network = pickle.loads(
        pickle.dumps(FrozenNetwork("small", SmallClassifier, batch_image_size=PIXELS.shape[1:3]))
    )
    flipped_pixels = PIXELS[:, :, ::-1]
    with torch.no_grad():
        expected = SmallClassifier()(torch.tensor(flipped_pixels.copy()).permute(0, 3, 1, 2) / 255)
    for static_size in (False, True):
        for count in (5, 1, 0, 2):
            outputs = network.run(flipped_pixels[:count], static_size=static_size)
            for actual, reference in zip(outputs, expected, strict=True):
                np.testing.assert_allclose(actual, reference[:count], atol=0.02, strict=True)


def test_an_unbatched_network_rejects_a_batch():
    with pytest.raises(ValueError, match="takes 1 image, not 5"):
        FrozenNetwork("small", SmallClassifier).run(PIXELS)


def test_concurrent_threads_load_a_network_once():
    calls = []

    def create_module():
        calls.append(time.sleep(0.05))
        return SmallClassifier()

    network, cache = (
        FrozenNetwork("small", create_module, exportable=False),
        backends.BackendCache(),
    )
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(cache.load_backend, [network] * 4, ["cpu"] * 4))) == len(calls) == 1


def test_a_gpu_selects_torch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(backends, "TorchBackend", lambda create_module, device: device)
    network = FrozenNetwork("small", SmallClassifier)
    assert backends.create_backend(network, backends.get_device()) == "cuda"


# The deadlock needs a new process, and a thread that loses the GIL at the wrong moment.
CONCURRENT_FIRST_RUN_SCRIPT = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, torch
from ciod.networks.backends import FrozenNetwork, create_backend

backend = create_backend(FrozenNetwork("identity", torch.nn.Identity), "cpu")
barrier = threading.Barrier(8)
def run_first_inference(value):
    barrier.wait()
    return round(255 * backend.run(np.full((1, 4, 4, 3), value, np.uint8), False)[0].mean())

sys.setswitchinterval(1e-6)
print(*ThreadPoolExecutor(8).map(run_first_inference, range(8)))
"""


def test_many_threads_can_run_the_first_inference_at_once():
    command = [sys.executable, "-c", CONCURRENT_FIRST_RUN_SCRIPT]
    assert subprocess.check_output(command, text=True, timeout=120).split() == list("01234567")


PROPOSE_SCRIPT = """
import sys
from PIL import Image
from ciod.proposals.proposer import Proposer
from ciod.runtime.process import configure_gc
from ciod.settings import ProposalSettings

configure_gc()
print(Proposer(ProposalSettings())(Image.open(sys.argv[1])).tolist())
"""


def test_the_first_run_is_silent_and_gives_the_same_boxes_as_the_next(real_data):
    command = sys.executable, "-c", PROPOSE_SCRIPT, real_data / "voc2007/JPEGImages/000007.jpg"
    first, second = (run_command(*command, HF_HOME=HF_HOME) for _ in range(2))
    assert first.stdout == second.stdout != ""
    assert first.stderr == ""

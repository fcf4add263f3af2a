import subprocess
import sys

from ciod import Detector

# A cold process, which records the networks that are compiled while torch is imported.
COLD_START_SCRIPT = """
import sys, threading
from ciod import Detector
from ciod.networks.openvino_backend import OpenVinoBackend

compile_graph, threads = OpenVinoBackend._compile_graph, []
def record_thread(*arguments):
    threads.append(threading.current_thread())
    return compile_graph(*arguments)
OpenVinoBackend._compile_graph = record_thread

detector = Detector.load(sys.argv[1])
alone = detector.detect(sys.argv[2], min_score=0)
assert [alone] * 3 == list(detector.detect_all([sys.argv[2]] * 3, min_score=0))
assert len(threads) == 1 and threads[0] is not threading.main_thread(), threads
assert not {"torchvision", "transformers", "zarr"} & sys.modules.keys()
print(alone.scores.tolist())
"""


def test_a_cold_process_compiles_once_in_the_background_and_gives_the_same_scores(
    tiny_settings, shapes_dataset, tmp_path
):
    detector, image = Detector(settings=tiny_settings), shapes_dataset / "val/images/100.png"
    detector.learn(images=[image], boxes=[[[5, 5, 40, 40]]], labels=[["a"]])
    detector.export(tmp_path / "export")
    command = [sys.executable, "-c", COLD_START_SCRIPT, tmp_path / "export", image]
    output = subprocess.check_output(command, text=True)
    assert output.strip() == str(detector.detect(image, min_score=0).scores.tolist()) != "[]"

"""Whole commands, from an empty feature cache, in units of a stock DINOv2-S pass.

python benchmarks/commands.py DATA_DIRECTORY
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import measure_command
from training import write_coco

from ciod.datasets import read_dataset
from ciod.reporting.tables import format_table
from ciod.runtime.filesystem import get_directory_size

# It prints seconds. It runs in a subprocess, because a child's peak memory includes its
# parent's at the time of the fork.
TIME_STOCK_PASS = """
import statistics, timeit, torch, transformers
model = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
with torch.inference_mode():
    times = timeit.repeat(lambda: model(torch.ones(1, 3, 392, 518)), number=1, repeat=15)
print(statistics.median(times))
"""


def main(data_directory: Path) -> None:
    voc = data_directory.resolve() / "voc2007"
    dataset = read_dataset(voc)
    train = dataset.get_train_samples()
    aquarium = read_dataset(data_directory / "aquarium").get_train_samples()
    fish = [sample.keep_classes(["fish"]) for sample in aquarium if "fish" in sample.labels]
    with tempfile.TemporaryDirectory() as directory:
        measure = partial(measure_command, cwd=Path(directory), CIOD_CACHE=f"{directory}/cache")
        write_coco(Path(directory, "fifth.json"), train[::5])
        write_coco(Path(directory, "fish.json"), fish[:20])
        none, empty_cache = "--proposals=none", {"CIOD_CACHE": f"{directory}/empty-cache"}
        commands = {
            "--help": (0, ["--help"], {}),
            "learn": (len(train), ["learn", "model", voc, none], {}),
            "learn, features cached": (len(train[::5]), ["learn", "small", "fifth.json", none], {}),
            "export": (0, ["export", "model", "export"], {}),
            "add a class to the model of 1,000": (20, ["learn", "model", "fish.json"], {}),
            "add it to the model of 200": (20, ["learn", "small", "fish.json"], empty_cache),
        }
        unit_seconds, rows = float(measure("python", "-c", TIME_STOCK_PASS).output), []
        for label, (image_count, arguments, variables) in commands.items():
            seconds, gigabytes, *_ = measure("ciod", *arguments, **variables)
            units = f"{seconds / image_count / unit_seconds:.2f}" if image_count else "-"
            rows.append([label, image_count or "-", f"{seconds:.1f}", units, f"{gigabytes:.1f}"])
        print(f"The unit: {1000 * unit_seconds:.0f} ms")
        print(format_table(["command", "images", "s", "units an image", "GB"], rows))
        model_size = get_directory_size(Path(directory, "model"))
        export_size = Path(directory, "export").stat().st_size
        print(f"model {model_size / 1e6:.0f} MB, export {export_size / 1e6:.1f} MB\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

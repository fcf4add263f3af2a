"""A teammate's time after `dvc pull`, beside the cold run. DATA is a data set in VOC format.

python benchmarks/team.py DATA
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import commit_all, measure_command

from ciod.reporting.tables import format_percent, format_table


def main(dataset_path: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        shutil.copytree(dataset_path, root / "dataset", copy_function=shutil.copyfile)
        split_file = root / "dataset/ImageSets/Main/val.txt"
        image_ids = split_file.read_text().split()
        split_file.write_text("\n".join(image_ids[:-5]))
        measure_command("ciod", "init", "author", "--data", "dataset", cwd=root)
        measure_author = partial(measure_command, cwd=root / "author")
        measure_teammate = partial(measure_command, cwd=root / "teammate")

        timings = {"cold": measure_author("dvc", "repro").seconds}
        measure_author("dvc", "remote", "add", "--default", "team", root / "remote")
        commit_all(root / "author")
        measure_author("dvc", "push")
        measure_author("git", "clone", ".", "../teammate")
        timings["dvc pull"] = measure_teammate("dvc", "pull").seconds
        timings["after the pull"] = measure_teammate("dvc", "repro").seconds
        split_file.write_text("\n".join(image_ids))
        timings["5 new validation images"] = measure_teammate("dvc", "repro").seconds
    rows = [
        [label, f"{seconds:.1f}", format_percent(seconds / timings["cold"])]
        for label, seconds in timings.items()
    ]
    print(format_table(["run", "s", "% of cold"], rows))


if __name__ == "__main__":
    main(sys.argv[1])

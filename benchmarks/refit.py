"""The cost of adding one group to a stored model, apart from computing the group's statistics.

python benchmarks/refit.py [--groups COUNT...] [--classes COUNT]

The statistics are random, with the default widths and as if of 50,000 rows. All groups share one
file, so the largest model needs little disk space.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ciod.engine.refitting import refit_model
from ciod.engine.trainer import Trainer
from ciod.methods.base import CLASS_PREFIX, CROP_CLASS_PREFIX
from ciod.methods.ridge.training.strata import CROP_FOLDS, CROP_SIDES, Stratum, get_target_names
from ciod.model.groups import Group, build_group
from ciod.model.state import Model
from ciod.model.storage import read_model, write_model
from ciod.model.tensor_file import TensorFile
from ciod.reporting.tables import format_table
from ciod.settings import Settings

HEAD_WIDTHS = {
    **dict.fromkeys([Stratum.OBJECT_TOKENS, Stratum.OTHER_TOKENS], 4066),
    **dict.fromkeys([Stratum.TIGHT_BOXES, Stratum.NEAR_BOXES, Stratum.FAR_BOXES], 5317),
    **dict.fromkeys(CROP_SIDES, 2208),
    **dict.fromkeys(CROP_FOLDS, 2032),
}
CLASS_WIDTHS = {CLASS_PREFIX: 768, CROP_CLASS_PREFIX: 1200}
HEAD_ROW_COUNT, REPEAT_COUNT, CLASS_ROW_COUNT = 1000, 50, 50


def main(group_counts: Sequence[int], class_count: int) -> None:
    class_names = [f"{index:04}" for index in range(class_count)]
    old_statistics, new_statistics = (generate_statistics(class_names, seed) for seed in (0, 1))
    print(f"A group takes {new_statistics.size / 1e6:.0f} MB.")
    rows = []
    for group_count in group_counts:
        *groups, new_group = (create_group(index, class_names) for index in range(group_count))
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model")
            model = Model(Settings(), "", groups, {group.id: old_statistics for group in groups})
            start = time.process_time()
            write_model(refit_model(model), path)
            full_seconds, start = time.process_time() - start, time.process_time()
            model = read_model(path)
            statistics = {**model.statistics, new_group.id: new_statistics}
            write_model(refit_model(model.with_groups([*groups, new_group], statistics)), path)
            seconds, total = time.process_time() - start, read_model(path).total
        total_size = total.file.size if total else 0
        peak_size = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        values = full_seconds, seconds, total_size / 1e6, peak_size / 1e9
        rows.append([str(group_count), *(f"{value:.1f}" for value in values)])
    headers = ["groups", "CPU s to fit the others", "CPU s to add one", "total MB", "peak GB"]
    print(format_table(headers, rows))


def create_group(index: int, class_names: Sequence[str]) -> Group:
    """Return a group whose classes are renamed to ones of its own."""
    group = build_group(str(index), [], class_names)[0].model_copy(update={"id": f"{index:024x}"})
    return group.with_renames({name: f"{index} {name}" for name in class_names})


def generate_statistics(class_names: Sequence[str], seed: int) -> TensorFile:
    random = np.random.default_rng(seed)
    rows_statistics, statistics = (
        Trainer(Settings()).method.create_statistics(class_names) for _ in range(2)
    )
    for stratum, width in HEAD_WIDTHS.items():
        x = (random.normal(0, 35, (HEAD_ROW_COUNT, width)).clip(0, 140) - 13).astype(np.int8)
        y = np.zeros((len(x), len(get_target_names(stratum, class_names))), np.int8)
        y[np.arange(len(x)), random.integers(y.shape[1], size=len(x))] = 64
        rows_statistics.add_rows({stratum: (x, y)})
    rows_statistics.flush_head_rows()
    sums = rows_statistics.to_arrays(np.float64)
    for array in sums.values():
        array *= REPEAT_COUNT
    statistics.add_arrays(sums, class_names)
    for name in class_names:
        for prefix, width in CLASS_WIDTHS.items():
            x = random.normal(random.normal(0, 17, width), 17, (CLASS_ROW_COUNT, width))
            statistics.add_rows({prefix + name: (x.astype(np.int8), np.ones((len(x), 1), np.int8))})
    return TensorFile.from_arrays(statistics.to_arrays())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, nargs="+", default=[2, 100], help="after adding one")
    parser.add_argument("--classes", type=int, default=1, help="in each group")
    arguments = parser.parse_args()
    main(arguments.groups, arguments.classes)

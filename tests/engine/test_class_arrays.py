"""Edited statistics equal those that are accumulated from edited rows, in both stored forms."""

import numpy as np
import pytest

from ciod.engine.class_arrays import rename_class_arrays, select_class_arrays
from ciod.methods.ridge.training.statistics import RidgeStatistics
from tests.model.builders import create_group

STORED_CLASSES = "a", "a/b", "c"


def accumulate_rows(row_count, names):
    """Return the stored form of fixed rows, with each stored class mapped by `names`."""
    random = np.random.default_rng(0)
    x, box_targets = random.integers(-127, 128, (2, row_count, 4), np.int8)
    quality = random.integers(0, 128, (row_count, 1), np.int8)
    labels = np.resize([names.get(name, "") for name in STORED_CLASSES], row_count)
    statistics = RidgeStatistics(set(names.values()), 5)
    one_hot = labels[:, None] == np.array(statistics.class_names)
    rows = {"boxes": (x, np.hstack([box_targets, quality * one_hot]))}
    for name, mask in zip(statistics.class_names, one_hot.T, strict=True):
        rows[f"class {name}"] = x[mask], np.ones((mask.sum(), 1), np.int8)
    statistics.add_rows(rows)
    return statistics.to_arrays()


def sum_parts(parts, class_names):
    statistics = RidgeStatistics(class_names, 5)
    for part in parts:
        statistics.add_arrays(part, class_names)
    for accumulator in statistics.accumulators.values():
        accumulator.get_target_sums([])  # converts rows to sums
    return statistics.to_arrays()


@pytest.mark.parametrize("row_count", [6, 60])
@pytest.mark.parametrize("renames", [{"a": "z"}, {"a": "c"}, {"a": "c", "c": "a"}])
def test_renaming_equals_accumulating_renamed_rows(row_count, renames):
    group = create_group("g", "x", STORED_CLASSES)
    renamed = group.with_renames(renames)
    parts = rename_class_arrays(accumulate_rows(row_count, group.name_by_stored_name), renamed)
    expected = [accumulate_rows(row_count, renamed.name_by_stored_name)]
    np.testing.assert_equal(sum_parts(parts, renamed.classes), sum_parts(expected, renamed.classes))


@pytest.mark.parametrize("row_count", [6, 60])
@pytest.mark.parametrize("class_name", STORED_CLASSES)
def test_forgetting_equals_accumulating_its_rows_as_background(row_count, class_name):
    group = create_group("g", "x", STORED_CLASSES)
    reduced = group.without_class(class_name)
    np.testing.assert_equal(
        select_class_arrays(
            accumulate_rows(row_count, group.name_by_stored_name),
            group.stored_classes,
            reduced.stored_classes,
        ),
        accumulate_rows(row_count, reduced.name_by_stored_name),
    )

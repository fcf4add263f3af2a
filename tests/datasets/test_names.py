"""Splits, classes and protocols, as users type them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ciod.datasets import get_class_names, select_classes, split_classes
from ciod.datasets.splits import select_split
from ciod.errors import CiodError
from ciod.structures.sample import Sample

SAMPLE = Sample(
    *(Path("/1.jpg"), "0", 9, 9, np.zeros((4, 4), np.float32)),
    labels=("zebra", "café", "herd", "speck"),
    crowd=np.array([False, False, True, False]),
    difficult=np.array([False, False, False, True]),
)


@pytest.mark.parametrize(
    ("names", "requested", "chosen"),
    [
        ("train valid test", "validation", "valid"),
        ("train test", "validation", "test"),
        ("train2017 val2017", "val", "val2017"),
        ("Training Validation", "VALID", "Validation"),
        ("trainval train val", "train", "train"),
        ("trainval test", "train", "trainval"),
        ("unsplit val", "train", "unsplit"),
        ("default", "train", "default"),
        ("train night", "Night", "night"),
    ],
)
def test_split_names_are_forgiving(names, requested, chosen):
    assert select_split(names.split(), requested, "pets") == chosen


@pytest.mark.parametrize(
    ("names", "requested", "message"),
    [
        ("train valid", "vaild", "Did you mean 'valid'"),
        ("train test", "val", "no split 'val'"),
        ("val2017", "val2014", "no split 'val2014'"),
        ("val test", "train", "no split 'train'"),
        ("train trainval", "validation", "no validation split.*--split"),
        ("train2014 train2017", "train", "several train splits"),
    ],
)
def test_a_split_is_not_guessed(names, requested, message):
    with pytest.raises(CiodError, match=f"pets has .*{message}"):
        select_split(names.split(), requested, "pets")


def test_classes():
    assert get_class_names([]) == []
    assert get_class_names([SAMPLE]) == select_classes([SAMPLE], None) == ["café", "zebra"]
    assert select_classes([SAMPLE], ["zebra", " cafe\u0301", "zebra", ""]) == ["café", "zebra"]
    assert select_classes([SAMPLE], "zebra") == ["zebra"]


@pytest.mark.parametrize(
    ("samples", "requested", "message"),
    [
        ([], None, "no boxes"),
        ([SAMPLE], [], "empty"),
        ([SAMPLE], ["Zebras"], "Did you mean 'zebra'"),
        ([SAMPLE], ["herd"], "only crowd or difficult"),
    ],
)
def test_classes_that_cannot_be_learned(samples, requested, message):
    with pytest.raises(CiodError, match=message):
        select_classes(samples, requested)


@pytest.mark.parametrize(
    ("protocol", "groups"),
    [("6", "abcdef"), ("3+3", "abc def"), ("2x3", "ab cd ef"), (" 4 + 1X2 ", "abcd e f")],
)
def test_protocols(protocol, groups):
    assert split_classes("fedcba", protocol) == [list(group) for group in groups.split()]


@pytest.mark.parametrize("protocol", ["", "3+", "0+7", "7x0", "-7", "3,4", "x7", "1x" + "9" * 20])
def test_malformed_protocols(protocol):
    with pytest.raises(CiodError, match="is not a protocol"):
        split_classes("abcdefg", protocol)


def test_a_protocol_must_cover_the_classes():
    with pytest.raises(CiodError, match=r"covers 20 classes, but the data set has 7.*'4\+3'"):
        split_classes("abcdefg", "5+5x3")


@given(st.permutations("abcdefghijklmnopqrst"), st.integers())
def test_a_shuffle_depends_on_the_seed_alone(names, seed):
    groups = split_classes(names, "5+5x3", seed)
    assert groups == split_classes(sorted(names), "5+5x3", seed)
    assert groups != split_classes(names, "5+5x3", seed + 1)
    assert sorted(name for group in groups for name in group) == sorted(names)

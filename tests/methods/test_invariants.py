"""Order, worker count, merging, forgetting, saving and loading change no bit, for every method."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ciod import Detector
from ciod.methods.registry import METHODS
from ciod.methods.ridge.config import RIDGE_CONFIG
from tests.support import COLORS, FEW_CROPS_CONFIG, write_shapes, write_voc_subset

ANCHORS = {"proposals.source": "anchors", "proposals.boxes": 60}
# Anchors give every method proposals without a second network.
SETUPS = {"default": {}, "crops": {}, "sizes and views": {"learning.max_views": 2}} | {
    f"{name} with anchors": ANCHORS | {"classifier.method": name} for name in METHODS
}


def choose_side(group_name, overrides):
    """In the set-up with views, neighboring groups have different input sizes."""
    return (
        112 + 28 * (int(group_name[1:]) % 2) if overrides.get("learning.max_views") == 2 else None
    )


def learn_plan(plan, overrides):
    detector = Detector(settings=overrides)
    for name, data, classes in plan:
        detector.learn(data, classes=classes, group=name, side=choose_side(name, overrides))
    return detector


def assert_invariants(plan, shuffled_plan, image, overrides, directory):
    def detect(detector):
        return detector.detect(image, min_score=0)

    complete = learn_plan(plan, overrides)
    expected = detect(complete)
    assert len(expected) > 0

    complete.save(directory / "complete")
    complete.export(directory / "export")
    assert detect(Detector.load(directory / "complete")) == expected
    assert detect(Detector.load(directory / "export")) == expected

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CIOD_WORKERS", "3")
        patch.setenv("CIOD_CACHE_GB", "0")
        patch.setenv("CIOD_CACHE", str(directory / "empty"))
        reordered = learn_plan(shuffled_plan, overrides)
        assert list(reordered.detect_all([image], min_score=0)) == [expected]

    # The middle groups are in both halves, and must count once.
    first, second = (
        learn_plan(half, overrides) for half in (shuffled_plan[:-1], shuffled_plan[1:])
    )
    first.save(directory / "first")
    assert detect(second.merge(first)) == expected

    name, data, classes = shuffled_plan[-1]
    assert detect(complete.forget(name)) == detect(first) != expected

    # The last group is learned from a copy, with every earlier image and the cache deleted.
    data_copy = shutil.copytree(data, directory / "copy")
    for _, earlier_data, _ in plan:
        shutil.rmtree(earlier_data, ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CIOD_CACHE", str(directory / "new"))
        resumed = Detector.load(directory / "first").learn(
            data_copy, classes=classes, group=name, side=choose_side(name, overrides)
        )
    assert detect(resumed) == expected


@pytest.mark.parametrize("setup", SETUPS)
@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    groups=st.lists(
        st.tuples(st.integers(4, 20), st.sets(st.sampled_from(COLORS), min_size=1)),
        min_size=2,
        max_size=4,
    ),
    random=st.randoms(),
)
def test_on_seeded_plans(
    tiny_settings, shapes_dataset, crop_settings, narrow_heads, setup, groups, random
):
    overrides = tiny_settings | SETUPS[setup] | (crop_settings if setup == "crops" else {})
    with tempfile.TemporaryDirectory() as name:
        directory, plan = Path(name), []
        for index, (image_count, classes) in enumerate(groups, 1):
            numbers = range(1000 * index, 1000 * index + image_count)
            data = write_shapes(directory / f"g{index}", numbers, [])
            plan.append((f"g{index}", data, sorted(classes)))
        shuffled_plan = random.sample(plan, len(plan))
        if shuffled_plan == plan:
            shuffled_plan.reverse()
        image = shapes_dataset / "val/images/100.png"
        assert_invariants(plan, shuffled_plan, image, overrides, directory)


def test_on_real_features(real_data, tmp_path):
    early, late = (
        write_voc_subset(real_data / "bccd", tmp_path / name, part, slice(1))
        for name, part in (("early", slice(6)), ("late", slice(6, 12)))
    )
    plan = [("a", early, ["RBC"]), ("b", early, ["WBC"]), ("c", late, ["WBC", "Platelets"])]
    image = real_data / "bccd/JPEGImages/BloodImage_00000.jpg"
    with RIDGE_CONFIG.set(FEW_CROPS_CONFIG):
        assert_invariants(plan, plan[::-1], image, {"learning.max_views": 1}, tmp_path)

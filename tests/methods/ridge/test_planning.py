from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from ciod.backbones.backbone import Backbone
from ciod.backbones.views import create_view_extractor
from ciod.methods.registry import create_method
from ciod.methods.ridge.config import DEFAULT_CONFIG
from ciod.methods.ridge.training.config import PlanConfig, SamplingConfig
from ciod.methods.ridge.training.planning import choose_crop_factor, list_views
from ciod.methods.ridge.training.rows import build_image_rows
from ciod.methods.ridge.training.strata import Stratum
from ciod.settings import Settings
from ciod.structures.plan import GroupPlan, View
from tests.methods.ridge.builders import create_feature_map
from tests.support import create_sample

DEFAULT_RANGE = 518, 644
VIEWS = list_views(GroupPlan.from_side_range((224, 224), view_count=8), PlanConfig())


def choose_plan(box_sides, *, overrides=None, side=None, image_count=1, long_side=3220, **flags):
    boxes = [[0, 0, 2 * box_side, box_side / 2] for box_side in box_sides]
    sample = create_sample("a", boxes, ["cat"] * len(boxes), size=(long_side, 200), **flags)
    method = create_method(Settings().apply_overrides({"crops.enabled": False} | (overrides or {})))
    return method.choose_plan([sample] * image_count, 14, side)


# 1.75 tokens are 122.5 pixels of this image at a long side of 644, 88.05 at 896 and 61.25 at 1288.
@pytest.mark.parametrize(
    ("box_sides", "expected"),
    [
        ([123], DEFAULT_RANGE),
        ([122], (896, 896)),
        ([88], (1288, 1288)),
        ([61], (1792, 1792)),
        ([2], (1792, 1792)),
        ([2, 123, 123, 123, 123], DEFAULT_RANGE),
        ([2, 100, 500, 500, 500], (896, 896)),
    ],
)
def test_the_lower_quartile_of_the_box_sides_selects_the_input_size(box_sides, expected):
    assert choose_plan(box_sides).side_range == expected


def test_the_input_size_accounts_for_upscaling_and_skips_ignored_boxes():
    assert choose_plan([13], long_side=259).side_range == DEFAULT_RANGE
    assert choose_plan([12], long_side=259).side_range == (896, 896)
    assert choose_plan([2, 200], difficult=[True, False]).side_range == DEFAULT_RANGE


def test_a_requested_size_overrides_the_choice():
    assert choose_plan([2], side=300).side_range == (300, 300)
    assert choose_plan([2], overrides={"backbone.max_side": 700}).side_range == (518, 700)


@pytest.mark.parametrize(
    "overrides", [{"proposals.source": "anchors"}, {"classifier.method": "dissertation"}]
)
def test_the_papers_methods_keep_their_size_and_one_view(overrides):
    plan = choose_plan([2], overrides=overrides)
    assert (plan.side_range, plan.view_count) == (DEFAULT_RANGE, 1)


@pytest.mark.parametrize(
    ("image_count", "max_views", "expected"),
    [(1, None, 8), (21, None, 4), (80, None, 2), (81, None, 1), (500, 4, 1), (1, 3, 3), (1, 50, 8)],
)
def test_smaller_groups_get_more_views(image_count, max_views, expected):
    plan = choose_plan([200], image_count=image_count, overrides={"learning.max_views": max_views})
    assert (plan.view_count, plan.warp_count) == (expected, 2 * expected - 1)


def test_the_views_cover_the_ranges_evenly():
    _, numbers, scales, aspects = zip(*VIEWS, strict=True)
    assert (numbers, scales[0], aspects[0]) == (tuple(range(8)), 1, 1)
    gaps = np.diff(np.log([0.55, *sorted(scales), 1.4]))
    assert 0 < gaps.min() < gaps.max() < 0.15
    assert 1 / 1.15 <= min(aspects) < 0.95 < 1.05 < max(aspects) <= 1.15


def test_each_view_has_its_own_fingerprint_and_view_0_has_the_backbones(tiny_settings):
    sides = {"backbone.min_side": 224, "backbone.max_side": 224}
    backbone, larger = (
        Backbone(Settings().apply_overrides(tiny_settings | overrides).backbone)
        for overrides in ({}, sides)
    )
    fingerprints = [create_view_extractor(backbone, view).fingerprint for view in VIEWS]
    assert fingerprints[0] == larger.fingerprint != backbone.fingerprint
    assert len(set(fingerprints)) == len(VIEWS)


def test_a_view_is_the_resized_and_flipped_image(tiny_settings):
    backbone = Backbone(Settings().apply_overrides(tiny_settings).backbone)
    image = Image.fromarray(np.random.RandomState(0).randint(256, size=(100, 200, 3), dtype="u1"))
    for number, transform in ((2, Image.Image.copy), (3, ImageOps.mirror)):
        extractor = create_view_extractor(backbone, View((280, 280), number, 0.5, 1.21))
        features = extractor(image)
        pixels = np.asarray(transform(image.resize((11 * 14, 5 * 14))))
        np.testing.assert_array_equal(features, backbone.extract_from_pixels(pixels))
        assert features.nbytes == extractor.estimate_stored_bytes(*image.size)


def test_an_odd_view_has_flipped_labels_and_each_view_its_own_seed_and_no_embeddings():
    sample = create_sample("a", [[0, 20, 30, 70]], ["cat"])
    config = replace(SamplingConfig(), background_token_count=2000)
    rows = [build_image_rows(create_feature_map(), sample, ["cat"], config, view) for view in VIEWS]
    assert ["class cat" in view_rows for view_rows in rows] == [True] + [False] * 7
    # The first target is the offset from a uniformly drawn token to the box's center.
    offsets = [view_rows[Stratum.OTHER_TOKENS][1][:, 0].mean() for view_rows in rows]
    assert np.sign(offsets).tolist() == [-1, 1] * 4
    assert len(set(offsets)) == len(VIEWS)


@pytest.mark.parametrize(
    ("image_count", "box_count", "expected_crop_count"),
    [(2, 4, 2 * 96), (50, 4, 1600), (500, 4, 8000), (500, 25, 10_000), (10_000, 4, 40_000)],
)
def test_crops_follow_the_groups_budget(image_count, box_count, expected_crop_count):
    sample = create_sample("a", [[0, 0, 9, 9]] * box_count, ["cat"] * box_count)
    factor = choose_crop_factor([sample] * image_count, DEFAULT_CONFIG.plan)
    assert image_count * factor * box_count**0.5 == expected_crop_count


def test_a_growing_group_seldom_changes_its_crop_factor():
    samples = [
        create_sample("a", [[0, 0, 9, 9]] * count, ["cat"] * count)
        for count in np.random.RandomState(0).randint(1, 12, 300)
    ]
    factors = [choose_crop_factor(samples[:count], PlanConfig()) for count in range(1, 300)]
    assert np.count_nonzero(np.diff(factors)) == 3

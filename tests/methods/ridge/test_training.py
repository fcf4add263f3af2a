import pytest

from ciod.methods.ridge.training.config import SamplingConfig
from ciod.methods.ridge.training.rows import build_image_rows
from ciod.methods.ridge.training.saliency import SaliencyConfig
from ciod.methods.ridge.training.strata import Stratum
from tests.methods.ridge.builders import create_feature_map
from tests.support import create_sample

CONFIG = SamplingConfig()


@pytest.mark.parametrize("flag", ["crowd", "difficult"])
def test_ignored_boxes_are_neither_positives_nor_background(flag):
    sample = create_sample("a", [[0, 0, 100, 100]], ["cat"], **{flag: [True]})
    rows = build_image_rows(create_feature_map(), sample, ["cat"], CONFIG)
    assert {len(x) for x, _ in rows.values()} == {0}


def test_an_image_with_no_boxes_is_background():
    rows = build_image_rows(create_feature_map(), create_sample("a"), ["cat"], CONFIG)
    assert {stratum: len(x) for stratum, (x, _) in rows.items() if len(x)} == {
        Stratum.OTHER_TOKENS: CONFIG.background_token_count,
        Stratum.FAR_BOXES: CONFIG.random_box_count + SaliencyConfig.box_count,
    }
    assert not any(y.any() for _, y in rows.values())

import re

import pytest

from ciod import Detector, SettingsError
from ciod.engine.trainer import Trainer
from ciod.settings import PRESETS, Settings
from tests.support import REPOSITORY_ROOT

DEFAULTS = Settings().to_flat_dict()


def read_documented_settings():
    """The cells of each setting's row in docs/parameters.md, by key and column title."""
    rows = {}
    for line in (REPOSITORY_ROOT / "docs/parameters.md").read_text().splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if cells[0] == "Key":
            titles = cells
        keys = re.findall(r"`([\w.]+)`", cells[0]) if line.startswith("|") else []
        for index, key in enumerate(keys):
            if key in DEFAULTS:
                rows[key] = dict(zip(titles, cells, strict=True))
                if len(keys) > 1:
                    rows[key]["Default"] = rows[key]["Default"].split(", ")[index]
    return rows


def test_documented_defaults_and_fixed_keys_are_the_real_ones():
    rows = read_documented_settings()
    assert rows.keys() == DEFAULTS.keys()
    documented = {key: row["Default"].strip("`") for key, row in rows.items()}
    expected = {key: str(value).lower() for key, value in DEFAULTS.items() if value is not None}
    assert {key: documented[key] for key in expected} == expected
    assert {key for key, row in rows.items() if "*" in row["Key"]} == Settings.FIXED_BY_LEARNING


def test_documented_ranges_are_the_real_ones():
    ranges = {key: row.get("Range", "") for key, row in read_documented_settings().items()}
    ranges = {
        key: text.replace(",", "").split("..") for key, text in ranges.items() if ".." in text
    }
    assert len(ranges) >= 8
    wide = Settings().apply_overrides({"backbone.min_side": 64, "backbone.max_side": 2048})
    for key, bounds in ranges.items():
        low, high = map(float, bounds)
        for value in (low, high):
            assert wide.apply_overrides({key: value}).to_flat_dict()[key] == value
        for value in (low - 1, high + 1):
            with pytest.raises(SettingsError, match=key):
                wide.apply_overrides({key: value})


def test_every_setting_that_changes_the_statistics_is_fixed_by_learning():
    settings = Settings().apply_overrides(
        {"proposals.source": "anchors", "classifier.method": "dissertation"}
    )
    statistics_key = Trainer(settings).get_statistics_key()
    changing_keys = set()
    for key, value in settings.to_flat_dict().items():
        if type(value) in (int, float):
            new_value = value + 1 if isinstance(value, int) else value * 0.9
            trainer = Trainer(settings.apply_overrides({key: new_value}))
            if trainer.get_statistics_key() != statistics_key:
                changing_keys.add(key)
    assert {"anchors.lambda", "classifier.points"} <= changing_keys <= Settings.FIXED_BY_LEARNING


def test_selecting_another_network_resets_its_weights():
    settings = Settings().apply_overrides({"backbone.weights": "owner/name"})
    assert settings.apply_overrides({"backbone.name": "DINOv2"}) == settings
    assert settings.apply_overrides({"backbone.name": "clip-vit"}).backbone.weights is None


@pytest.mark.parametrize("overrides", [{3: 1}, {"ppca": {"npc": 3}}, {"backbone.weights": ["a"]}])
def test_malformed_overrides_raise_a_settings_error(overrides):
    with pytest.raises(SettingsError, match=str(next(iter(overrides)))):
        Settings().apply_overrides(overrides)


def test_a_preset_is_overridden_by_other_settings_and_saved(tmp_path):
    with pytest.raises(SettingsError, match=r"no preset .fats.*fast"):
        Detector(preset="fats")
    Detector(preset="fast", settings={"backbone.max_side": 400}).save(tmp_path / "model")
    expected = DEFAULTS | PRESETS["fast"] | {"backbone.max_side": 400}
    assert Detector.load(tmp_path / "model").settings.to_flat_dict() == expected

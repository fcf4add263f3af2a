"""Score thresholds, with a key of everything that determined the scores they were chosen on."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from ciod.model.class_table import ClassTable
from ciod.model.groups import Group
from ciod.runtime.hashing import hash_json
from ciod.settings import MIN_SCORE, Settings, StrictModel

# A release that changes the scores of a stored model increments this.
SCORE_VERSION = 4
# Prefixes of the settings that change no score of a learned class, or only through the groups.
_UNRELATED_KEYS = "backbone.", "crops.weights", "learning.", "open_world."
# The key omits these values. They are the first defaults, so that stored keys stay valid.
_BASELINE_SETTINGS = Settings().apply_overrides({"proposals.source": "detr"})

STALE_CALIBRATION_WARNING = (
    "The model's groups or settings have changed since it was calibrated, so every class has the "
    f"default threshold of {MIN_SCORE}. Run `ciod calibrate` again, or `ciod calibrate --reset`."
)


class Calibration(StrictModel):
    """The result of `calibrate`. The aliases are the stored keys.

    Attributes:
        score_key: The model's `compute_score_key` at that time. With another, this is stale.
        thresholds: By class id. None keeps the default.
    """

    score_key: str = Field(alias="key")
    thresholds: tuple[Annotated[float, Field(ge=0, le=1)] | None, ...] = Field(alias="thresholds")


def compute_score_key(settings: Settings, groups: Iterable[Group], table: ClassTable) -> str:
    """Hash what determines the scores of each class id. A plain rename does not change it."""
    ids, values = table.ids, settings.to_flat_dict()
    # Defaults are left out, so that a release can add a setting or a field of the plan.
    keys = sorted(settings.find_differing_keys(_BASELINE_SETTINGS))
    group_keys = (
        hash_json(
            [
                group.content_key,
                group.plan.model_dump(exclude_defaults=True),
                [ids[name] for name in group.name_by_stored_name.values()],
            ]
        )
        for group in groups
    )
    changed_values = {key: values[key] for key in keys if not key.startswith(_UNRELATED_KEYS)}
    return hash_json([SCORE_VERSION, changed_values, sorted(group_keys)])

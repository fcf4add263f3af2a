"""The validated user settings and their defaults. docs/parameters.md describes each key.

A field's name, or its alias, is a key of params.yaml and of every stored model.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ciod.errors import SettingsError, suggest_name
from ciod.network_registry import (
    BACKBONES,
    DEFAULT_LONG_SIDE,
    DEFAULT_MAX_PROPOSALS,
    PROPOSAL_SOURCES,
)

Strategy = Literal["proportional", "pair", "nelder_mead"]
Variant = Literal["default", "dissertation"]

MIN_SCORE = 0.4
MAX_DETECTIONS = 2000  # in one image
SIDE_KEYS = "backbone.min_side", "backbone.max_side"

PRESETS: dict[str, dict[str, Any]] = {
    # For detection at several images a second on a CPU, at a cost in accuracy.
    "fast": {
        "backbone.min_side": 294,
        "backbone.max_side": 294,
        "proposals.source": "none",
        "proposals.dense_boxes": 24,
        "crops.enabled": False,
    },
    # The configuration of the dissertation's Chapters 4 and 5.
    "dissertation": {
        "backbone.name": "clip_resnet",
        "backbone.min_side": 640,
        "backbone.max_side": 800,
        "proposals.min_objectness": 0.1,
        "classifier.method": "dissertation",
        "ppca.npc": 100,
        "ppca.lambda": 0.01,
    },
    # The configuration of its Chapters 2 and 3.
    "dissertation_anchors": {
        "backbone.name": "faster_rcnn",
        "proposals.source": "anchors",
        "anchors.sizes": 20,
        "anchors.padding": True,
        "anchors.selection": "dissertation",
        "anchors.alpha": 3e-6,
    },
}

Count = Annotated[int, Field(ge=1)]
SideLength = Annotated[int, Field(ge=64, le=2048)]
type SideRange = tuple[int, int]  # an input size: the bounds of an image's long side
UnitInterval = Annotated[float, Field(ge=0, le=1)]


def get_preset(name: str | None) -> dict[str, Any]:
    """Return the settings of a preset, by dotted key."""
    if name and name not in PRESETS:
        raise SettingsError(f"There is no preset {name!r}. {suggest_name(name, PRESETS)}")
    return PRESETS[name] if name else {}


def _normalize_name(name: object) -> str:
    return str(name).lower().replace("-", "_")


def _get_network_name(name: object) -> str:
    """Return the network that a value of `backbone.name` or `proposals.source` can run."""
    return "detr" if _normalize_name(name) == "auto" else _normalize_name(name)


def list_proposal_names() -> list[str]:
    """Return the values of `proposals.source`: auto, registered sources, the learned one, none."""
    return ["auto", *PROPOSAL_SOURCES, "anchors", "none"]


def _require_choice(list_choices: Callable[[], Iterable[str]]) -> AfterValidator:
    def validate_name(name: str) -> str:
        if name not in list_choices():
            raise ValueError(f"Input should be one of {', '.join(map(repr, list_choices()))}")
        return name

    return AfterValidator(validate_name)


BackboneName = Annotated[str, BeforeValidator(_normalize_name), _require_choice(BACKBONES.keys)]
ProposalName = Annotated[
    str, BeforeValidator(_normalize_name), _require_choice(list_proposal_names)
]


class StrictModel(BaseModel):
    """An immutable record that rejects unknown keys, and is serialized by its aliases."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _reject_booleans(cls, value: Any, info: ValidationInfo) -> Any:
        expected_type = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and expected_type is not bool:  # pydantic would read 0 or 1
            raise ValueError("Input should be a number or a name")
        return value

    @classmethod
    def parse(cls, values: Any, origin: str) -> Self:
        """Validate nested mappings.

        Args:
            values: The fields by their keys.
            origin: Starts each line of an error, such as the name of the file that was read.

        Raises:
            SettingsError: With one line for each invalid key.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            lines = (f"{origin}: {cls._describe_error(details)}" for details in error.errors())
            raise SettingsError("\n".join(lines)) from None

    @classmethod
    def _describe_error(cls, details: Mapping[str, Any]) -> str:
        key = ".".join(map(str, details["loc"]))
        if details["type"] == "extra_forbidden":
            return f"{key} is not a parameter. {suggest_name(key, cls._list_keys())}"
        message = details["msg"].removeprefix("Value error, ")
        if not isinstance(details["input"], dict):
            message += f", not {details['input']!r}"
        return f"{key}: {message}." if key else f"{message}."

    @classmethod
    def _list_keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(field.alias or name)
            if isinstance(field.default, StrictModel):
                keys += [f"{name}.{key}" for key in field.default._list_keys()]
        return keys


class BackboneSettings(StrictModel):
    """The frozen network that computes features, and the range of an image's long side."""

    name: BackboneName = "dinov2"
    weights: str | None = None
    min_side: SideLength = 518
    max_side: SideLength = 644

    @property
    def side_range(self) -> SideRange:
        """`min_side` and `max_side`."""
        return self.min_side, self.max_side

    @model_validator(mode="after")
    def _check_side_order(self) -> Self:
        if self.min_side > self.max_side:
            raise ValueError(
                f"backbone.min_side is larger than backbone.max_side ({self.min_side} > "
                f"{self.max_side})"
            )
        return self


class ProposalSettings(StrictModel):
    """The source of class-agnostic boxes."""

    source: ProposalName = "auto"
    weights: str | None = None
    side: SideLength | None = None
    prompt: Annotated[str, Field(min_length=1)] = "generic"
    boxes: Annotated[int, Field(ge=1, le=10_000)] | None = None
    min_objectness: UnitInterval = 0
    dense_boxes: Annotated[int, Field(ge=1, le=1000)] | None = None

    @property
    def network_name(self) -> str:
        """`source`, with `auto` replaced by the network that it can run."""
        return _get_network_name(self.source)

    @property
    def long_side(self) -> int | None:
        """The input's long side in pixels. None selects the network's published preprocessing."""
        spec = PROPOSAL_SOURCES.get(self.network_name)
        return self.side or (spec.long_side if spec else DEFAULT_LONG_SIDE)

    @property
    def max_proposals(self) -> int:
        """The maximum number of proposals for an image."""
        spec = PROPOSAL_SOURCES.get(self.network_name)
        return self.boxes or (spec.max_proposals if spec else DEFAULT_MAX_PROPOSALS)


class AnchorSettings(StrictModel):
    """The dissertation's anchor generator, for `proposals.source=anchors`."""

    sizes: Annotated[int, Field(ge=1, le=40)] = 1
    min_side: SideLength = 200
    max_side: SideLength = 800
    padding: bool = False
    min_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.2
    max_ratio: Annotated[float, Field(gt=1)] = 15
    positive_iou: Annotated[float, Field(ge=0.5, lt=1)] = 0.7
    negative_iou: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    nms_iou: Annotated[float, Field(gt=0, lt=1)] = 0.6
    penalty: Annotated[float, Field(ge=1e-4, le=1e6, alias="lambda")] = 0.1
    selection: Annotated[Variant, BeforeValidator(_normalize_name)] = "default"
    strategy: Annotated[Strategy, BeforeValidator(_normalize_name)] = "proportional"
    alpha: Annotated[float, Field(gt=0, le=1)] | None = None

    @property
    def ratios(self) -> tuple[float, float]:
        """The range of an anchor's width over its height."""
        return self.min_ratio, self.max_ratio


class ClassifierSettings(StrictModel):
    """The choice of method. The other keys are read only by the dissertation's."""

    method: Annotated[Variant, BeforeValidator(_normalize_name)] = "default"
    points: Annotated[int, Field(ge=0, le=64)] = 5
    cutoff: Annotated[float, Field(gt=0)] | None = None
    nms_iou: UnitInterval = 0.5


class OpenWorldSettings(StrictModel):
    """The detection of unseen classes and of unknown objects."""

    weights: str | None = None
    false_unknowns: Annotated[float, Field(gt=0, le=0.2)] = 0.1


class LearningSettings(StrictModel):
    """Limits on the groups that are learned from now on."""

    max_views: Count | None = None


class CropSettings(StrictModel):
    """The default method's second stage. Groups that are learned without it never use it."""

    enabled: bool = True
    weights: str | None = None


class RidgeSettings(StrictModel):
    """The regularization of the default method's heads."""

    penalty: Annotated[float, Field(ge=10, le=1e9, alias="lambda")] = 700


class PpcaSettings(StrictModel):
    """The component count and the noise variance of each class's probabilistic PCA."""

    npc: Annotated[int, Field(ge=0, le=4096)] = 20
    noise: Annotated[float, Field(ge=1e-6, le=1e3, alias="lambda")] = 0.002


class Settings(StrictModel):
    """All settings of a model. Each field is a section of params.yaml."""

    backbone: BackboneSettings = BackboneSettings()
    proposals: ProposalSettings = ProposalSettings()
    learning: LearningSettings = LearningSettings()
    crops: CropSettings = CropSettings()
    ridge: RidgeSettings = RidgeSettings()
    ppca: PpcaSettings = PpcaSettings()
    open_world: OpenWorldSettings = OpenWorldSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    anchors: AnchorSettings = AnchorSettings()

    # The stored statistics depend on these. backbone.weights is checked by its digest instead.
    FIXED_BY_LEARNING: ClassVar = {
        *("backbone.name", *SIDE_KEYS),
        *("classifier.method", "classifier.points"),
        *(f"anchors.{key}" for key in ("sizes", "min_side", "max_side", "min_ratio", "max_ratio")),
        *(f"anchors.{key}_iou" for key in ("positive", "negative", "nms")),
        *("anchors.padding", "anchors.selection"),
        "anchors.lambda",  # a group stores the scores of classifiers that were solved with it
    }

    @model_validator(mode="after")
    def _require_proposals(self) -> Self:
        if self.classifier.method == "dissertation" and self.proposals.source == "none":
            raise ValueError("classifier.method=dissertation needs a proposals.source, not none")
        return self

    @property
    def has_single_size(self) -> bool:
        """Whether all groups have the input size of `backbone` and one view, as in the papers."""
        return self.classifier.method != "default" or self.proposals.source == "anchors"

    @property
    def has_automatic_proposals(self) -> bool:
        """Whether each group decides if DETR runs. The dissertation's method always needs it."""
        return self.proposals.source == "auto" and self.classifier.method == "default"

    def to_flat_dict(self) -> dict[str, Any]:
        """Return the values by dotted key, such as `ppca.npc`."""
        return {
            f"{section}.{name}": value
            for section, values in self._dump_sections().items()
            for name, value in values.items()
        }

    def find_differing_keys(self, other: Settings) -> set[str]:
        """Return the dotted keys whose values differ in `other`."""
        return {key for key, _ in self.to_flat_dict().items() ^ other.to_flat_dict().items()}

    def format_assignments(self, keys: Iterable[str]) -> str:
        """Return the dotted `keys` with their values, as `KEY=VALUE, ...` for a message."""
        values = self.to_flat_dict()
        return ", ".join(f"{key}={values[key]}" for key in sorted(keys))

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Settings:
        """Return a copy with other values for some dotted keys.

        A local path of weights is made absolute. Selecting another network resets its `weights`.

        Raises:
            SettingsError: A key is unknown, or a value is invalid.
        """
        sections, known_keys = self._dump_sections(), self.to_flat_dict()
        for section, name in (("backbone", "name"), ("proposals", "source")):
            network = _get_network_name(sections[section][name])
            if _get_network_name(overrides.get(f"{section}.{name}", network)) != network:
                sections[section]["weights"] = None
        for key, value in overrides.items():
            if key not in known_keys:
                raise SettingsError(f"{key} is not a setting. {suggest_name(str(key), known_keys)}")
            section, name = key.split(".")
            is_path = name == "weights" and value and isinstance(value, str | os.PathLike)
            if is_path and (path := Path(value).expanduser()).exists():
                value = str(path.resolve())
            sections[section][name] = value
        return Settings.parse(sections, "Settings")

    def _dump_sections(self) -> dict[str, dict[str, Any]]:
        """Return the sections of `Settings`, without those that a subclass adds."""
        return self.model_dump(include=set(Settings.model_fields))

"""The complete state of a model, as an immutable value."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ciod.errors import CorruptModelError, ModelError, SettingsError, suggest_name
from ciod.model.calibration import Calibration, compute_score_key
from ciod.model.class_table import ClassTable
from ciod.model.fit_cache import PreviousFit, Total, compute_group_key
from ciod.model.groups import Group
from ciod.model.parameters import FittedParameters
from ciod.model.tensor_file import TensorFile
from ciod.settings import SIDE_KEYS, Settings
from ciod.structures.plan import GroupPlan


@dataclass(frozen=True, eq=False)
class Model:
    """A model's state. Each change returns a new one.

    Attributes:
        settings: The settings that it learns and detects with.
        backbone_digest: Of the weights that the groups were learned with. None without groups.
        groups: In the order of learning.
        statistics: Each group's statistics, by the group's id. An export has none.
        fitted: None until the current groups are fitted with the current settings.
        class_table: The classes' ids. It is updated to the classes of `groups`.
        calibration: The latest one, which may be stale. `thresholds` checks that.
        total: A cached sum of some of the groups. It is dropped when one of them changes.
        previous_fit: Set while the model is stale.
    """

    settings: Settings
    backbone_digest: str | None = None
    groups: Sequence[Group] = ()
    statistics: Mapping[str, TensorFile] = field(default_factory=dict)
    fitted: FittedParameters | None = None
    class_table: ClassTable = field(default_factory=ClassTable)
    calibration: Calibration | None = None
    total: Total | None = None
    previous_fit: PreviousFit | None = None

    def __post_init__(self) -> None:
        """Give each new class the next id, in the order of learning, and drop a stale total."""
        class_names = (name for group in self.groups for name in group.classes)
        object.__setattr__(self, "class_table", self.class_table.with_classes(class_names))
        if self.total and not self.total.group_keys.items() <= self.group_keys.items():
            object.__setattr__(self, "total", None)

    @cached_property
    def group_keys(self) -> dict[str, str]:
        """The `compute_group_key` of each group that has statistics, by id, in order."""
        groups = (group for group in self.groups if group.id in self.statistics)
        return {group.id: compute_group_key(group, self.statistics[group.id]) for group in groups}

    @property
    def classes(self) -> list[str]:
        """The classes of all groups, sorted."""
        return sorted({name for group in self.groups for name in group.box_counts})

    @property
    def image_digests(self) -> set[str]:
        """The short digests of the images of all groups."""
        return {digest for group in self.groups for digest in group.class_indices_by_image}

    @property
    def plans(self) -> frozenset[GroupPlan]:
        """The distinct plans of the groups that have classes to detect."""
        return frozenset(group.plan for group in self.groups if not group.is_background)

    @property
    def crop_digests(self) -> set[str]:
        """The digests of the crop networks that the groups were learned with: one, or none."""
        return {plan.crop_digest for plan in self.plans if plan.crop_factor}

    @property
    def is_export(self) -> bool:
        """Whether it has groups but not their statistics, and so can only detect."""
        return bool(self.groups) and not self.statistics

    @property
    def is_stale(self) -> bool:
        """Whether it must be fitted before it can detect."""
        return bool(self.classes) and not self.fitted

    @cached_property
    def score_key(self) -> str:
        """It changes with every edit that can change the scores of a class id."""
        return compute_score_key(self.settings, self.groups, self.class_table)

    @property
    def has_stale_calibration(self) -> bool:
        """Whether it has changed since it was calibrated."""
        return self.calibration is not None and self.calibration.score_key != self.score_key

    @property
    def thresholds(self) -> dict[str, float]:
        """The calibrated score thresholds, by class. Empty if they are stale."""
        if not self.calibration or self.has_stale_calibration:
            return {}
        pairs = zip(self.class_table.names, self.calibration.thresholds, strict=False)
        return {name: threshold for name, threshold in pairs if threshold is not None}

    def with_thresholds(self, thresholds: Mapping[str, float]) -> Model:
        """Return the model with exactly these thresholds by class, for its current scores."""
        values = tuple(map(thresholds.get, self.class_table.names))
        calibration = Calibration(key=self.score_key, thresholds=values) if thresholds else None
        return replace(self, calibration=calibration)

    def require_statistics(self, subject: str = "This model") -> None:
        """Raise `ModelError` if this is an export. The message starts with `subject`."""
        if self.is_export:
            raise ModelError(
                f"{subject} is an export, which only detects. Use the model it came from."
            )

    def require_fitted(self) -> FittedParameters:
        """Return the fitted parameters, or raise `ModelError` if there are none."""
        if self.fitted:
            return self.fitted
        if self.classes:
            raise ModelError("The model has no fitted parameters: its file of them is damaged.")
        raise ModelError("The model has no classes. Add some with `learn`.")

    def with_settings(self, settings: Settings) -> Model:
        """Return the model with other settings, and the same fitted parameters.

        Raises:
            SettingsError: The statistics depend on a setting that differs.
        """
        fixed_keys = self.settings.find_differing_keys(settings) & Settings.FIXED_BY_LEARNING
        if self.groups and fixed_keys:
            raise SettingsError(
                f"{', '.join(sorted(fixed_keys))} cannot change once a group is learned. The "
                f"model has {self.settings.format_assignments(fixed_keys)}."
            )
        side_ranges = {plan.side_range for plan in self.plans}
        if settings.has_single_size and side_ranges - {settings.backbone.side_range}:
            raise SettingsError(
                "proposals.source=anchors needs every group at the input size "
                f"{settings.format_assignments(SIDE_KEYS)}, but a group was learned at another."
            )
        return replace(self, settings=settings)

    def without_fitted(self) -> Model:
        """Return the model marked as stale. An export raises `ModelError`, as it cannot refit."""
        self.require_statistics()
        return replace(self, fitted=None, previous_fit=self._get_last_fit())

    def with_groups(
        self,
        groups: Sequence[Group],
        statistics: Mapping[str, TensorFile],
        class_table: ClassTable | None = None,
    ) -> Model:
        """Return an unfitted model of `groups`. `statistics` must include their ids."""
        return Model(
            self.settings,
            self.backbone_digest if groups else None,
            groups,
            {group.id: statistics[group.id] for group in groups},
            class_table=class_table or self.class_table,
            calibration=self.calibration if groups else None,
            total=self.total,
            previous_fit=self._get_last_fit() if groups else None,
        )

    def without_group(self, name: str) -> Model:
        """Return the model that never learned the group `name`.

        Raises:
            ModelError: There is no such group, or this is an export.
        """
        self.require_statistics()
        names = [group.name for group in self.groups]
        if name not in names:
            hint = "For the class, use --class." if name in self.classes else ""
            raise ModelError(
                f"The model has no group {name!r}. {suggest_name(name, names)} {hint}".strip()
            )
        kept_groups = [group for group in self.groups if group.name != name]
        return self.with_groups(kept_groups, self.statistics)

    def describe_corrupt_groups(self) -> set[str]:
        """Read all statistics, and return a message for each group whose file is damaged."""
        messages = set()
        for group in () if self.is_export else self.groups:
            try:
                self.statistics[group.id].read_bytes()
            except CorruptModelError as error:
                messages.add(
                    f"{error} It holds the group {group.name!r}: learn that group again, or "
                    "forget it."
                )
        return messages

    @contextmanager
    def name_corrupt_groups(self) -> Iterator[None]:
        """Replace a `CorruptModelError` of the block by one that names every damaged group."""
        try:
            yield
        except CorruptModelError as error:
            messages = sorted(self.describe_corrupt_groups())
            raise CorruptModelError("\n".join(messages) or error) from None

    def get_summary(self) -> dict[str, Any]:
        """Return the object that `ciod info --json` prints."""
        box_counts = sum((Counter(group.box_counts) for group in self.groups), Counter())
        return {
            "export": self.is_export,
            "classes": self.classes,
            "class_ids": self.class_table.ids,
            "boxes": dict(sorted(box_counts.items())),
            "thresholds": self.thresholds,
            "stale_thresholds": self.has_stale_calibration,
            "groups": [
                {
                    "name": group.name,
                    "classes": group.classes,
                    "images": len(group.image_digests),
                    "plan": group.plan.model_dump(),
                }
                for group in self.groups
            ],
            "settings": self.settings.model_dump(),
        }

    def _get_last_fit(self) -> PreviousFit | None:
        return PreviousFit(self.group_keys, self.fitted.ppca) if self.fitted else self.previous_fit

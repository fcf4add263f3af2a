"""Replace a stored model under its lock, without losing groups unless that was requested."""

import logging
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ciod.errors import CorruptModelError, ModelError
from ciod.model.state import Model
from ciod.model.storage import (
    is_occupied,
    read_model,
    remove_groups,
    remove_leftovers,
    write_model,
)
from ciod.runtime.filesystem import lock_path
from ciod.settings import Settings

log = logging.getLogger(__name__)

UNFITTED_WARNING = "%s is saved without fitted parameters: %s"


@dataclass(frozen=True)
class Transaction:
    """Exclusive access to a model directory.

    Attributes:
        path: The directory.
        stored: The model that it holds. One with no groups if it does not exist yet.
    """

    path: Path
    stored: Model

    def reject_lost_groups(self, model: Model, removable_keys: Container[str]) -> None:
        """Check that `model` supersedes each stored group whose `content_key` is not removable.

        Raises:
            ModelError: A group would be lost, and its images may no longer exist.
        """
        if lost_names := [
            group.name
            for group in self.stored.groups
            if group.content_key not in removable_keys
            and not any(map(group.is_superseded_by, model.groups))
        ]:
            raise ModelError(
                f"{self.path} has groups that would be lost: {', '.join(lost_names)}. Merge that "
                "model in first, choose another path, or use --overwrite (overwrite=True)."
            )

    def commit(self, model: Model, fit_model: Callable[[], Model]) -> None:
        """Replace the stored model.

        A change that removes or repairs groups succeeds even if the result cannot be fitted.

        Args:
            model: The new model.
            fit_model: Returns `model` with its fitted parameters.
        """
        if removed_ids := self._find_removed_ids(model):
            remove_groups(self.path, removed_ids)
            try:
                write_model(fit_model(), self.path)
            except (OSError, CorruptModelError) as error:
                log.warning(UNFITTED_WARNING, self.path, error)
            return
        try:
            model = fit_model()
        except CorruptModelError as error:
            # With several damaged groups, each repair but the last leaves some of them.
            if not model.describe_corrupt_groups() < self.stored.describe_corrupt_groups():
                raise
            log.warning(UNFITTED_WARNING, self.path, error)
        write_model(model, self.path)

    def _find_removed_ids(self, model: Model) -> set[str]:
        """Return the groups that `model` lacks, if deleting their files is the whole change."""
        stored = self.stored
        removed_ids = stored.statistics.keys() - model.statistics.keys()
        kept_groups = [group for group in stored.groups if group.id not in removed_ids]
        has_other_change = (model.settings, model.calibration) != (
            stored.settings,
            stored.calibration if kept_groups else None,
        )
        if has_other_change or list(model.groups) != kept_groups:
            return set()
        kept_digests = [stored.statistics[group.id].digest for group in kept_groups]
        is_unchanged = kept_digests == [model.statistics[group.id].digest for group in kept_groups]
        is_shared = any(stored.statistics[key].digest in kept_digests for key in removed_ids)
        return removed_ids if is_unchanged and not is_shared else set()


@contextmanager
def open_transaction(path: Path, *, create: bool) -> Iterator[Transaction]:
    """Lock a model directory, read it, and clean up after any interrupted writer.

    Args:
        path: The model's directory.
        create: Accept a `path` that does not exist or is empty.

    Raises:
        ModelError: `path` is an export, or is not a model.
    """
    with lock_path(path):
        stored = Model(Settings())
        if is_occupied(path) or not create:
            stored = read_model(path)
            stored.require_statistics(str(path))
            remove_leftovers(path)
        yield Transaction(path, stored)

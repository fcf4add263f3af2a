"""What a model keeps from one fit to shorten the next. No result depends on it."""

from collections.abc import Mapping
from dataclasses import dataclass

from ciod.model.groups import Group
from ciod.model.tensor_file import TensorFile
from ciod.runtime.hashing import hash_json
from ciod.stats.ppca import Ppca


def compute_group_key(group: Group, statistics: TensorFile) -> str:
    """Return a hash of all that a group adds to the total."""
    return hash_json([statistics.digest, group.name_by_stored_name])


@dataclass(frozen=True)
class Total:
    """The exact sum of the statistics of some groups, under their classes' current names.

    Attributes:
        group_keys: The `compute_group_key` of each of those groups, by its id.
        file: The sums, as float64.
    """

    group_keys: Mapping[str, str]
    file: TensorFile


@dataclass(frozen=True, eq=False)
class PreviousFit:
    """The last fit of a model that has been edited since. It is never stored.

    Attributes:
        group_keys: The `compute_group_key` of each group that it had, by its id.
        ppca: Its class models.
    """

    group_keys: Mapping[str, str]
    ppca: Ppca

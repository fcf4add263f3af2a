"""The parameters that are fitted from the statistics. They are all that detection needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ciod.stats.lookalikes import LookalikeModel
from ciod.stats.pareto import ParetoTails
from ciod.stats.ppca import Ppca
from ciod.structures.arrays import Arrays, add_prefix, select_prefix

# These start the stored array names.
HEADS_PREFIX = "ridge/"
PPCA_PREFIX = "ppca/"
TAILS_PREFIX = "tails/"
LOOKALIKES_PREFIX = "lookalikes/"


@dataclass(frozen=True, eq=False)
class FittedParameters:
    """The result of fitting all groups of a model.

    Attributes:
        heads: The weights of the method and of any learned proposer, by name.
        ppca: One model for each class, in sorted order.
        tails: The tail of each class's PPCA distances. The dissertation's classifier has none.
        lookalikes: The PPCA of crops, if some classes look alike.
    """

    heads: Arrays
    ppca: Ppca
    tails: ParetoTails | None
    lookalikes: LookalikeModel | None = None

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Read the stored form."""
        tail_arrays = select_prefix(arrays, TAILS_PREFIX)
        lookalike_arrays = select_prefix(arrays, LOOKALIKES_PREFIX)
        return cls(
            select_prefix(arrays, HEADS_PREFIX),
            Ppca.from_arrays(select_prefix(arrays, PPCA_PREFIX)),
            ParetoTails.from_arrays(tail_arrays) if tail_arrays else None,
            LookalikeModel.from_arrays(lookalike_arrays) if lookalike_arrays else None,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the stored form."""
        return (
            add_prefix(self.heads, HEADS_PREFIX)
            | add_prefix(self.ppca.to_arrays(), PPCA_PREFIX)
            | add_prefix(self.tails.to_arrays() if self.tails else {}, TAILS_PREFIX)
            | add_prefix(self.lookalikes.to_arrays() if self.lookalikes else {}, LOOKALIKES_PREFIX)
        )

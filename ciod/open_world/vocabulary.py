"""The names of unseen classes, and the probability of each at every patch of CLIP's feature map."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import softmax

from ciod.backbones.backbone import Backbone, create_clip_backbone
from ciod.errors import CiodError
from ciod.network_registry import OPEN_CLIP_FILES
from ciod.networks.weights import Weights
lazy from ciod.open_world.text_encoder import embed_names

log = logging.getLogger(__name__)

MAX_UNSEEN_NAMES = 2000
# An unseen name competes in the softmax with these and with the learned classes.
BACKGROUND_NAMES = (
    *("sky", "cloud", "wall", "floor", "ceiling", "ground", "grass", "tree", "road", "building"),
    *("water", "mountain", "rock", "sand", "snow", "fence", "window", "door", "cloth", "sign"),
    *("background", "texture", "shadow", "furniture", "food", "person", "animal", "object"),
)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """CLIP's image encoder, with the text embeddings that its output is compared with.

    Attributes:
        clip: Computes the CLIP features of an image.
        unseen_count: The number of unseen classes.
        embeddings: Shape (names, width), unit vectors: the unseen names, then the negative names.
    """

    clip: Backbone
    unseen_count: int
    embeddings: np.ndarray

    @classmethod
    def from_names(
        cls, weights: str | None, unseen_names: Sequence[str], learned_classes: Sequence[str]
    ) -> Self:
        """Embed the names with the CLIP model that `weights` names, or with the default one."""
        clip = create_clip_backbone(weights)
        text_weights = Weights(clip.source, OPEN_CLIP_FILES, "open_world.weights")
        negative_names = {name.casefold() for name in (*learned_classes, *BACKGROUND_NAMES)}
        negative_names -= set(map(str.casefold, unseen_names))
        embeddings = embed_names(text_weights, *unseen_names, *sorted(negative_names))
        return cls(clip, len(unseen_names), embeddings)

    def compute_probabilities(self, clip_features: np.ndarray, logit_scale: float) -> np.ndarray:
        """Map CLIP features (height, width, channels) to (height, width, unseen classes)."""
        cosines = clip_features.astype(np.float32) @ self.embeddings.T
        return softmax(logit_scale * cosines, axis=-1)[..., : self.unseen_count]


def select_unseen_names(names: Sequence[str], learned_classes: Sequence[str]) -> list[str]:
    """Return the names that are not learned, sorted and without duplicates, ignoring letter case.

    Raises:
        CiodError: If `names` is a single string, or has more than `MAX_UNSEEN_NAMES` items.
    """
    if isinstance(names, str):
        raise CiodError(f"unseen takes a list of names, such as [{names!r}].")
    if len(names) > MAX_UNSEEN_NAMES:
        raise CiodError(f"unseen has {len(names):,} names, and the limit is {MAX_UNSEEN_NAMES:,}.")
    requested = {name.strip().casefold(): name.strip() for name in names if name.strip()}
    if learned := [name for name in learned_classes if requested.pop(name.casefold(), None)]:
        log.info("Already learned, so not detected by name: %s", ", ".join(learned))
    return sorted(requested.values())

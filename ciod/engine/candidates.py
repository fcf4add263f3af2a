"""The part of detection that precedes rescoring: proposals, then the method's candidates."""

from collections.abc import Sequence

import numpy as np

from ciod.engine.inputs import build_inputs
from ciod.methods.registry import create_learned_proposer, create_method
from ciod.runtime.threads import pin_torch_thread_count
from ciod.settings import Settings
from ciod.structures.arrays import Arrays
from ciod.structures.candidates import Candidates, stack_candidates
from ciod.structures.image_inputs import PROPOSALS, ImageInputs
from ciod.structures.proposals import Proposals
from ciod.structures.sample import Sample


class CandidateGenerator:
    """Predicts the candidates of one or more models that share their settings."""

    def __init__(self, settings: Settings, heads_by_model: Sequence[Arrays]) -> None:
        """Create the method and the learned proposer. They travel to the workers with the heads."""
        pin_torch_thread_count()
        self.method = create_method(settings).adapt_to_heads(heads_by_model[-1])
        self._proposer = create_learned_proposer(settings)
        self._min_objectness = settings.proposals.min_objectness
        self._heads_by_model = heads_by_model

    def predict_candidates(self, images: Sequence[ImageInputs]) -> list[list[Candidates]]:
        """Return the candidates for each image and model, indexed in that order."""
        return self.method.predict_candidates(self._heads_by_model, images, self._propose_boxes)

    def predict_stacked(
        self,
        array_names: Sequence[str],
        sample: Sample,
        *arrays: np.ndarray,
        known: Sequence[Candidates] = (),
    ) -> np.ndarray:
        """Return one sample's candidates as `stack_candidates` serializes them, for a store.

        `known` holds those of the first models, which are then not run.
        """
        images = [build_inputs(array_names, sample, *arrays)]
        heads_by_model = self._heads_by_model[len(known) :]
        (candidates,) = self.method.predict_candidates(heads_by_model, images, self._propose_boxes)
        return stack_candidates([*known, *candidates])

    def _propose_boxes(self, heads: Arrays, image: ImageInputs) -> Proposals:
        if self._proposer:
            proposals = self._proposer.propose_boxes(heads, image)
        else:
            proposals = Proposals.from_array(image.arrays.get(PROPOSALS))
        return proposals.filter_by_objectness(self._min_objectness)

"""The extractor that maps an image to class-agnostic boxes."""

import functools
from importlib import import_module

import numpy as np
from PIL import Image

from ciod.network_registry import PROPOSAL_SOURCES
from ciod.networks.backends import FrozenNetwork, import_network
from ciod.networks.preprocessing import resize_image, resize_to_coco_size
from ciod.networks.weights import Weights
from ciod.runtime.hashing import hash_json
from ciod.settings import ProposalSettings

# Increment this when an edit to a source or to image loading changes the boxes. It is part of the
# fingerprint, so stored proposals are then computed again.
CODE_VERSION = 1
# Sides that are multiples of the networks' largest stride leave no partly covered cell.
MAX_STRIDE = 32


class Proposer:
    """An `Extractor` of proposals.

    Attributes:
        settings: The source, its weights and its limits.
        weights: None if the source has none, or torchvision downloads its own.
        fingerprint: The key of its proposals in a store.
        network: None if the source is not a network.
    """

    def __init__(self, settings: ProposalSettings) -> None:
        """Locate the weights, and download them if needed. Does not import torch."""
        spec = PROPOSAL_SOURCES[settings.network_name]
        source = spec.file_names and (settings.weights or spec.default_weights)
        self.settings = settings
        self.weights = Weights(source, spec.file_names, "proposals.weights") if source else None
        self.fingerprint = hash_json(
            [
                settings.network_name,
                self.weights.digest if self.weights else None,
                settings.long_side,
                settings.prompt if spec.uses_prompt else None,
                settings.max_proposals,
                CODE_VERSION,
            ]
        )
        self.network = None
        if spec.file_names:
            create_module = functools.partial(import_network, spec.module, self.weights, settings)
            self.network = FrozenNetwork(self.fingerprint, create_module, spec.exportable)
            self._propose_boxes = functools.partial(_run_network, self.network)
        else:  # imported now, so that a missing library is reported before any costly work
            self._propose_boxes = functools.partial(
                import_module(spec.module).propose_boxes, max_proposals=settings.max_proposals
            )

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Propose boxes in an RGB image.

        Returns:
            Shape (n, 5), float32, highest objectness first. A row is a normalized xyxy box and its
            objectness, all in 0..1.
        """
        boxes, objectness = self._propose_boxes(self.preprocess_image(image))
        order = np.argsort(-objectness, kind="stable")[: self.settings.max_proposals]
        return np.column_stack([boxes.clip(0, 1), objectness])[order].astype(np.float32)

    def preprocess_image(self, image: Image.Image) -> np.ndarray:
        """Return the source's input: uint8 pixels of shape (H, W, 3)."""
        if long_side := self.settings.long_side:
            return resize_image(image, long_side, MAX_STRIDE)
        return resize_to_coco_size(image)

    def estimate_stored_bytes(self, width: int, height: int) -> int:
        """Return the size of `max_proposals` rows, whatever the image's size."""
        return self.settings.max_proposals * 5 * 4


def _run_network(network: FrozenNetwork, pixels: np.ndarray) -> list[np.ndarray]:
    return network.run(pixels[None])

"""From boxes in an image to the network's summaries of their crops."""

from dataclasses import astuple
from functools import partial
from typing import NamedTuple

import numpy as np

from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.crop.cutting import CropCutter
from ciod.networks.backends import FrozenNetwork, import_network
from ciod.networks.crop_weights import compute_crop_digest, locate_crop_weights
from ciod.ops.boxes import get_sizes, scale_boxes
from ciod.runtime.hashing import hash_json
from ciod.runtime.tracing import overridable
from ciod.settings import CropSettings
from ciod.store.region_cache import RegionCache

# Increment this when an edit to network.py or cutting.py changes the outputs: compiled graphs and
# cached outputs outlive the code.
CODE_VERSION = 1
# A small batch stays within the CPU's cache.
BATCH_SIZE = 4


class CropSummaries(NamedTuple):
    """Float32 arrays for n crops, with values near ±1.

    Attributes:
        profiles: Shape (n, 2, grid_side, profile_width): the features along x, and along y.
        mask_profiles: Shape (n, 2, grid_side, 15): how much each position resembles the inside.
        centers: Shape (n, center_width): the middle of the box.
        pooled: Shape (n, pooled_width): the box's mean, and its contrast to the surround.
        layouts: Shape (n, layout_width): a coarse grid over the box.
        masks: Shape (n, mask_side² * 3): that resemblance on a grid around the box.
        log_sizes: Shape (n, 2): the box's width and height in the image's pixels.
    """

    profiles: np.ndarray
    mask_profiles: np.ndarray
    centers: np.ndarray
    pooled: np.ndarray
    layouts: np.ndarray
    masks: np.ndarray
    log_sizes: np.ndarray


class CropEncoder:
    """The frozen network of the second stage. It is picklable and thread-safe.

    Attributes:
        digest: A hash of its tensors, which a group's plan records.
        network: Maps crops to the arrays of `CropSummaries`, except the last.
    """

    def __init__(
        self, settings: CropSettings, config: CropConfig, cache: RegionCache | None = None
    ) -> None:
        """Locate the weights, and download them if needed."""
        weights = locate_crop_weights(settings)
        self.config, self.digest = config, compute_crop_digest(weights)
        self._cache = cache
        self.network = FrozenNetwork(
            hash_json([self.digest, astuple(config), CODE_VERSION]),
            partial(import_network, "ciod.methods.ridge.crop.network", weights, config),
            batch_image_size=(config.crop_side, config.crop_side),
        )

    def summarize_crops(self, cutter: CropCutter, boxes: np.ndarray) -> CropSummaries:
        """Summarize the crops of at least one normalized xyxy box, of shape (n, 4)."""
        outputs = self.summarize_regions(cutter, scale_boxes(boxes, self.config.context))
        log_sizes = (np.log(get_sizes(boxes * cutter.size)) - 4).astype(np.float32)
        return CropSummaries._make([*outputs, log_sizes])

    @overridable
    def summarize_regions(self, cutter: CropCutter, regions: np.ndarray) -> list[np.ndarray]:
        """Return the network's outputs for normalized xyxy regions, from the cache if any."""
        if not self._cache:
            return self._run_network(cutter, regions)
        key = hash_json([self.network.key, cutter.digest])
        return self._cache.compute_missing(key, regions, partial(self._run_network, cutter))

    def _run_network(self, cutter: CropCutter, regions: np.ndarray) -> list[np.ndarray]:
        outputs = [
            self._run_batch(cutter.cut_crops(batch, self.config.crop_side))
            for batch in np.split(regions, range(BATCH_SIZE, len(regions), BATCH_SIZE))
        ]
        return list(map(np.concatenate, zip(*outputs, strict=True)))

    def _run_batch(self, crops: np.ndarray) -> list[np.ndarray]:
        # A backend can round differently at another batch size, which depends on the cache's hits.
        padded = np.resize(crops, (BATCH_SIZE, *crops.shape[1:]))
        return [output[: len(crops)] for output in self.network.run(padded, static_size=True)]

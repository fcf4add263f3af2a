"""The extractor that maps an image to a feature map."""

import copy
import functools

import numpy as np
from PIL import Image

from ciod.backbones.architecture import read_architecture
from ciod.backbones.tiling import run_tiled
from ciod.network_registry import BACKBONES, CLIP_DENSE, BackboneSpec
from ciod.networks.backends import FrozenNetwork, import_network
from ciod.networks.preprocessing import compute_scaled_size, resize_image
from ciod.networks.weights import Weights
from ciod.runtime.hashing import hash_json
from ciod.settings import BackboneSettings, SideRange

# Increment this when an edit to a backbone or to image loading changes the features. It is part of
# the fingerprint, so stored features are then computed again.
CODE_VERSION = 1
COMMON_ASPECT_RATIOS = (4, 3), (3, 2), (16, 9), (1, 1)
CONVOLUTIONAL_STRIDE = 32
CLIP_DENSE_SIDE = 448
# A narrower map is small as float16, and has too few channels to average out the rounding.
MIN_QUANTIZED_CHANNELS = 256


class Backbone:
    """An `Extractor` of float16 feature maps of shape (rows, columns, channels).

    Attributes:
        settings: The name, weights and input sizes.
        source: The directory or hub repository of the weights, or "torchvision".
        weights: None if torchvision downloads its own.
        stride: The pixels of the resized image per token.
        channels: The channels per token.
        quantization_step: The step to which `run_extractor` rounds the features, or None.
        network: The network, which is loaded at its first run.
    """

    def __init__(
        self,
        settings: BackboneSettings,
        spec: BackboneSpec | None = None,
        weights_parameter: str = "backbone.weights",
    ) -> None:
        """Locate the weights, and download them if needed. Does not import torch.

        Args:
            settings: The name, weights and input sizes.
            spec: Replaces the registered spec of `settings.name`.
            weights_parameter: The setting that an error message names.
        """
        spec = spec or BACKBONES[settings.name]
        source = settings.weights or spec.default_weights
        self.settings = settings
        self.source = source or "torchvision"
        self.weights = Weights(source, spec.file_names, weights_parameter) if source else None
        self._architecture = read_architecture(spec, self.weights)
        self.stride, self.channels = self._architecture.stride, self._architecture.channels
        is_quantized = self.channels >= MIN_QUANTIZED_CHANNELS
        self.quantization_step = spec.quantization_step if is_quantized else None
        files_digest = self.weights.digest if self.weights else self.source
        self.network = FrozenNetwork(
            hash_json([spec.fingerprint_name, files_digest, CODE_VERSION]),
            functools.partial(import_network, spec.module, self.weights),
        )

    @property
    def fingerprint(self) -> str:
        """The key of its features in a store."""
        return hash_json([self.network.key, *self.settings.side_range])

    @property
    def weights_digest(self) -> str:
        """What a model records of the weights. Compare two with `is_same_weights`."""
        if not self.weights:
            return self.source
        output_digest = self.weights.compute_output_digest(self._architecture.config)
        return f"{self.weights.digest}:{output_digest}"

    def with_side_range(self, side_range: SideRange) -> Backbone:
        """Return the same network with another `min_side` and `max_side`."""
        backbone, (min_side, max_side) = copy.copy(self), side_range
        backbone.settings = self.settings.model_copy(
            update={"min_side": min_side, "max_side": max_side}
        )
        return backbone

    def __call__(self, image: Image.Image) -> np.ndarray:
        """Resize an RGB image, and compute its feature map."""
        return self.extract_from_pixels(self.preprocess_image(image))

    def preprocess_image(self, image: Image.Image) -> np.ndarray:
        """Return uint8 pixels of shape (H, W, 3), where H and W are multiples of `stride`."""
        return resize_image(image, self.get_long_side(image.size), self.stride)

    def extract_from_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Compute the feature map of pixels in the form that `preprocess_image` returns."""
        if self.stride == CONVOLUTIONAL_STRIDE:  # the cost is linear in the area without tiles
            return self._run_network(pixels)
        return run_tiled(self._run_network, pixels, self.stride)

    def get_long_side(self, size: tuple[int, int]) -> int:
        """Return the long side, in pixels, that an image of this size is resized to."""
        return min(max(*size, self.settings.min_side), self.settings.max_side)

    def estimate_stored_bytes(self, width: int, height: int) -> int:
        """Return the size of the feature map of an image of this size in pixels."""
        size = width, height
        width, height = compute_scaled_size(size, self.get_long_side(size), self.stride)
        return 2 * self.channels * width * height // self.stride**2

    def _run_network(self, pixels: np.ndarray) -> np.ndarray:
        height, width = pixels.shape[:2]
        # A fixed set, since the rounding must not depend on the images that came before.
        static_size = (height, width) in {
            compute_scaled_size(ratio[::direction], long_side, self.stride)
            for ratio in COMMON_ASPECT_RATIOS
            for direction in (1, -1)
            for long_side in self.settings.side_range
        }
        (tokens,) = self.network.run(pixels[None], static_size=static_size)
        return tokens.reshape(height // self.stride, width // self.stride, -1)


def create_clip_backbone(weights: str | None) -> Backbone:
    """Create the backbone whose tokens are in the space of CLIP's text embeddings.

    Args:
        weights: The value of `open_world.weights`.
    """
    settings = BackboneSettings(
        name="clip_vit", weights=weights, min_side=CLIP_DENSE_SIDE, max_side=CLIP_DENSE_SIDE
    )
    return Backbone(settings, CLIP_DENSE, "open_world.weights")

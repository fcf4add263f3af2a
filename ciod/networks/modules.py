"""Torch modules and loaders that several networks share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
lazy from transformers.utils import logging as transformers_logging

from ciod.errors import CiodError
from ciod.networks.weights import Weights

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class FromPixels(nn.Module):
    """Converts pixels to a network's input, so that this step runs in the compiled graph."""

    def __init__(self, network: nn.Module) -> None:
        """Wrap a `network` that takes float32 images of shape (N, 3, H, W), in 0..1."""
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Run the network on uint8 `pixels` of shape (N, H, W, 3)."""
        return self.network(pixels.permute(0, 3, 1, 2).float() / 255)


class Normalize(nn.Module):
    """Subtracts a mean from each channel, and divides it by a standard deviation."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        """Take one value of `mean` and of `std` for each RGB channel."""
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        """Normalize float32 `images` of shape (N, 3, H, W)."""
        return (images - self.mean) / self.std


def load_pretrained(model_class: Any, weights: Weights) -> Any:
    """Load a transformers model in float32.

    Raises:
        CiodError: `weights` do not fit `model_class`. The library alone would initialize a missing
            tensor at random.
    """
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    message = f"{weights.source} does not hold the weights of a {model_class.__name__}"
    try:
        model, loading_info = model_class.from_pretrained(
            weights.directory, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # transformers and safetensors raise many types
        raise CiodError(f"{message}: {error}") from error
    if loading_info["missing_keys"]:
        raise CiodError(f"{message}: the tensor {min(loading_info['missing_keys'])} is missing.")
    return model

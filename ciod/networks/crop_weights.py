"""Locate and identify the weights of the second stage's network, without loading torch."""

from ciod.network_registry import CROP_FILES, CROP_WEIGHTS
from ciod.networks.weights import Weights
from ciod.settings import CropSettings


def locate_crop_weights(settings: CropSettings) -> Weights:
    """Return the weights that `crops.weights` names, and download them if needed."""
    return Weights(settings.weights or CROP_WEIGHTS, CROP_FILES, "crops.weights")


def compute_crop_digest(weights: Weights) -> str:
    """Return the hash of the tensors, which a group's plan records."""
    return weights.compute_output_digest("resnet18")

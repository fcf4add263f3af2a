"""Load the image encoder that the CLIP backbones share."""

from typing import Any

from open_clip.model import _build_vision_tower
from safetensors import safe_open

from ciod.errors import CiodError
from ciod.network_registry import OPEN_CLIP_FILES
from ciod.networks.modules import Normalize
from ciod.networks.weights import Weights
from ciod.runtime.filesystem import read_json


def load_image_encoder(weights: Weights, expected_class: Any) -> tuple[Normalize, Any]:
    """Return the input normalization and the image encoder.

    `open_clip.create_model` would also build and load the text encoder.

    Raises:
        CiodError: The encoder in `weights` is not an `expected_class`.
    """
    config = read_json(weights.directory / OPEN_CLIP_FILES[0])
    model, preprocessing = config["model_cfg"], config["preprocess_cfg"]
    encoder = _build_vision_tower(model["embed_dim"], model["vision_cfg"], model.get("quick_gelu"))
    if not isinstance(encoder, expected_class):
        raise CiodError(
            f"{weights.source} holds a {type(encoder).__name__}, "
            f"but backbone.name requires a {expected_class.__name__}."
        )
    with safe_open(weights.tensor_path, "pt") as file:
        state = {key: file.get_tensor(f"visual.{key}") for key in encoder.state_dict()}
    encoder.load_state_dict(state)
    return Normalize(preprocessing["mean"], preprocessing["std"]), encoder

"""Read the values in a backbone's configuration file that change its output."""

from dataclasses import dataclass
from typing import Any

from ciod.errors import CiodError
from ciod.network_registry import BackboneSpec
from ciod.networks.weights import Weights
from ciod.runtime.filesystem import read_json

# The defaults of transformers' Dinov2Config. Its other keys are metadata, or only affect training.
DINOV2_DEFAULTS = {
    "hidden_act": "gelu",
    "hidden_size": 768,
    "layer_norm_eps": 1e-6,
    "mlp_ratio": 4,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "patch_size": 14,
    "qkv_bias": True,
    "use_swiglu_ffn": False,
}
OPEN_CLIP_DEFAULT_WIDTH = 768


@dataclass(frozen=True)
class Architecture:
    """What is known of a backbone without importing torch.

    Attributes:
        stride: The pixels per token.
        channels: The channels per token.
        config: The configuration values that change the output. Models store a hash of them.
    """

    stride: int
    channels: int
    config: Any


def read_architecture(spec: BackboneSpec, weights: Weights | None) -> Architecture:
    """Read a backbone's configuration file, if it has one.

    Raises:
        CiodError: The file is not JSON, or not in `spec.config_format`.
    """
    if weights is None or len(spec.file_names) == 1:
        return Architecture(spec.stride, spec.channel_multiplier, None)
    path = weights.directory / spec.file_names[0]
    try:
        config = read_json(path)
        match spec.config_format:
            case "dinov2":
                config = {key: config.get(key, value) for key, value in DINOV2_DEFAULTS.items()}
                stride, width = config["patch_size"], config["hidden_size"]
            case "open_clip":
                config = _select_open_clip_values(config["model_cfg"], config["preprocess_cfg"])
                stride = config.get("patch_size") or spec.stride
                width = config.get("width", OPEN_CLIP_DEFAULT_WIDTH)
            case None:  # any value may change the output
                stride, width = spec.stride, 1
        return Architecture(stride, spec.channel_multiplier * width, config)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CiodError(f"{path} is not a valid configuration file: {error!r}.") from error


def _select_open_clip_values(model: dict[str, Any], preprocessing: dict[str, Any]) -> Any:
    normalization = {key: preprocessing[key] for key in ("mean", "std")}
    return model["vision_cfg"] | normalization | {"quick_gelu": bool(model.get("quick_gelu"))}

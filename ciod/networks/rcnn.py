"""torchvision's R-CNNs on a ResNet with a feature pyramid, built to fit a saved state."""

from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torchvision import models
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import FrozenBatchNorm2d

from ciod.errors import CiodError
from ciod.networks.weights import Weights

# Section 3.3.2 of the dissertation has all of these on each of the 5 levels. torchvision has one
# size on each level.
ANCHOR_SIZES = 32, 64, 128, 256, 512
ANCHOR_RATIOS = 0.5, 1.0, 2.0


def create_faster_rcnn(
    depth: int, class_count: int, channels: int = 256, eps: float = 1e-5, **options: Any
) -> FasterRCNN:
    """Create a Faster R-CNN with random weights.

    Args:
        depth: The depth of the ResNet, such as 50.
        class_count: The number of classes, including the background.
        channels: The width of the feature pyramid.
        eps: The epsilon of the frozen batch normalization.
        **options: Keyword arguments of `FasterRCNN`.
    """
    body = models.get_model(
        f"resnet{depth}", norm_layer=lambda width: FrozenBatchNorm2d(width, eps)
    )
    levels = {f"layer{level + 1}": str(level) for level in range(4)}
    widths = [body.fc.in_features >> (3 - level) for level in range(4)]
    return FasterRCNN(BackboneWithFPN(body, levels, widths, channels), class_count, **options)


def load_rcnn(
    weights: Weights | None, default_weights: Any, parameter: str, **options: Any
) -> FasterRCNN:
    """Load a Faster R-CNN, or a Mask R-CNN without its mask head.

    Args:
        weights: The user's weights, if any.
        default_weights: A member of one of torchvision's weight enumerations.
        parameter: The setting that an error message names.
        **options: Keyword arguments of `FasterRCNN`.

    Raises:
        CiodError: The weights cannot be read, or belong to another network.
    """
    try:
        state = _load_state(weights, default_weights)
        depth = 50 if "backbone.body.layer1.0.conv3.weight" in state else 18
        class_count = len(state["roi_heads.box_predictor.cls_score.bias"])
        anchor_count, channels = state["rpn.head.cls_logits.weight"].shape[:2]
        if anchor_count == len(ANCHOR_SIZES) * len(ANCHOR_RATIOS):
            generator = AnchorGenerator((ANCHOR_SIZES,) * 5, (ANCHOR_RATIOS,) * 5)
            options["rpn_anchor_generator"] = generator
        # The COCO weights need frozen batch norm with eps 0, which `weights=None` does not build.
        model = create_faster_rcnn(depth, class_count, channels, eps=0, **options)
        # Non-strict loading ignores the mask head, and still converts old tensor names.
        if missing_keys := model.load_state_dict(state, strict=False).missing_keys:
            raise KeyError(missing_keys[0])
    except (OSError, KeyError, RuntimeError, SafetensorError) as error:
        source = weights.source if weights else default_weights
        raise CiodError(
            f"{source} could not be loaded ({str(error)[:200]}). "
            f"Set {parameter} to a directory that holds the state of torchvision's "
            "fasterrcnn_resnet50_fpn or maskrcnn_resnet50_fpn as model.safetensors."
        ) from error
    return model


def _load_state(weights: Weights | None, default_weights: Any) -> Mapping[str, Tensor]:
    if weights:
        return load_file(weights.tensor_path)
    return default_weights.get_state_dict(check_hash=True, weights_only=True)

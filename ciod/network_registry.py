"""The available backbones and proposal sources.

This module holds data only, so that `settings` can validate a name without loading a network.
"""

from dataclasses import dataclass
from typing import Literal

# The files of each weight format. Only safetensors are named, so nothing is unpickled.
TRANSFORMERS_FILES = "config.json", "model.safetensors"
OPEN_CLIP_FILES = "open_clip_config.json", "open_clip_model.safetensors"
TORCHVISION_FILES = ("model.safetensors",)

# The second stage's network: a ResNet-18 with torchvision's tensor names.
CROP_WEIGHTS = "timm/resnet18.a1_in1k"
CROP_FILES = TORCHVISION_FILES

DEFAULT_LONG_SIDE = 640
DEFAULT_MAX_PROPOSALS = 1000


@dataclass(frozen=True)
class BackboneSpec:
    """How to build a backbone.

    Attributes:
        fingerprint_name: Hashed into the fingerprint of stored features. It must never change.
        module: The module that defines `Network(weights)`.
        default_weights: A hub repository. None if the network's library downloads its own.
        file_names: The files of the weights, with the safetensors file last.
        config_format: The format of the first file, which then gives the stride and the width.
        stride: The pixels per token, where no configuration file gives a patch size.
        channel_multiplier: The output's channels per unit of the configured width. Without a
            `config_format`, the number of channels.
        quantization_step: A power of two to which features are rounded, so that they compress. It
            suits an output whose scale a layer norm fixes. None keeps float16.
    """

    fingerprint_name: str
    module: str
    default_weights: str | None
    file_names: tuple[str, ...]
    config_format: Literal["dinov2", "open_clip"] | None = None
    stride: int = 32
    channel_multiplier: int = 1
    quantization_step: float | None = None


@dataclass(frozen=True)
class ProposalSpec:
    """How to build a proposal source.

    Attributes:
        module: The module that defines `Network(weights, settings)`. Without `file_names`, it
            defines `propose_boxes(pixels, max_proposals)` instead.
        default_weights: A hub repository. None if there are none, or the library has its own.
        file_names: The files of the weights.
        exportable: Whether `torch.export` can trace the network, which then runs on OpenVINO.
        uses_prompt: Whether `proposals.prompt` changes the output.
        long_side: The default of `proposals.side`. None selects the COCO preprocessing.
        max_proposals: The default of `proposals.boxes`.
    """

    module: str
    default_weights: str | None = None
    file_names: tuple[str, ...] = ()
    exportable: bool = False
    uses_prompt: bool = False
    long_side: int | None = DEFAULT_LONG_SIDE
    max_proposals: int = DEFAULT_MAX_PROPOSALS


_CLIP_VIT_WEIGHTS = "timm/vit_base_patch16_clip_224.openai"

# By `backbone.name`.
BACKBONES = {
    "dinov2": BackboneSpec(
        "dinov2",
        "ciod.backbones.dinov2",
        "facebook/dinov2-small",
        TRANSFORMERS_FILES,
        config_format="dinov2",
        channel_multiplier=2,
        quantization_step=0.25,
    ),
    "dinov2_base": BackboneSpec(
        "dinov2",
        "ciod.backbones.dinov2",
        "facebook/dinov2-base",
        TRANSFORMERS_FILES,
        config_format="dinov2",
        channel_multiplier=2,
        quantization_step=0.25,
    ),
    "clip_resnet": BackboneSpec(
        "clip_resnet",
        "ciod.backbones.clip_resnet",
        "timm/resnet50_clip.openai",
        OPEN_CLIP_FILES,
        config_format="open_clip",
        channel_multiplier=32,
    ),
    "clip_vit": BackboneSpec(
        "clip_vit", "ciod.backbones.clip_vit", _CLIP_VIT_WEIGHTS, OPEN_CLIP_FILES, "open_clip"
    ),
    "faster_rcnn": BackboneSpec(
        "faster_rcnn", "ciod.backbones.faster_rcnn", None, TORCHVISION_FILES, channel_multiplier=256
    ),
}

# For open-world detection only.
CLIP_DENSE = BackboneSpec(
    "clip_dense", "ciod.backbones.clip_dense", _CLIP_VIT_WEIGHTS, OPEN_CLIP_FILES, "open_clip"
)

# By `proposals.source`, which is also hashed into the fingerprint of stored proposals.
PROPOSAL_SOURCES = {
    "detr": ProposalSpec(
        "ciod.proposals.detr",
        "facebook/detr-resnet-50",
        TRANSFORMERS_FILES,
        exportable=True,
        max_proposals=100,
    ),
    "grounding_dino": ProposalSpec(
        "ciod.proposals.grounding_dino",
        "IDEA-Research/grounding-dino-tiny",
        (*TRANSFORMERS_FILES, "tokenizer.json", "tokenizer_config.json"),
        uses_prompt=True,
        long_side=None,
        max_proposals=100,
    ),
    "mask_rcnn": ProposalSpec(
        "ciod.proposals.mask_rcnn", None, TORCHVISION_FILES, long_side=None, max_proposals=100
    ),
    "rpn": ProposalSpec("ciod.proposals.rpn", None, TORCHVISION_FILES, long_side=None),
    "selective_search": ProposalSpec("ciod.proposals.selective_search"),
    "edge_boxes": ProposalSpec("ciod.proposals.edge_boxes"),
}

"""Faster R-CNN's features, on which the dissertation learns its anchors."""

from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from ciod.networks.modules import Normalize
from ciod.networks.rcnn import load_rcnn
from ciod.networks.weights import Weights


class Network(nn.Module):
    """The output of the RPN's first convolution, at stride 32."""

    def __init__(self, weights: Weights | None) -> None:
        """Load `weights`, or else torchvision's COCO weights."""
        super().__init__()
        model = load_rcnn(weights, FasterRCNN_ResNet50_FPN_Weights.COCO_V1, "backbone.weights")
        self.normalize, self.body = Normalize(), model.backbone.body
        # The coarsest level of the pyramid does not depend on the others.
        pyramid = model.backbone.fpn
        layers = pyramid.inner_blocks[-1], pyramid.layer_blocks[-1], model.rpn.head.conv
        self.head = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images (1, 3, H, W) to float16 tokens (1, rows * columns, channels)."""
        feature_map = self.head(self.body(self.normalize(images))["3"])
        return (feature_map.flatten(2).transpose(1, 2).half(),)

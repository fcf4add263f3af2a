"""torchvision's Mask R-CNN (He et al., "Mask R-CNN")."""

from torch import Tensor, nn
from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights
from torchvision.ops import nms

from ciod.networks.rcnn import load_rcnn
from ciod.networks.weights import Weights
from ciod.settings import ProposalSettings

NMS_IOU_THRESHOLD = 0.7


class Network(nn.Module):
    """The model's detections, without masks and labels. Their scores are the objectness."""

    def __init__(self, weights: Weights | None, settings: ProposalSettings) -> None:
        """Load `weights`, or else torchvision's COCO weights."""
        super().__init__()
        sizes = dict.fromkeys(["min_size", "max_size"], settings.side) if settings.side else {}
        default_weights = MaskRCNN_ResNet50_FPN_Weights.COCO_V1
        self.model = load_rcnn(weights, default_weights, "proposals.weights", **sizes)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map images (1, 3, H, W) to normalized xyxy boxes (n, 4) and objectness (n,)."""
        detections = self.model(list(images))[0]
        # The model repeats a box for each probable class.
        kept_indices = nms(detections["boxes"], detections["scores"], NMS_IOU_THRESHOLD)
        height, width = images.shape[2:]
        boxes = detections["boxes"] / images.new_tensor([width, height, width, height])
        return boxes[kept_indices], detections["scores"][kept_indices]

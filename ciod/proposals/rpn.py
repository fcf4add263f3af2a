"""The region proposal network of torchvision's Faster R-CNN (Ren et al., "Faster R-CNN")."""

from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers

from ciod.networks.modules import Normalize
from ciod.networks.rcnn import load_rcnn
from ciod.networks.weights import Weights
from ciod.settings import ProposalSettings


class Network(nn.Module):
    """Repeats the steps of torchvision's `forward`, which does not return the scores."""

    def __init__(self, weights: Weights | None, settings: ProposalSettings) -> None:
        """Load `weights`, or else torchvision's COCO weights."""
        super().__init__()
        model = load_rcnn(
            weights,
            FasterRCNN_ResNet50_FPN_Weights.COCO_V1,
            "proposals.weights",
            rpn_post_nms_top_n_test=settings.max_proposals,
        )
        self.normalize, self.transform = Normalize(), model.transform
        self.backbone, self.rpn = model.backbone, model.rpn

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map images (1, 3, H, W) to normalized xyxy boxes (n, 4) and objectness (n,)."""
        rpn, (height, width) = self.rpn, images.shape[2:]
        padded_images = self.transform.batch_images(list(self.normalize(images)))
        levels = list(self.backbone(padded_images).values())
        logits, deltas = rpn.head(levels)
        anchors = rpn.anchor_generator(ImageList(padded_images, [(height, width)]), levels)
        anchor_counts = [level[0].numel() for level in logits]
        logits, deltas = concat_box_prediction_layers(logits, deltas)
        boxes = rpn.box_coder.decode(deltas, anchors).view(1, -1, 4)
        (boxes,), (scores,) = rpn.filter_proposals(boxes, logits, [(height, width)], anchor_counts)
        return boxes / images.new_tensor([width, height, width, height]), scores

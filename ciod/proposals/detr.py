"""DETR (Carion et al., "End-to-End Object Detection with Transformers")."""

from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from ciod.networks.modules import Normalize, load_pretrained
from ciod.networks.weights import Weights
from ciod.settings import ProposalSettings


class Network(nn.Module):
    """One box per query. Its objectness is the probability of any class."""

    def __init__(self, weights: Weights, settings: ProposalSettings) -> None:
        """Load a transformers `DetrForObjectDetection`."""
        super().__init__()
        self.normalize = Normalize()
        self.model = load_pretrained(DetrForObjectDetection, weights)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map images (1, 3, H, W) to normalized xyxy boxes (n, 4) and objectness (n,)."""
        outputs = self.model(self.normalize(images))
        background_probability = outputs.logits[0].softmax(-1)[:, -1]
        return box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy"), 1 - background_probability

"""CLIP's ResNet, the dissertation's backbone."""

from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from ciod.backbones.clip import load_image_encoder
from ciod.networks.weights import Weights


class Network(nn.Module):
    """The stride-32 feature map before the attention pooling."""

    def __init__(self, weights: Weights) -> None:
        """Load the image encoder."""
        super().__init__()
        self.normalize, self.encoder = load_image_encoder(weights, ModifiedResNet)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images (1, 3, H, W) to float16 tokens (1, rows * columns, 32 * width)."""
        stages = self.encoder.forward_intermediates(
            self.normalize(images), indices=[4], intermediates_only=True
        )
        return (stages["image_intermediates"][0].flatten(2).transpose(1, 2).half(),)

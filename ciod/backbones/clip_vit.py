"""CLIP's vision transformer."""

import torch
from open_clip.transformer import VisionTransformer
from torch import Tensor, nn

from ciod.backbones.clip import load_image_encoder
from ciod.networks.weights import Weights


class Network(nn.Module):
    """The last layer's patch tokens, with position embeddings interpolated to any image size."""

    def __init__(self, weights: Weights) -> None:
        """Load the image encoder."""
        super().__init__()
        self.normalize, self.encoder = load_image_encoder(weights, VisionTransformer)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images (1, 3, H, W) to float16 tokens (1, rows * columns, width)."""
        tokens = self.encoder.transformer(self.embed_patches(images))
        return (self.encoder.ln_post(tokens)[:, 1:].half(),)

    def embed_patches(self, images: Tensor) -> Tensor:
        """Return the transformer's input (1, 1 + rows * columns, width), class token first."""
        encoder = self.encoder
        patches = encoder.conv1(self.normalize(images))
        positions = encoder.positional_embedding[1:].T.reshape(1, -1, *encoder.grid_size)
        patches = patches + nn.functional.interpolate(positions, patches.shape[2:], mode="bicubic")
        class_token = (encoder.class_embedding + encoder.positional_embedding[0]).view(1, 1, -1)
        return encoder.ln_pre(torch.cat([class_token, patches.flatten(2).transpose(1, 2)], dim=1))

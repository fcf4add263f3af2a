"""CLIP's embedding of each patch, in the space of its text encoder."""

from torch import Tensor
from torch.nn import functional

from ciod.backbones import clip_vit


class Network(clip_vit.Network):
    """In the last layer each patch attends only to itself, with no residual and no MLP.

    See Zhou et al., "Extract Free Dense Labels from CLIP", and Lan et al., "ClearCLIP".
    """

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images (1, 3, H, W) to float16 unit vectors (1, rows * columns, embed_dim)."""
        encoder, tokens = self.encoder, self.embed_patches(images)
        *blocks, last_block = encoder.transformer.resblocks
        for block in blocks:
            tokens = block(tokens)
        attention = last_block.attn
        weight, bias = attention.in_proj_weight.chunk(3)[2], attention.in_proj_bias.chunk(3)[2]
        values = attention.out_proj(functional.linear(last_block.ln_1(tokens[:, 1:]), weight, bias))
        return (functional.normalize(encoder.ln_post(values) @ encoder.proj, dim=-1).half(),)

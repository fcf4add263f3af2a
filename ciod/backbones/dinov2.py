"""DINOv2 (Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision")."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import Dinov2Model

from ciod.networks.modules import Normalize, load_pretrained
from ciod.networks.weights import Weights


class Network(nn.Module):
    """Concatenates the last layer, for semantics, and the layer at 3/4 depth, for geometry."""

    def __init__(self, weights: Weights) -> None:
        """Load a transformers `Dinov2Model`."""
        super().__init__()
        model = load_pretrained(Dinov2Model, weights)
        self.normalize = Normalize()
        self.embeddings, self.norm = model.embeddings, model.layernorm
        self.blocks = nn.ModuleList(map(_Block, model.encoder.layer))

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map images (1, 3, H, W) to float16 tokens (rows * columns, 2 * hidden_size)."""
        states = [self.embeddings(self.normalize(images))[0]]
        for block in self.blocks:
            states.append(block(states[-1]))
        selected_states = states[-1], states[len(self.blocks) * 3 // 4]
        return (torch.cat([self.norm(state) for state in selected_states], dim=-1)[1:].half(),)


class _Block(nn.Module):
    """A transformer layer for one image, in the form that OpenVINO runs fastest.

    Constant factors are folded into the weights, and each head's rows are contiguous.
    """

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.norm1, self.attention = layer.norm1, layer.attention
        self.norm2, self.mlp = layer.norm2, layer.mlp
        mlp_output = getattr(self.mlp, "down_proj", None) or self.mlp.fc2
        _scale_outputs(self.attention.q_proj, self.attention.scaling)
        _scale_outputs(self.attention.o_proj, layer.layer_scale1.lambda1)
        _scale_outputs(mlp_output, layer.layer_scale2.lambda1)

    def forward(self, tokens: Tensor) -> Tensor:
        attention, normalized = self.attention, self.norm1(tokens)
        head_shape = -1, attention.num_attention_heads, attention.head_dim
        query, key, value = (
            projection(normalized).view(head_shape).transpose(0, 1)
            for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        attended = (query @ key.transpose(1, 2)).softmax(-1) @ value
        tokens = tokens + attention.o_proj(attended.transpose(0, 1).flatten(1))
        return tokens + self.mlp(self.norm2(tokens))


@torch.no_grad()
def _scale_outputs(linear: nn.Linear, factor: Tensor | float) -> None:
    for parameter in linear.parameters():
        parameter.t().mul_(factor)

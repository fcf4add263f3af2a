"""Grounding DINO (Liu et al.), prompted with a word that names no class."""

import math

from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.ops import box_convert
from transformers import AutoTokenizer, GroundingDinoForObjectDetection

from ciod.errors import CiodError
from ciod.networks.modules import Normalize, load_pretrained
from ciod.networks.weights import Weights
from ciod.settings import ProposalSettings

FINEST_STRIDE = 8


class Network(nn.Module):
    """One box per query. Its objectness is its best match with a token of the prompt."""

    def __init__(self, weights: Weights, settings: ProposalSettings) -> None:
        """Load a transformers `GroundingDinoForObjectDetection`, and tokenize the prompt.

        Raises:
            CiodError: `settings.prompt` has more tokens than the model takes.
        """
        super().__init__()
        self.normalize = Normalize()
        self.model = load_pretrained(GroundingDinoForObjectDetection, weights)
        tokenizer = AutoTokenizer.from_pretrained(weights.directory, trust_remote_code=False)
        # The model was trained on lower-case phrases that end with a dot.
        prompt = settings.prompt.lower().strip(" .") + "."
        token_ids = tokenizer(prompt, return_tensors="pt").input_ids
        if token_ids.numel() > self.model.config.max_text_len:
            raise CiodError(
                f"proposals.prompt has {token_ids.numel()} tokens, "
                f"but Grounding DINO takes at most {self.model.config.max_text_len}."
            )
        self.register_buffer("token_ids", token_ids)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map images (1, 3, H, W) to normalized xyxy boxes (n, 4) and objectness (n,)."""
        # The model selects its queries among the positions. Boxes are normalized, so
        # stretching the short side of a narrow image does not move them.
        while self._count_positions(*images.shape[2:]) < self.model.config.num_queries:
            factors = (2, 1) if images.shape[2] < images.shape[3] else (1, 2)
            images = interpolate(images, scale_factor=factors, mode="bilinear")
        outputs = self.model(pixel_values=self.normalize(images), input_ids=self.token_ids)
        objectness = outputs.logits[0].sigmoid().amax(-1)
        return box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy"), objectness

    def _count_positions(self, height: int, width: int) -> int:
        strides = (FINEST_STRIDE << level for level in range(self.model.config.num_feature_levels))
        return sum(math.ceil(height / stride) * math.ceil(width / stride) for stride in strides)

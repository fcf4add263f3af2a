"""Embed class names with CLIP's text encoder."""

import functools
from itertools import batched
from typing import Any

import numpy as np
import torch
from open_clip.model import _build_text_tower
from open_clip.tokenizer import tokenize
from safetensors import safe_open
from torch.nn.functional import normalize

from ciod.network_registry import OPEN_CLIP_FILES
from ciod.networks.export_lock import EXPORT_LOCK
from ciod.networks.weights import Weights
from ciod.runtime.filesystem import read_json

PROMPTS = (
    *("a photo of a {}.", "a photo of the small {}.", "a photo of the large {}."),
    *("a cropped photo of a {}.", "there is a {} in the scene."),
)
NAME_BATCH_SIZE = 32


@functools.lru_cache(maxsize=8)
@EXPORT_LOCK.acquire_shared()
@torch.inference_mode()
def embed_names(clip: Weights, *names: str) -> np.ndarray:
    """Return float32 unit vectors of shape (names, width), each the mean over `PROMPTS`."""
    tower, embeddings = _load_text_tower(clip), []
    for batch in batched(names, NAME_BATCH_SIZE, strict=False):
        phrases = (name.replace("_", " ") for name in batch)
        ids = tokenize([prompt.format(phrase) for phrase in phrases for prompt in PROMPTS])
        # Attention is causal, so the padding after the longest prompt can be dropped.
        end_indices = ids.argmax(1)
        length = int(end_indices.max()) + 1
        tokens = tower.token_embedding(ids[:, :length]) + tower.positional_embedding[:length]
        tokens = tower.transformer(tokens, attn_mask=tower.attn_mask[:length, :length])
        pooled = tower.ln_final(tokens[torch.arange(len(ids)), end_indices]) @ tower.text_projection
        embeddings.append(normalize(normalize(pooled).unflatten(0, (-1, len(PROMPTS))).mean(1)))
    return torch.cat(embeddings).numpy()


@functools.lru_cache(maxsize=1)
def _load_text_tower(clip: Weights) -> Any:
    config = read_json(clip.directory / OPEN_CLIP_FILES[0])["model_cfg"]
    tower = _build_text_tower(config["embed_dim"], config["text_cfg"], config.get("quick_gelu"))
    with safe_open(clip.tensor_path, "pt") as file:
        tower.load_state_dict({key: file.get_tensor(key) for key in tower.state_dict()})
    return tower.eval()

"""ResNet-18 (He et al., "Deep Residual Learning for Image Recognition") and fixed pooling.

The pooling is part of the network, so that the backend compiles it and returns only small arrays.
Maps have shape (n, rows, columns, channels).
"""

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import ResNet, resnet18

from ciod.errors import CiodError
from ciod.methods.ridge.crop.config import CropConfig
from ciod.methods.ridge.features.random_features import generate_sign_matrix
from ciod.networks.modules import Normalize
from ciod.networks.weights import Weights

# Of the three residual stages, and of the pixels: colors and edges in a cell's four quarters.
LEVEL_CHANNELS = 64, 128, 256, 20
# The share of a crop's mean that is removed, so that differences within it dominate.
CENTERING = 0.7
BAND_COUNT = 3


class Network(nn.Module):
    """Maps crops of shape (n, 3, side, side) to the arrays of `CropSummaries`, in their order."""

    def __init__(self, weights: Weights, config: CropConfig) -> None:
        """Load a ResNet-18, and build the pooling weights and projections."""
        super().__init__()
        resnet = _load_resnet(weights)
        self.normalize, self.config = Normalize(), config
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool)
        self.stages = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3])

        def create_pooling(extent: float, count: int = 1) -> nn.Buffer:
            return nn.Buffer(_compute_band_weights(config, extent, count))

        self.box, self.core = create_pooling(1), create_pooling(0.5)
        self.surround, self.bands = create_pooling(config.context), create_pooling(1, BAND_COUNT)
        self.layout_cells = create_pooling(1, config.layout_side)
        self.mask_cells = create_pooling(1.5, config.mask_side)
        channels = sum(LEVEL_CHANNELS)
        self.to_profile = _create_projection("crop profile", channels, config.profile_width)
        self.to_center = _create_projection("crop center", channels, config.center_width)
        self.to_pooled = _create_projection("crop pooled", 2 * channels, config.pooled_width)
        self.to_layout = _create_projection("crop layout", channels, config.layout_channels)
        level_weights = torch.tensor(config.layout_level_weights)
        self.to_layout.mul_(level_weights.repeat_interleave(torch.tensor(LEVEL_CHANNELS))[:, None])

    def forward(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Summarize float32 `crops` in 0..1."""
        levels = self._compute_levels(crops)
        cells = torch.cat(levels, dim=3)
        masks = torch.stack([self._compute_mask(level) for level in levels[1:]], dim=3)
        inner, mean = _pool(cells, self.box), _pool(cells, self.surround)
        pooled = torch.cat([inner, 1.6 * (inner - mean)], dim=3).flatten(1)
        layout = (_pool(cells, self.layout_cells) - CENTERING * mean) @ self.to_layout
        axes = (cells, masks), (cells.transpose(1, 2), masks.transpose(1, 2))
        return (
            torch.stack([self._compute_profile(axis_cells) for axis_cells, _ in axes], dim=1),
            torch.stack([self._compute_mask_profile(axis_masks) for _, axis_masks in axes], dim=1),
            _normalize_rms(_pool(cells, self.core).flatten(1) @ self.to_center),
            _normalize_rms(pooled @ self.to_pooled),
            _normalize_rms(layout.flatten(1)),
            _pool(masks, self.mask_cells).flatten(1),
        )

    def _compute_levels(self, crops: Tensor) -> list[Tensor]:
        """Return one map for each of `LEVEL_CHANNELS`, all at stride 8."""
        pixels = self.normalize(crops)
        state, maps = self.stem(pixels), []
        for stage in self.stages:
            state = stage(state)
            channels_last = state.permute(0, 2, 3, 1)
            maps.append(functional.layer_norm(channels_last, state.shape[1:2]).permute(0, 3, 1, 2))
        levels = (
            functional.avg_pool2d(maps[0], 2),
            maps[1],
            functional.interpolate(maps[2], scale_factor=2.0, mode="bilinear"),
            _compute_pixel_features(pixels),
        )
        return [level.permute(0, 2, 3, 1) for level in levels]

    def _compute_mask(self, cells: Tensor) -> Tensor:
        """Return each cell's cosine to the direction from the box's surround to its inside."""
        mean = _pool(cells, self.surround)
        cells = functional.normalize(cells - mean, dim=3, eps=1e-3)
        inner, area_ratio = _pool(cells, self.box), self.config.context**2
        ring = (area_ratio * _pool(cells, self.surround) - inner) / (area_ratio - 1)
        direction = functional.normalize(
            inner + _pool(cells, self.core) - 2 * ring, dim=3, eps=1e-3
        )
        return 2.5 * (cells * direction).sum(3)

    def _compute_profile(self, cells: Tensor) -> Tensor:
        """Average each column over the box's rows, to shape (n, columns, profile_width)."""
        profile = _pool_rows(cells, self.box)[:, 0] @ self.to_profile
        centered = profile - CENTERING * profile.mean(1, keepdim=True)
        return _normalize_rms(centered.flatten(1)).view_as(centered)

    def _compute_mask_profile(self, masks: Tensor) -> Tensor:
        """Return each column's band means and extremes, since one row can define a box's side."""
        margin = int(self.config.grid_side * (1 - 1 / self.config.context) / 2)
        inside = masks[:, margin : self.config.grid_side - margin]
        bands = _pool_rows(masks, self.bands).transpose(1, 2).flatten(2)
        return torch.cat([bands, 1.5 * inside.amax(1), inside.amin(1)], dim=2)


def _load_resnet(weights: Weights) -> ResNet:
    resnet = resnet18()
    try:
        resnet.load_state_dict(load_file(weights.tensor_path))
    except (RuntimeError, SafetensorError) as error:
        raise CiodError(
            f"crops.weights: {weights.source} does not hold a ResNet-18 ({str(error)[:200]})."
        ) from error
    return resnet


def _compute_pixel_features(pixels: Tensor) -> Tensor:
    """Return contrast-normalized colors and edge strengths, of shape (n, 20, rows, columns)."""
    colors = functional.avg_pool2d(pixels, 4)
    colors = colors - colors.mean((2, 3), keepdim=True)
    contrast = colors.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.1
    gray = pixels.mean(1, keepdim=True)
    horizontal = functional.pad((gray[..., 1:] - gray[..., :-1]).abs(), (0, 1, 0, 0))
    vertical = functional.pad((gray[:, :, 1:] - gray[:, :, :-1]).abs(), (0, 0, 0, 1))
    edges = 4 * functional.avg_pool2d(torch.cat([horizontal, vertical], dim=1), 4)
    values = 1.5 * torch.cat([colors, edges], dim=1) / contrast
    return torch.cat([values[:, :, y::2, x::2] for y in (0, 1) for x in (0, 1)], dim=1)


def _compute_band_weights(config: CropConfig, extent: float, count: int) -> Tensor:
    """Return weights (count, grid_side) that average equal bands of `extent` times the box."""
    half_length = config.grid_side * extent / config.context / 2
    edges = config.grid_side / 2 + torch.linspace(-half_length, half_length, count + 1)[:, None]
    overlaps = (edges - torch.arange(config.grid_side)).clamp(0, 1).diff(dim=0)
    return overlaps / overlaps.sum(1, keepdim=True)


def _create_projection(seed: str, input_width: int, output_width: int) -> nn.Buffer:
    return nn.Buffer(generate_sign_matrix(seed, input_width, output_width) / input_width**0.5)


def _pool_rows(cells: Tensor, weights: Tensor) -> Tensor:
    return (weights @ cells.flatten(2)).unflatten(2, cells.shape[2:])


def _pool(cells: Tensor, weights: Tensor) -> Tensor:
    return weights @ _pool_rows(cells, weights)


def _normalize_rms(values: Tensor) -> Tensor:
    return values * (values.square().mean(1, keepdim=True) + 1e-3).rsqrt()

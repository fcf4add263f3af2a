"""One image's tokens, and the pooling of boxes over them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ciod.methods.ridge.features.config import FeatureConfig
from ciod.methods.ridge.features.random_features import project_randomly
from ciod.ops.arrays import create_range, to_array, to_tensor
from ciod.stats.int8 import multiply_int8, multiply_int8_ranges, quantize_int8


class FeatureMap:
    """A layer-normalized backbone output with its integral images.

    Tokens are indexed row by row. Boxes have shape (n, 4), and are xyxy in tokens. Tensors are on
    `device`, and NumPy arrays on the CPU.

    Attributes:
        size: The width and height, as float32.
        tokens: Shape (height * width, channels), float32.
        token_norm: The Euclidean norm of every token.
    """

    def __init__(self, features: np.ndarray, config: FeatureConfig, device: str = "cpu") -> None:
        """Normalize and integrate `features`, of shape (height, width, channels)."""
        self.config, self.device = config, device
        self.height, self.width, self.channels = features.shape
        self.token_count = self.height * self.width
        self.size = np.stack([self.width, self.height]).astype(np.float32)
        self.token_norm = self.channels**0.5
        raw_tokens = to_tensor(features, device).flatten(0, 1).float()
        self.tokens = functional.layer_norm(raw_tokens, [self.channels])
        self._quantized_tokens = quantize_int8(self.tokens, config.token_scale)
        # A narrow random projection is enough to show where the map changes.
        projection = project_randomly(self._quantized_tokens, "sketch", config.projection_width)
        self._token_integral = self._integrate(self.tokens)
        self._projection_integral = self._integrate(
            projection / (config.token_scale * self.token_norm)
        )

    def __len__(self) -> int:
        """Return the number of tokens."""
        return self.token_count

    def scale_count(self, count: int) -> int:
        """Scale up a count of samples or boxes, if the map exceeds the reference size."""
        factor = self.token_count / self.config.reference_token_count
        return (count * np.clip(factor, 1, self.config.max_count_factor)).astype(int)

    def get_token_centers(self, token_indices: np.ndarray) -> np.ndarray:
        """Return the (x, y) center of each token, of shape (n, 2), float32."""
        cells = np.stack([token_indices % self.width, token_indices // self.width], 1)
        return cells.astype(np.float32) + 0.5

    def clip_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Return float32 boxes that lie on the map and have sides of at least `min_box_side`."""
        start = boxes[:, :2].clip(0, self.size - self.config.min_box_side)
        end = boxes[:, 2:].clip(start + self.config.min_box_side, self.size)
        return np.hstack([start, end]).astype(np.float32)

    def denormalize_boxes(self, normalized_boxes: np.ndarray) -> np.ndarray:
        """Convert boxes from 0..1 to tokens, and clip them."""
        return self.clip_boxes(normalized_boxes * np.tile(self.size, 2))

    def normalize_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """Convert boxes from tokens to 0..1."""
        return boxes / np.tile(self.size, 2)

    def pool_tokens(self, boxes: np.ndarray) -> Tensor:
        """Return each box's area-weighted mean token (n, channels). Outside the map is 0."""
        return self._pool_integral(self._token_integral, boxes)

    def pool_projection(self, boxes: np.ndarray) -> Tensor:
        """Return each box's mean of the random projection, of shape (n, projection_width)."""
        return self._pool_integral(self._projection_integral, boxes)

    def pool_embeddings(self, boxes: np.ndarray) -> np.ndarray:
        """Return the direction of each box's mean token (n, channels), as int8, for PPCA."""
        return to_array(self._quantize_directions(self.pool_tokens(boxes)))

    def compute_cosines(self, vectors: Tensor, y_ranges: np.ndarray | None = None) -> Tensor:
        """Return the cosine of each vector (n, channels) to every token, as (n, height, width).

        Given `y_ranges` (n, 2), rows more than a token away from a vector's range may be 0. That
        keeps the cost of a large map from growing with the square of its area.
        """
        operands = self._quantize_directions(vectors), self._quantized_tokens.T
        if y_ranges is None:
            products = multiply_int8(*operands)
        else:
            row_ranges = (y_ranges + np.array([-1, 2])).clip(0, self.height).astype(int)
            products = multiply_int8_ranges(*operands, row_ranges * self.width)
        cosines = products / (self.config.token_scale**2 * self.channels)
        return cosines.view(-1, self.height, self.width)

    def compute_grid_weights(self, boxes: np.ndarray, grid_side: int) -> tuple[Tensor, Tensor]:
        """Return the weights that average a bilinearly interpolated plane over a grid in each box.

        Returns:
            `rows` (n, grid_side, height) and `columns` (n, grid_side, width), for
            `rows @ plane @ columns.mT`.
        """
        start, end = to_tensor(boxes, self.device).float()[:, :, None].chunk(2, dim=1)
        edges = start + torch.linspace(0, 1, grid_side + 1, device=self.device) * (end - start)
        rows = _average_bilinear_weights(edges[:, 1], self.height)
        return rows, _average_bilinear_weights(edges[:, 0], self.width)

    def _quantize_directions(self, vectors: Tensor) -> Tensor:
        """Scale vectors to the norm of a token, as int8."""
        scale = self.config.token_scale * self.token_norm
        return quantize_int8(functional.normalize(vectors), scale)

    def _integrate(self, values: Tensor) -> Tensor:
        """Compute the dissertation's Algorithm 1, with a leading row and column of zeros."""
        grid = values.view(self.height, self.width, values.shape[1])
        integral = functional.pad(grid, (0, 0, 1, 0, 1, 0))
        if not integral.is_cpu:
            return integral.cumsum(0).cumsum(1).flatten(0, 1)
        # Slice by slice, this is several times as fast as torch's cumsum along an outer axis.
        array = integral.numpy()
        for lines in (array, array.swapaxes(0, 1)):
            for index in range(2, len(lines)):
                lines[index] += lines[index - 1]
        return integral.flatten(0, 1)

    def _pool_integral(self, integral: Tensor, boxes: np.ndarray) -> Tensor:
        """Read the integral image at each box's four corners, interpolating each bilinearly."""
        corners = to_tensor(boxes, self.device).float()
        x, x_weights = _compute_difference_weights(corners[:, 0::2], self.width)
        y, y_weights = _compute_difference_weights(corners[:, 1::2], self.height)
        indices = (y[:, :, None] * (self.width + 1) + x[:, None]).flatten(1)
        weights = (y_weights[:, :, None] * x_weights[:, None]).flatten(1)
        return functional.embedding_bag(indices, integral, per_sample_weights=weights, mode="sum")


def _compute_difference_weights(intervals: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Return the indices and weights (n, 4) that give (F(end) - F(start)) / (end - start)."""
    clamped = intervals.clamp(0, length)
    lower = clamped.floor().clamp(max=length - 1)
    fractions = clamped - lower
    signs = intervals.new_tensor([-1, 1, -1, 1])
    weights = torch.cat([1 - fractions, fractions], 1) * signs / intervals.diff()
    return torch.cat([lower, lower + 1], 1).long(), weights


def _average_bilinear_weights(edges: Tensor, length: int) -> Tensor:
    """Return the mean of each token's triangular kernel between consecutive edges."""
    centers = to_tensor(create_range(length), edges.device) + 0.5
    distances = (edges[..., None] - centers).clamp_(-1, 1)
    return (distances - distances * distances.abs() / 2).diff(dim=1) / edges.diff()[..., None]

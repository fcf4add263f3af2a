"""The graph's version of what Pillow and the tiling do. Pixels have shape (height, width, 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ciod.backbones import tiling
from ciod.backbones.backbone import CONVOLUTIONAL_STRIDE, Backbone
from ciod.export.networks import GraphNetwork
from ciod.export.overrides import add_loop
from ciod.export.shapes import create_range
from ciod.export.symbol import to_symbol
from ciod.methods.ridge.crop.cutting import PADDING_COLOR, find_inner_pixels
from ciod.ops.chunks import map_rows

COLUMN_BATCH_SIZE = 64  # of the resized image: bounds the float32 copy of a large one


@dataclass(frozen=True, eq=False)
class GraphImage:
    """Stands in for a Pillow image."""

    pixels: Any

    @property
    def size(self) -> tuple[Any, Any]:
        """The width and height."""
        return self.pixels.shape[1::-1]

    def extract_features(self, backbone: Backbone, network: GraphNetwork) -> Any:
        """Compute what `run_extractor` does for `backbone`, with its converted `network`."""
        features, step = self._run_backbone(backbone, network), backbone.quantization_step
        return (features / step).round() * step if step else features

    def _run_backbone(self, backbone: Backbone, network: GraphNetwork) -> Any:
        stride, (min_side, max_side) = backbone.stride, backbone.settings.side_range
        size = np.stack(self.size)
        long_side = size.max().clip(min_side, max_side)
        columns, rows = _divide_and_round(size * long_side, size.max() * stride).clip(1)
        pixels = self._resize(columns * stride, rows * stride)
        max_length = round(max_side / stride)
        if stride == CONVOLUTIONAL_STRIDE or max_length <= tiling.MAX_UNTILED_SIDE:
            return network.run(pixels[None])[0].reshape(rows, columns, backbone.channels)

        is_tiled = np.maximum(rows, columns) > tiling.MAX_UNTILED_SIDE
        tops, height, row_weights = _plan_tiles(rows, max_length, is_tiled)
        lefts, width, column_weights = _plan_tiles(columns, max_length, is_tiled)
        row_count, column_count = tops.shape[0], lefts.shape[0]

        def run_tile(index: Any) -> list[Any]:
            top, left = stride * tops[index // column_count], stride * lefts[index % column_count]
            tile = pixels[top : top + stride * height, left : left + stride * width]
            return network.run(tile[None])[:1]

        (tiles,) = add_loop(row_count * column_count, run_tile)
        tiles = tiles.reshape(row_count, column_count, height, width, backbone.channels)
        blended = row_weights @ tiles.swapaxes(1, 2).reshape(row_count * height, -1)
        return column_weights @ blended.reshape(rows, -1, backbone.channels)

    def cut_crop(self, region: Any, side: int) -> Any:
        """Compute what `CropCutter.cut_crops` does, for one normalized xyxy `region`."""
        size = np.stack(self.size)
        start, step = region[:2] * size, (region[2:] - region[:2]) * size / side
        indices = np.arange(side)[:, None]
        first, last = find_inner_pixels(start, step, size, side)
        is_inner_column, is_inner_row = ((first <= indices) & (last > indices)).T
        x, y = (start + (indices + 0.5) * step).T
        crop = self._resample(x, y, step, 2 ** np.floor(np.log2(step.min().clip(1))))
        is_inner = (is_inner_row[:, None] & is_inner_column)[:, :, None]
        return np.where(is_inner, crop.swapaxes(0, 1), np.array(PADDING_COLOR))

    def _resize(self, width: Any, height: Any) -> Any:
        step = np.stack(self.size) / np.stack([width, height])
        x, y = (create_range(width) + 0.5) * step[0], (create_range(height) + 0.5) * step[1]
        columns = map_rows(lambda batch: self._resample(batch, y, step), COLUMN_BATCH_SIZE, x)
        return columns.swapaxes(0, 1)

    def _resample(self, x: Any, y: Any, step: Any, cell_side: Any = 1) -> Any:
        """Return the bicubic samples at a grid of positions, of shape (len(x), len(y), 3).

        ONNX's own `Resize` does not antialias in every runtime.

        Args:
            x: The columns' positions, in pixels.
            y: The rows' positions.
            step: The distance between two columns, and between two rows.
            cell_side: The pixels are first averaged in squares of this side.
        """
        columns, x_weights = _compute_bicubic_weights(x, step[0], cell_side, self.size[0])
        rows, y_weights = _compute_bicubic_weights(y, step[1], cell_side, self.size[1])
        window = self.pixels[rows, columns].float()
        # Pillow rounds to bytes after each axis.
        samples = (x_weights @ window.swapaxes(0, 1).flatten(1)).round().clip(0, 255)
        samples = samples.reshape(x.shape[0], window.shape[0], 3).swapaxes(0, 1).flatten(1)
        samples = (y_weights @ samples).round().clip(0, 255)
        return samples.reshape(y.shape[0], x.shape[0], 3).swapaxes(0, 1)


def _compute_bicubic_weights(
    positions: Any, step: Any, cell_side: Any, length: Any
) -> tuple[slice, Any]:
    """Return the pixels that the ascending `positions` read, and weights (positions, pixels)."""
    positions, scale = positions.clip(0, length), np.maximum(step, cell_side)
    start = (positions[0] - 3 * scale).clip(0).floor().long()
    stop = np.minimum(positions[-1] + 3 * scale, length).ceil().long()
    cell_centers = (
        ((start + create_range(stop - start) + 0.5) / cell_side).floor() + 0.5
    ) * cell_side
    t = (np.abs(cell_centers - positions[:, None]) / scale).clip(max=2)
    # Keys, "Cubic Convolution Interpolation for Digital Image Processing", with a = -1/2.
    weights = np.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    return slice(start, stop), weights / weights.sum(1, keepdims=True)


def _divide_and_round(dividend: Any, divisor: Any) -> Any:
    """Round a tie to even, as Python does. In float32, a tie could fall on either side."""
    quotient = dividend // divisor
    return quotient + (2 * (dividend - quotient * divisor) + quotient % 2 > divisor)


def _plan_tiles(length: Any, max_length: int, is_tiled: Any) -> tuple[Any, Any, Any]:
    """Return the tiles' starts along one axis, their size, and weights (length, tiles * size)."""
    ranges_by_length = [tiling.compute_tile_ranges(n) for n in range(1, max_length + 1)]
    all_starts = np.zeros((max_length, len(ranges_by_length[-1])), int)
    for row, ranges in zip(all_starts, ranges_by_length, strict=True):
        row[: len(ranges)] = [start for start, _ in ranges]
    counts_and_sizes = to_symbol([(len(ranges), ranges[0][1]) for ranges in ranges_by_length])
    count, size = np.where(is_tiled, counts_and_sizes[length - 1], np.stack([1, length]))
    starts = to_symbol(all_starts)[length - 1][:count]
    is_same_token = create_range(length)[:, None, None] == starts[:, None] + create_range(size)
    weights = (is_same_token * tiling.compute_blend_weights(size)).flatten(1)
    return starts, size, weights / weights.sum(1, keepdims=True)

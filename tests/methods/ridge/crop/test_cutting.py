import numpy as np
import pytest
from PIL import Image

from ciod.methods.ridge.crop.cutting import PADDING_COLOR, CropCutter

SIDE = 32


def create_ramp(width, height):
    """Red is the normalized x coordinate and green the y coordinate, times 255."""
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    return Image.fromarray((255 * np.dstack([x, y, 0 * x])).round().astype(np.uint8))


@pytest.mark.parametrize("size", [(200, 150), (1501, 2003)])
@pytest.mark.parametrize(
    "region", [(0.2, 0.3, 0.3, 0.7), (0.05, 0.1, 0.9, 0.95), (-0.3, 0.5, 0.5, 1.25)]
)
def test_each_pixel_shows_its_position_or_padding(size, region):
    (crop,) = CropCutter(create_ramp(*size)).cut_crops(np.array([region]), SIDE)
    steps = (np.arange(SIDE) + 0.5) / SIDE
    x, y = np.meshgrid(*(region[k] + steps * (region[k + 2] - region[k]) for k in (0, 1)))
    margin = np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y))
    is_inside = margin > 0.03
    np.testing.assert_allclose(crop[is_inside, :2], 255 * np.dstack([x, y])[is_inside], atol=2.5)
    assert (crop[margin < 0] == PADDING_COLOR).all()


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_degenerate_images_are_cropped(size):
    cutter = CropCutter(Image.new("RGB", size, "red"))
    crops = cutter.cut_crops(np.array([[-0.3, -0.3, 1.3, 1.3], [0.5, 0.5, 0.501, 0.501]]), SIDE)
    assert (crops[:, SIDE // 2, SIDE // 2] == (255, 0, 0)).all()

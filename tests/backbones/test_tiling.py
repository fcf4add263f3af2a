import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ciod.backbones.tiling import MAX_UNTILED_SIDE, run_tiled


@given(st.integers(1, 150), st.integers(1, 150))
def test_tiles_of_a_local_network_give_its_whole_map(height, width):
    pixels = np.random.default_rng(0).integers(0, 255, (2 * height, 2 * width, 3), np.uint8)

    def subsample_tile(tile):
        assert max(tile.shape[:2]) <= 2 * MAX_UNTILED_SIDE
        return tile[::2, 1::2].astype(np.float16)

    np.testing.assert_allclose(run_tiled(subsample_tile, pixels, 2), pixels[::2, 1::2], atol=0.2)

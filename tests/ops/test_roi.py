import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import roi_align

from ciod.ops.roi import pool_roi_features


@given(st.integers(0, 2**31), st.sampled_from([1, 4, 5, 25]))
def test_algorithm_5_matches_torchvision(seed, sampling_ratio):
    random = np.random.default_rng(seed)
    features = random.normal(size=(6, 9, 3)).astype(np.float32)
    boxes = np.sort(random.uniform(size=(8, 2, 2)), axis=1).reshape(8, 4)
    expected = roi_align(
        torch.tensor(features).permute(2, 0, 1)[None],
        [torch.tensor(boxes * [9, 6, 9, 6]).float()],
        output_size=1,
        sampling_ratio=sampling_ratio,
        aligned=True,
    )
    actual = pool_roi_features(features, boxes, sampling_ratio)
    np.testing.assert_allclose(actual, expected[..., 0, 0], atol=1e-4)


def test_sampling_ratio_0_rounds_a_box_to_cells():
    features = np.random.default_rng(0).normal(size=(10, 10, 3))
    boxes = np.array([[0.12, 0.28, 0.46, 0.53], [0.99, 0, 1, 0.01]])
    expected = [features[3:5, 1:5].mean((0, 1)), features[0, 9]]
    np.testing.assert_allclose(pool_roi_features(features, boxes, 0), expected, rtol=1e-5)

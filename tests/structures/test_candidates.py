import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ciod.structures.candidates import Candidates, stack_candidates, unstack_candidates


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
@given(counts=st.lists(st.integers(0, 4), min_size=1, max_size=3), channels=st.integers(1, 5))
def test_unstacking_inverts_stacking(dtype, counts, channels):
    random = np.random.default_rng(0)
    originals = [
        Candidates(
            random.random((count, 4)),
            random.integers(9, size=count),
            random.random(count),
            random.uniform(-99, 99, (count, channels)).astype(dtype),
        )
        for count in counts
    ]
    restored = unstack_candidates(stack_candidates(originals), dtype)
    np.testing.assert_equal(list(map(vars, restored)), list(map(vars, originals)))


@pytest.mark.parametrize(("dtype", "code"), [(np.int8, "b"), (np.float16, "e")])
def test_the_stored_record_layout(dtype, code):
    candidates = Candidates([[0, 0.25, 0.5, 1]], [3], [0.75], np.array([[-7, 2]], dtype))
    expected = struct.pack(f"<4fif2{code}", 0, 0.25, 0.5, 1, 3, 0.75, -7, 2)
    stacked = stack_candidates([candidates])
    assert stacked.shape == (1, 1, len(expected))
    assert stacked.tobytes() == expected

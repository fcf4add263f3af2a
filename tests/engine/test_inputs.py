from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from ciod import CiodError
from ciod.engine.inputs import build_inputs, extract_inputs, map_batches


def test_stored_and_fresh_inputs_have_the_same_arrays_and_pixels(samples, sources):
    extractors = {name: source.extractor for name, source in sources.items()}
    stored_inputs = map_batches(lambda _, images: images, samples, sources, "Test")
    for sample, stored in zip(samples, stored_inputs, strict=True):
        fresh = extract_inputs(sample.path, extractors)
        with Image.open(sample.path) as expected:
            assert stored.size == fresh.size == expected.size
            assert np.array_equal(stored.load_pixels(), expected)
            assert np.array_equal(fresh.load_pixels(), expected)
        np.testing.assert_allclose(stored.arrays["features"], fresh.arrays["features"], atol=0.05)


def test_pixels_are_read_on_request_and_checked_against_the_digest(samples):
    image = build_inputs([], replace(samples[0], path=samples[1].path))
    with pytest.raises(CiodError, match="changed after the data set was read"):
        image.load_pixels()

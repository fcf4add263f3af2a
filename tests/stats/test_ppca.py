import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ciod.stats.moments import Moments
from ciod.stats.ppca import Ppca


@given(
    seed=st.integers(0, 2**31),
    example_count=st.sampled_from([1, 3, 60]),
    component_count=st.sampled_from([0, 1, 5, 99]),
    noise_variance=st.sampled_from([0.01, 1.0]),
)
def test_distances_match_a_dense_inverse(seed, example_count, component_count, noise_variance):
    random = np.random.default_rng(seed)
    classes = [random.normal(k, np.linspace(0.1, 2, 12), (example_count, 12)) for k in range(3)]
    ppca = Ppca.fit(map(Moments.from_rows, classes), component_count)
    points = random.normal(size=(7, 12))
    distances = ppca.compute_distances(points, noise_variance)
    for class_id, x in enumerate(classes):
        vectors, variances, _ = np.linalg.svd(np.cov(x.T.reshape(12, -1), bias=True))
        vectors, variances = vectors[:, :component_count], variances[:component_count]
        inverse = np.linalg.inv(vectors * variances @ vectors.T + noise_variance * np.eye(12))
        expected, expected_training = (
            np.einsum("ni,ij,nj->n", rows - x.mean(0), inverse, rows - x.mean(0))
            for rows in (points, x)
        )
        np.testing.assert_allclose(distances[:, class_id], expected, 2e-3, 1e-3)
        mean_distance = ppca.select_classes([class_id]).compute_mean_distances(noise_variance)
        np.testing.assert_allclose(mean_distance, expected_training.mean(), 2e-3, 1e-3)

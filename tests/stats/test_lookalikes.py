import numpy as np

from ciod.stats.lookalikes import LookalikeModel

CELL_COUNT, WIDTH = 10, 160
AFFINITIES = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]], float)


def draw_examples(count, seed):
    """Two classes differ in the first cell. Three shared directions vary far more than that."""
    random = np.random.RandomState(seed)
    directions = np.random.RandomState(0).normal(size=(3, WIDTH))
    class_ids = np.arange(count) % 2
    x = random.normal(size=(count, 3)) @ directions + 0.1 * random.normal(size=(count, WIDTH))
    x[:, :16] += 0.15 * class_ids[:, None]
    return x, class_ids


def fit_model(component_count):
    x, class_ids = draw_examples(400, 1)
    means = np.array([x[class_ids == 0].mean(0), x[class_ids == 1].mean(0), np.zeros(WIDTH)])
    covariance = np.cov((x - means[class_ids]).T)
    return LookalikeModel.fit(
        means, covariance, AFFINITIES, CELL_COUNT, component_count, AFFINITIES
    ), covariance


def test_components_remove_shared_variation():
    x, class_ids = draw_examples(200, 2)
    errors = [
        (fit_model(count)[0].compute_margins(x, class_ids, 1e-5).any(1)).mean() for count in (0, 3)
    ]
    assert errors[0] > 0.2
    assert errors[1] < 0.03


def test_margins_equal_those_of_a_dense_inverse():
    (model, covariance), (x, class_ids) = fit_model(WIDTH), draw_examples(20, 3)
    scales = model.feature_scales
    assert scales[:16].min() > scales[16:].max()
    precision = np.linalg.inv(covariance * np.outer(scales, scales) + 0.01 * np.eye(WIDTH))
    differences = (x * scales)[:, None] - model.ppca.means
    distances = np.einsum("nkp,pq,nkq->nk", differences, precision, differences)
    rows = np.arange(len(x))
    expected = (distances[rows, 1 - class_ids] - distances[rows, class_ids]).clip(0)
    restored = LookalikeModel.from_arrays(model.to_arrays()).select_classes([0, 1])
    np.testing.assert_allclose(
        restored.compute_margins(x, 1 - class_ids, 0.01).max(1), expected, atol=0.01
    )
    assert not model.compute_margins(x, np.full(len(x), 2), 0.01).any()


def test_deviations_measure_the_position_between_two_means():
    model = fit_model(3)[0]
    first, second = model.ppca.means[:2] / model.feature_scales
    x = np.array([first, 0.7 * first + 0.3 * second, second])
    positions, ratios = model.compute_deviations(x, np.zeros(3, int), 1e-3, tolerance=0)
    np.testing.assert_allclose(positions[:, 1], [0, 0.3, 1], atol=0.01)
    np.testing.assert_allclose(ratios[:, 0] / ratios[2], [0, 0.09, 1], atol=0.01)


def test_a_stored_model_without_variants_has_none():
    arrays = fit_model(0)[0].to_arrays()
    assert np.array_equal(LookalikeModel.from_arrays(arrays).variants, AFFINITIES)
    del arrays["variants"]
    assert not LookalikeModel.from_arrays(arrays).variants.any()

"""IZSD-EVer against the slides' formulas, written out for one region at a time."""

import numpy as np
import pytest
import torch

from ciod.runtime.threads import limit_torch_threads
from ciod.studies.baselines import izsd, region_losses
from ciod.studies.baselines.region_classifier import LOGIT_SCALE
from ciod.studies.baselines.regions import IGNORED_LABEL, Regions
from tests.support import create_sample

CENTERS = 2 * np.random.default_rng(0).normal(size=(6, 16))


@pytest.fixture(autouse=True)
def single_thread():
    with limit_torch_threads():
        yield


def sample_regions(labels, count):
    labels = np.repeat(labels, count)
    noise = np.random.default_rng(count).normal(size=(len(labels), 16))
    return torch.tensor(CENTERS[labels] + noise).float(), torch.tensor(labels)


def compute_softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def get_weights(model):
    scales = {"hidden": 1, "classifier": LOGIT_SCALE, "projection": izsd.PROJECTION_SCALE}
    return {
        name: scales[name.partition(".")[0]] * value.double().numpy()
        for name, value in model.modules.state_dict().items()
    }


def run_network(weights, region):
    features = (weights["hidden.weight"] @ region + weights["hidden.bias"]).clip(0)
    logits = weights["classifier.weight"] @ features + weights["classifier.bias"]
    return features, weights["projection.weight"] @ features, logits


@pytest.mark.parametrize(("alpha", "projection_distance"), [(5, True), (None, False)])
def test_the_loss_of_an_incremental_step(alpha, projection_distance):
    config = izsd.TrainingConfig(
        alpha=alpha, projection_distance=projection_distance, gamma=0.01, epochs=2
    )
    embeddings = CENTERS / np.linalg.norm(CENTERS, axis=1, keepdims=True)
    model = izsd.Izsd(16, embeddings, config)
    model.learn_step(*sample_regions([0, 1], 200), 1)
    regions, labels = sample_regions([0, 0, 1, 2, 3], 2)
    old_weights, old_targets = get_weights(model), model._compute_old_targets(regions)
    model.learn_step(*sample_regions([0, 2, 3], 200), 3)
    weights, errors, terms, feature_distance = get_weights(model), [], [], 0
    for region, label in zip(regions.numpy(), labels.tolist(), strict=True):
        old_f, old_s, old_logits = run_network(old_weights, region)
        f, s, logits = run_network(weights, region)
        errors.append(((s - embeddings[label]) ** 2).sum())
        reconstruction = ((f - weights["projection.weight"].T @ s) ** 2).sum()
        cosines = embeddings[:4] @ s / np.linalg.norm(s)
        triplet = sum(max(0, 0.2 + cosines[j] - cosines[label]) for j in range(4) if j != label)
        distillation = -compute_softmax(old_logits[:2] / 2) @ np.log(
            compute_softmax(logits[:2] / 2)
        )
        old_term = distillation + projection_distance * ((s - old_s) ** 2).sum()
        classification = -np.log(compute_softmax(logits[:4])[label])
        backbone_term = izsd.RECONSTRUCTION_WEIGHT * reconstruction + triplet
        terms.append(backbone_term + 1 / 3 * old_term + 2 / 3 * classification)
        feature_distance += ((f - old_f) ** 2).sum()
    mse = np.mean(errors[:4]) + alpha * np.mean(errors[4:]) if alpha else np.mean(errors)
    actual = model._compute_loss(model._forward(regions), labels, *old_targets)
    assert actual.item() == pytest.approx(mse + np.mean(terms) + 0.01 * feature_distance, rel=1e-4)


def test_the_centered_logit_loss_is_equation_1_1():
    old, new = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))
    squares = [
        (old[row, column] - old[row].mean() - (new[row, column] - new[row].mean())) ** 2
        for row, column in np.ndindex(5, 3)
    ]
    assert region_losses.compute_centered_logit_loss(old, new) == pytest.approx(sum(squares) / 15)


def test_the_analyzer_selects_the_classifier_and_the_memory_retains_old_classes():
    model = izsd.Izsd(16, np.eye(6), izsd.TrainingConfig(memory=9, delta=0.5))
    model.learn_step(*sample_regions([0, 1, 2], 600), 2)
    regions, labels = sample_regions([1, 2, 4], 50)
    weights, tails, expected = get_weights(model), model._tails, []
    for region in regions.numpy():
        distances = np.linalg.norm(run_network(weights, region)[1] - model._means.numpy(), axis=1)
        excess = (distances - tails.thresholds).clip(0)
        base = (1 + tails.shapes * excess / tails.scales).clip(1e-30)
        expected.append((1 - base ** (-1 / tails.shapes)).min())
    np.testing.assert_allclose(model.compute_extreme_probability(regions), expected, atol=1e-3)
    predicted, is_seen = model.classify_regions(regions)[0] + 1, labels.numpy() <= 2
    np.testing.assert_array_equal(predicted <= 2, np.array(expected) < 0.5)
    assert (predicted == labels.numpy())[is_seen].mean() > 0.7
    assert (predicted[~is_seen] >= 3).mean() > 0.7

    model.learn_step(*sample_regions([0, 3, 4], 600), 5)  # class 5 has no region
    regions, labels = sample_regions([1, 2, 3, 4], 50)
    assert (model.classify_regions(regions)[0] + 1 == labels.numpy()).mean() > 0.9
    assert len(model.memory[0]) == 4 * 9


def test_the_default_model_classifies_seen_and_unseen_classes():
    """A region's features are linear in its class's embedding, so the projection generalizes."""
    random = np.random.default_rng(0)
    attributes = np.vstack([np.zeros(4), np.eye(4), -np.eye(4), [1, 1, 1, 1], [-1, -1, -1, -1]])
    embeddings = np.column_stack([attributes, np.eye(11)[0], np.full(11, 6)])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    mixing = 3 * random.normal(size=(4, 16))

    def create_regions(labels):
        features = attributes[labels] @ mixing + random.normal(size=(len(labels), 16))
        return torch.tensor(features).float()

    model, labels = izsd.Izsd(16, embeddings, izsd.TrainingConfig()), np.repeat(range(9), 200)
    model.learn_step(create_regions(labels), torch.tensor(labels), 8)
    for labels in np.repeat(range(1, 9), 20), np.repeat([9, 10], 50):
        assert (model.classify_regions(create_regions(labels))[0] + 1 == labels).mean() > 0.8


def test_training_and_zero_shot_classification_center_on_seen_names_only():
    embeddings = CENTERS / np.linalg.norm(CENTERS, axis=1, keepdims=True)
    model = izsd.Izsd(16, embeddings, izsd.TrainingConfig(epochs=2))
    model.learn_step(*sample_regions([0, 1, 2], 100), 2)
    model.learn_step(*sample_regions([0, 3], 100), 3)
    centered = embeddings - (embeddings[1] + embeddings[2]) / 2
    expected = centered / np.linalg.norm(centered, axis=1, keepdims=True)
    np.testing.assert_allclose(model.embeddings, expected, atol=1e-6)

    model.config = model.config.model_copy(update={"delta": 0})  # no region counts as seen
    regions, center = sample_regions([4, 5], 3)[0], expected[:4].mean(0)
    candidates = expected[[0, 4, 5]] - center
    for region, class_id, score in zip(regions, *model.classify_regions(regions), strict=True):
        s = run_network(get_weights(model), region.numpy())[1] - center
        cosines = candidates @ s / np.linalg.norm(candidates, axis=1) / np.linalg.norm(s)
        probabilities = compute_softmax(izsd.ZERO_SHOT_LOGIT_SCALE * cosines)[1:]
        assert class_id == 3 + probabilities.argmax()
        assert score == pytest.approx(probabilities.max(), rel=1e-4)


def test_unlabeled_classes_are_background_and_crowds_are_ignored():
    boxes = np.array([[0, 0, 20, 20], [30, 30, 50, 50], [60, 60, 90, 90], [0, 60, 20, 90]])
    sample = create_sample("a", boxes[:3], ["cat", "dog", "cat"], crowd=[False, False, True])
    labels = Regions(sample, boxes / 100, np.zeros((4, 1))).assign_labels(["dog", "cat"], ["cat"])
    assert labels.tolist() == [2, 0, IGNORED_LABEL, 0]


def test_a_detection_has_its_class_probability_and_suppresses_only_its_class():
    regions = Regions(create_sample("a"), np.array([[0, 0, 0.5, 0.5]] * 3), np.zeros((3, 1)))
    detections = regions.to_detections(np.array([0, 0, 1]), np.array([0.5, 0.75, 0.25]), "ab")
    assert (detections.labels, detections.scores.tolist()) == (["a", "b"], [0.75, 0.25])

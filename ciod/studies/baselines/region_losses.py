"""The losses of the IZSD-EVer slides. docs/open-world.md says which are reconstructions.

`semantics` has shape (n, dimensions), `labels` (n,), and `embeddings` (classes + 1, dimensions).
"""

from torch import Tensor
from torch.nn import functional

BACKGROUND_LABEL = 0  # Classes count from 1, in learning order.
TRIPLET_MARGIN = 0.2
DISTILLATION_TEMPERATURE = 2


def compute_bf_mse_loss(
    semantics: Tensor, labels: Tensor, embeddings: Tensor, alpha: float | None
) -> Tensor:
    """Return the background's mean squared error plus `alpha` times the foreground's."""
    errors = (semantics - embeddings[labels]).square().sum(1)
    if alpha is None:
        return errors.mean()
    is_background = labels == BACKGROUND_LABEL
    return _compute_mean(errors[is_background]) + alpha * _compute_mean(errors[~is_background])


def compute_reconstruction_loss(features: Tensor, semantics: Tensor, weight: Tensor) -> Tensor:
    """Return the mean squared distance of `features` from their decoding by `weight`."""
    return (features - semantics @ weight).square().sum(1).mean()


def compute_triplet_loss(semantics: Tensor, labels: Tensor, embeddings: Tensor) -> Tensor:
    """Return the mean over regions of the hinge losses against all other classes."""
    cosines = functional.normalize(semantics) @ embeddings.T
    hinges = (TRIPLET_MARGIN + cosines - cosines.gather(1, labels[:, None])).relu()
    return (hinges.sum(1) - TRIPLET_MARGIN).mean()  # a label's own hinge is the margin


def compute_projection_distance(old_semantics: Tensor, new_semantics: Tensor) -> Tensor:
    """Return the mean squared distance between the semantics of two steps."""
    return (old_semantics - new_semantics).square().sum(1).mean()


def compute_feature_distance(old_features: Tensor, new_features: Tensor) -> Tensor:
    """Return the squared Frobenius norm of the difference: a sum over regions and channels."""
    return (old_features - new_features).square().sum()


def compute_distillation_loss(old_logits: Tensor, new_logits: Tensor) -> Tensor:
    """Return the cross-entropy between the two softened distributions."""
    targets = (old_logits / DISTILLATION_TEMPERATURE).softmax(1)
    return functional.cross_entropy(new_logits / DISTILLATION_TEMPERATURE, targets)


def compute_centered_logit_loss(old_logits: Tensor, new_logits: Tensor) -> Tensor:
    """Return the distillation loss of Shmelkov et al., the dissertation's Eq. 1.1, for logits."""
    differences = old_logits - new_logits
    return (differences - differences.mean(1, keepdim=True)).square().mean()


def _compute_mean(values: Tensor) -> Tensor:
    return values.sum() / max(len(values), 1)

"""Greedy selection of the images whose rows have the highest leverage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

PENALTY = 1  # of the Gram matrix of unit rows
# An image's rows of one class are redundant, and a class with few examples gains most.
SATURATION_EXPONENT = 0.5
RARITY_EXPONENT = 0.25
# A row repeats a selected one over this range of their cosine, and its weight falls to this share.
DUPLICATE_COSINE_RANGE = 0.97, 0.99
DUPLICATE_FACTOR = 0.01


class ImageRows(NamedTuple):
    """The likely objects of one image."""

    x: np.ndarray  # (n, width) float32, of about unit length
    weights: np.ndarray  # (n,) in 0..1
    class_ids: np.ndarray  # (n,)


def select_by_leverage(
    images: Sequence[ImageRows], gram: np.ndarray, class_counts: np.ndarray, count: int
) -> list[int]:
    """Return the indices of `count` images, the highest gain first. A tie takes the lower index.

    A row's leverage is `xᵀ (gram + PENALTY I)⁻¹ x`: the variance of a ridge prediction there. Each
    selected image is added to `gram` and `class_counts`, which lowers the gain of similar ones.

    Args:
        images: At least `count`.
        gram: Shape (width, width): Σ x xᵀ over the learned rows.
        class_counts: Shape (classes,), positive: the number of those rows.
        count: The number of images to select.
    """
    x, weights, class_ids = map(np.concatenate, zip(*images, strict=True))
    image_indices = np.repeat(np.arange(len(images)), [len(image.x) for image in images])
    class_counts, class_count = class_counts.astype(float), len(class_counts)
    pairs, pair_indices = np.unique(image_indices * class_count + class_ids, return_inverse=True)
    pair_images, pair_classes = np.divmod(pairs, class_count)
    inverse = np.linalg.inv(gram + PENALTY * np.eye(len(gram)))
    leverages = np.einsum("np,np->n", x @ inverse.astype(np.float32), x)
    norms, max_cosines = np.linalg.norm(x, axis=1).clip(1e-6), np.zeros(len(x))

    selected: list[int] = []
    for _ in range(count):
        factors = np.interp(max_cosines, DUPLICATE_COSINE_RANGE, (1, DUPLICATE_FACTOR))
        sums = np.bincount(pair_indices, factors * weights * leverages.clip(0))
        pair_gains = sums**SATURATION_EXPONENT / class_counts[pair_classes] ** RARITY_EXPONENT
        gains = np.bincount(pair_images, pair_gains, len(images))
        gains[selected] = -1
        selected.append(int(gains.argmax()))

        is_added = image_indices == selected[-1]
        rows = x[is_added] * np.sqrt(weights[is_added, None])
        # Woodbury's identity: the inverse loses `update.T @ update`.
        cholesky = np.linalg.cholesky(np.eye(len(rows)) + rows @ inverse @ rows.T)
        update = np.linalg.solve(cholesky, rows @ inverse)
        inverse -= update.T @ update
        leverages -= np.square(x @ update.T.astype(np.float32)).sum(1)
        class_counts += np.bincount(class_ids[is_added], weights[is_added], class_count)
        products = x @ (x[is_added] / norms[is_added, None]).T
        max_cosines = np.maximum(max_cosines, products.max(1, initial=0) / norms)
    return selected

"""The dissertation's two most expensive steps, each beside its direct form.

python benchmarks/dissertation.py
"""

import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from ciod.methods.anchors.grid import (
    SCALE_COUNT,
    AnchorKernel,
    compute_box_means,
    compute_integral_image,
    enumerate_anchors,
)
from ciod.reporting.tables import format_table
from ciod.settings import AnchorSettings
from ciod.stats.ppca import Ppca

MAP_SHAPE, ANCHOR_BATCH_SIZE = (25, 38, 256), 4096
WIDTH, COMPONENT_COUNT, CLASS_COUNT, BOX_COUNT, NOISE_VARIANCE = 2048, 100, 10, 1000, 0.01


def main() -> None:
    random = np.random.default_rng(0)
    rows = [*compare_anchor_moments(random), compare_ppca_scoring(random)]
    print(format_table(["", "direct ms", "ms", "ratio"], rows))


def compare_anchor_moments(random: np.random.Generator) -> list[list[str]]:
    features = random.normal(size=MAP_SHAPE).astype(np.float32)
    anchors = enumerate_anchors(*MAP_SHAPE[:2], AnchorSettings().ratios)
    boxes_by_scale = [anchors.get_scale_boxes(scale) for scale in range(SCALE_COUNT)]
    joint_kernel, kernels = AnchorKernel(anchors.boxes), list(map(AnchorKernel, boxes_by_scale))
    print(f"{len(anchors.boxes)} anchors")

    def compute_directly() -> np.ndarray:
        integral, total = compute_integral_image(features), np.zeros(MAP_SHAPE[2:] * 2)
        for start in range(0, len(anchors.boxes), ANCHOR_BATCH_SIZE):
            x = compute_box_means(integral, anchors.boxes[start : start + ANCHOR_BATCH_SIZE])
            total += x.T @ x
        return total / len(anchors.boxes)

    moments = joint_kernel.compute_moments(features)
    second_moment = moments.covariance + np.outer(moments.mean, moments.mean)
    np.testing.assert_allclose(second_moment, compute_directly(), atol=1e-4)
    variants = {
        "one RAVE over all anchors": lambda: joint_kernel.compute_moments(features),
        "a RAVE a scale": lambda: [kernel.compute_moments(features) for kernel in kernels],
        "and building each K": lambda: [
            AnchorKernel(boxes).compute_moments(features) for boxes in boxes_by_scale
        ],
    }
    return [compare_times(label, compute_directly, variants[label]) for label in variants]


def compare_ppca_scoring(random: np.random.Generator) -> list[str]:
    basis = np.linalg.qr(random.normal(size=(CLASS_COUNT, WIDTH, COMPONENT_COUNT)))[0]
    components = np.ascontiguousarray(basis.mT, np.float32)
    means = random.random((CLASS_COUNT, WIDTH), np.float32)
    variances = random.random((CLASS_COUNT, COMPONENT_COUNT), np.float32)
    ppca = Ppca(np.ones(CLASS_COUNT), np.ones(CLASS_COUNT), means, components, variances)
    noise = NOISE_VARIANCE * np.eye(WIDTH, dtype=np.float32)
    inverses = np.linalg.inv(components.mT * variances[:, None] @ components + noise)
    x = random.random((BOX_COUNT, WIDTH), np.float32)

    def compute_directly() -> np.ndarray:
        pairs = zip((x - mean for mean in means), inverses, strict=True)
        return np.stack([(offsets @ inverse * offsets).sum(1) for offsets, inverse in pairs], 1)

    compute_low_rank = partial(ppca.compute_distances, x, NOISE_VARIANCE)
    np.testing.assert_allclose(compute_low_rank(), compute_directly(), rtol=1e-2)
    return compare_times("PPCA scoring", compute_directly, compute_low_rank)


def compare_times(label: str, direct: Callable, optimized: Callable) -> list[str]:
    """Return a table row with the milliseconds of both functions, and their ratio."""
    slow, fast = (min(timeit.repeat(call, number=1, repeat=4)) for call in (direct, optimized))
    return [label, f"{1000 * slow:.0f}", f"{1000 * fast:.1f}", f"{slow / fast:.1f}"]


if __name__ == "__main__":
    main()

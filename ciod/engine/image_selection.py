"""Select the unlabelled images whose labels would improve a model most."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ciod.engine.candidates import CandidateGenerator
from ciod.engine.extractors import create_feature_extractors, create_model_backbone
from ciod.engine.inputs import map_batches
from ciod.errors import CiodError, DatasetError, SettingsError
from ciod.methods.ridge.inference.rescoring import normalize_embeddings
from ciod.model.groups import SHORT_DIGEST_LENGTH
from ciod.model.state import Model
from ciod.ops.nms import apply_nms
from ciod.runtime.arguments import check_type
from ciod.runtime.threads import limit_blas_threads
from ciod.stats.leverage import ImageRows, select_by_leverage
from ciod.stats.ppca import Ppca
from ciod.store.cache import create_cached_sources
from ciod.structures.candidates import Candidates
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

# These two bound the memory for an image, to 6 KB.
MAX_ROW_COUNT = 16
PROJECTION_WIDTH = 96
NMS_IOU = 0.5
# A box's weight by its score. Below the peak it may be no object, and above it teaches little.
WEIGHT_BY_SCORE = (0.1, 0.5, 0.9), (0, 0.86, 0.3)
FIRST_STAGE_ONLY = {"crops.enabled": False, "proposals.source": "none"}


def check_selection(model: Model, count: int) -> None:
    """Raise `CiodError` if `select_images` cannot take these arguments."""
    check_type("select", count, Integral, "an integer")
    if count < 1:
        raise CiodError(f"select must be at least 1, not {count}.")
    if model.settings.classifier.method != "default":
        raise SettingsError(
            f"select needs classifier.method=default, not {model.settings.classifier.method}."
        )


def select_images(
    model: Model, samples: Sequence[Sample], count: int, class_names: Collection[str]
) -> list[Sample]:
    """Return at most `count` of the `samples` that the model has not learned.

    The result does not depend on their order. It needs only fitted parameters, as in an export.

    Args:
        model: Fitted, and accepted by `check_selection`.
        samples: Distinct images. Their labels are not read.
        count: The number to select.
        class_names: Only the objects of these learned classes count.

    Raises:
        DatasetError: The model has learned every image.
    """
    learned_digests = model.image_digests
    pool = [each for each in samples if each.digest[:SHORT_DIGEST_LENGTH] not in learned_digests]
    if not pool:
        raise DatasetError(
            f"No image can be selected: the model has learned all {len(samples)} of them."
        )
    if learned_count := len(samples) - len(pool):
        log.info("Skipping %d image(s) that the model has learned.", learned_count)
    if count > len(pool):
        log.warning("select is %d, but only %d image(s) are new. Using all.", count, len(pool))
    if count >= len(pool):
        return pool

    pool.sort(key=lambda sample: sample.digest)
    fitted, settings = model.require_fitted(), model.settings.apply_overrides(FIRST_STAGE_ONLY)
    with limit_blas_threads():
        projection = _create_projection(fitted.ppca.means.shape[1])
        gram = _compute_gram(fitted.ppca, projection)
    generator = CandidateGenerator(settings, [fitted.heads])
    job = _RowJob(generator, projection, np.isin(model.classes, list(class_names)))
    extractors = create_feature_extractors(settings, create_model_backbone(model), model.plans)
    images = list(map_batches(job.build_rows, pool, create_cached_sources(extractors), "Selecting"))
    with limit_blas_threads():
        indices = select_by_leverage(images, gram, fitted.ppca.counts, count)
    return [pool[index] for index in indices]


@dataclass(frozen=True, eq=False)
class _RowJob:
    """Reduces each image to the projected embeddings of its best boxes, on a worker."""

    generator: CandidateGenerator
    projection: np.ndarray
    class_mask: np.ndarray

    def build_rows(
        self, _samples: Sequence[Sample], images: Sequence[ImageInputs]
    ) -> list[ImageRows]:
        return [self._project(each) for (each,) in self.generator.predict_candidates(images)]

    def _project(self, candidates: Candidates) -> ImageRows:
        weights = np.interp(np.tanh(candidates.scores), *WEIGHT_BY_SCORE)
        weights *= self.class_mask[candidates.class_ids]
        order = np.argsort(-candidates.scores, kind="stable")
        order = order[weights[order] > 0]
        kept = apply_nms(candidates.boxes, order, iou_threshold=NMS_IOU, max_count=MAX_ROW_COUNT)
        x = normalize_embeddings(candidates.embeddings[kept]) @ self.projection
        return ImageRows(x, weights[kept], candidates.class_ids[kept])


def _create_projection(width: int) -> np.ndarray:
    """Return a fixed random projection with orthogonal columns, which about preserves lengths."""
    basis = np.linalg.qr(np.random.RandomState(0).normal(size=(width, PROJECTION_WIDTH))).Q
    return (basis * (width / basis.shape[1]) ** 0.5).astype(np.float32)


def _compute_gram(ppca: Ppca, projection: np.ndarray) -> np.ndarray:
    """Return Σ x xᵀ over the learned boxes' projected embeddings, from each class's PPCA."""
    deviations = ppca.components @ projection * np.sqrt(ppca.variances)[..., None]
    factors = np.hstack([(ppca.means @ projection)[:, None], deviations])
    rows = np.vstack(factors * np.sqrt(ppca.counts)[:, None, None], dtype=float)
    return rows.T @ rows

"""Detections before rescoring. The pipeline stores them, so a change to PPCA runs no head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ciod.ops.arrays import cast_array

PADDING_CLASS_ID = -1


@dataclass(frozen=True, eq=False)
class Candidates:
    """Parallel arrays for one image and one model.

    Attributes:
        boxes: Shape (n, 4), float32, normalized xyxy.
        class_ids: Shape (n,), int32 indices into the model's sorted classes.
        scores: Shape (n,), float32, not calibrated.
        embeddings: Shape (n, channels), in the method's `embedding_dtype`.
    """

    boxes: np.ndarray
    class_ids: np.ndarray
    scores: np.ndarray
    embeddings: np.ndarray

    def __post_init__(self) -> None:
        """Cast to the stored types, so that stored and fresh candidates give equal detections."""
        for name, dtype in (("boxes", np.float32), ("class_ids", np.int32), ("scores", np.float32)):
            object.__setattr__(self, name, cast_array(getattr(self, name), dtype))

    def __len__(self) -> int:
        """Return the number of candidates."""
        return len(self.scores)

    def get_pixel_boxes(self, image_size: tuple[int, int]) -> np.ndarray:
        """Return the boxes as float32 xyxy in pixels, given the image's width and height."""
        return self.boxes * np.stack(image_size * 2).astype(np.float32)


def stack_candidates(candidates_by_model: Sequence[Candidates]) -> np.ndarray:
    """Serialize several models' candidates of one image for a store.

    Returns:
        Shape (models, max candidates, bytes per record), uint8.
    """
    embeddings = candidates_by_model[0].embeddings
    dtype = _get_record_dtype(embeddings.dtype, embeddings.shape[1])
    stacked = np.zeros((len(candidates_by_model), max(map(len, candidates_by_model)), 1), dtype)
    stacked["class_ids"] = PADDING_CLASS_ID
    for records, candidates in zip(stacked, candidates_by_model, strict=True):
        for name in dtype.names or ():
            records[name][: len(candidates), 0] = getattr(candidates, name)
    return stacked.view(np.uint8)


def unstack_candidates(stacked: np.ndarray, embedding_dtype: DTypeLike) -> list[Candidates]:
    """Invert `stack_candidates`, given the `embedding_dtype` of the method that made them."""
    embedding_bytes = stacked.shape[-1] - _get_record_dtype(embedding_dtype, 0).itemsize
    channels = embedding_bytes // np.dtype(embedding_dtype).itemsize
    padded = stacked.view(_get_record_dtype(embedding_dtype, channels))
    return [
        Candidates(records["boxes"], records["class_ids"], records["scores"], records["embeddings"])
        for records in (rows[rows["class_ids"] != PADDING_CLASS_ID] for rows in padded)
    ]


def _get_record_dtype(embedding_dtype: DTypeLike, channels: int) -> np.dtype:
    header = [("boxes", "<f4", (4,)), ("class_ids", "<i4"), ("scores", "<f4")]
    return np.dtype([*header, ("embeddings", embedding_dtype, (channels,))])

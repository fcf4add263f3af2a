import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from ciod.ops.boxes import compute_iou, decode_deltas, encode_deltas, from_center_size, xyxy_to_xywh
from ciod.ops.nms import apply_nms

BOX_COUNT = 40


@st.composite
def box_arrays(draw):
    random, shape = np.random.default_rng(draw(st.integers(0, 2**31))), (BOX_COUNT, 2)
    return from_center_size(random.uniform(0, 20, shape), random.uniform(1, 15, shape))


@given(box_arrays(), box_arrays())
def test_iou_matches_torchvision(first, second):
    expected = ops.box_iou(torch.tensor(first), torch.tensor(second))
    np.testing.assert_allclose(compute_iou(first, second), expected)


@given(box_arrays())
def test_xywh_matches_torchvision(boxes):
    expected = ops.box_convert(torch.tensor(boxes), "xyxy", "xywh")
    np.testing.assert_allclose(xyxy_to_xywh(boxes), expected)


@given(box_arrays(), st.floats(0.1, 0.9), st.integers(0, 50), st.sampled_from([1, 3]))
def test_nms_matches_torchvision(boxes, iou_threshold, max_count, class_count):
    random = np.random.default_rng(0)
    scores, class_ids = random.random(BOX_COUNT), random.integers(class_count, size=BOX_COUNT)
    expected = ops.batched_nms(*map(torch.tensor, (boxes, scores, class_ids)), iou_threshold)
    kept = apply_nms(
        boxes,
        np.argsort(-scores),
        iou_threshold=iou_threshold,
        max_count=max_count,
        class_ids=class_ids if class_count > 1 else None,
    )
    assert kept.tolist() == expected[:max_count].tolist()


@given(box_arrays(), box_arrays())
def test_decoding_inverts_encoding(boxes, targets):
    np.testing.assert_allclose(decode_deltas(boxes, encode_deltas(boxes, targets)), targets)


def test_nms_over_several_chunks_equals_torchvision():
    random = np.random.RandomState(0)
    corners = random.uniform(0, 100, (2500, 2))
    boxes = np.hstack([corners, corners + random.uniform(5, 15, corners.shape)])
    scores, class_ids = random.rand(len(boxes)), random.randint(2, size=len(boxes))
    expected = ops.batched_nms(*map(torch.from_numpy, (boxes, scores, class_ids)), 0.5)
    for max_count in (1200, len(boxes)):
        kept = apply_nms(
            boxes, np.argsort(-scores), iou_threshold=0.5, max_count=max_count, class_ids=class_ids
        )
        assert kept.tolist() == expected[:max_count].tolist()

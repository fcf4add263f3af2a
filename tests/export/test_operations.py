"""Functions give the same results on symbols, through OpenVINO, as on arrays."""

import numpy as np
import onnx
import pytest

from ciod.export.graph import GRAPH, IR_VERSION, OPSET_IMPORTS, Graph
from ciod.export.overrides import ARRAY_OVERRIDES
from ciod.export.symbol import Symbol
from ciod.methods.ridge.inference.config import InferenceConfig
from ciod.methods.ridge.inference.selection import select_detections
from ciod.ops.arrays import find_largest
from ciod.ops.boxes import compute_iou
from ciod.ops.chunks import map_rows
from ciod.ops.nms import apply_nms
from ciod.runtime.tracing import OVERRIDES
from tests.export.runtime import compile_onnx


def compile_function(function, example):
    """Trace a function of one array, whose first axis can have any length."""
    graph = Graph()
    graph.declare_value("input", example.dtype, (None, *example.shape[1:]))
    with GRAPH.set(graph), OVERRIDES.set(ARRAY_OVERRIDES):
        output = function(Symbol("input"))
    traced = graph.build_scope(["input"], [output.name])
    model = onnx.helper.make_model(traced, ir_version=IR_VERSION, opset_imports=OPSET_IMPORTS)
    return compile_onnx(model.SerializeToString())


def generate_boxes(count):
    random = np.random.RandomState(count)
    corners = random.uniform(0, 10, (count, 2))
    return np.float32(np.hstack([corners, corners + random.uniform(4, 9, (count, 2))]))


def select_confident(boxes):
    """Return a few indices in descending order, or none if there is only one box."""
    return find_largest(boxes[:, 0], (boxes[1:, 0] > 3).sum())


def suppress_boxes(boxes):
    return apply_nms(boxes, select_confident(boxes), iou_threshold=0.3, max_count=5)


def suppress_by_class(boxes):
    class_ids = (boxes[:, 1] * 100).astype(int) % 3
    order = select_confident(boxes)
    return apply_nms(boxes, order, iou_threshold=0.3, max_count=9, class_ids=class_ids)


def map_batches(boxes):
    return np.vstack([map_rows(np.sqrt, 4, boxes[select_confident(boxes)]), boxes])


def replace_rows(boxes):
    result, indices = boxes + 1, select_confident(boxes)
    result[indices] = boxes[indices] * 2
    return result


def find_overlaps(boxes):
    others = boxes[select_confident(boxes)]
    return map_rows(lambda batch: (compute_iou(batch, others) > 0.5).any(1), 4, boxes)


def compare_pairs(boxes):
    selected = boxes[select_confident(boxes)]
    return np.hstack([compute_iou(selected, selected + 1).diagonal(), boxes[:, 0]])


@pytest.mark.parametrize(
    "function",
    [
        suppress_boxes,
        suppress_by_class,
        map_batches,
        replace_rows,
        find_overlaps,
        compare_pairs,
    ],
)
def test_a_graph_serves_any_row_count_in_any_order(function):
    run = compile_function(function, generate_boxes(1))
    for boxes in map(generate_boxes, (1, 41, 1, 7, 41)):
        np.testing.assert_allclose(run(boxes)[0], function(boxes), rtol=1e-5)


def test_a_dense_image_keeps_all_its_confident_boxes():
    def select(rows):
        boxes, class_ids, scores = select_detections(rows[:, :4], rows[:, 4:], InferenceConfig())
        return np.hstack([boxes, class_ids[:, None], scores[:, None]])

    random = np.random.RandomState(0)
    corners, scores = random.uniform(0, 90, (1500, 2)), random.permutation(3000) / 3000
    rows = np.float32(np.hstack([corners, corners + 3, scores.reshape(-1, 2)]))
    expected = select(rows)
    assert len(expected) > 1000
    np.testing.assert_allclose(compile_function(select, rows)(rows)[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (len, "array.shape"),
        (lambda boxes: max(boxes.sum(), 1), "cannot branch"),
        (np.median, "cannot trace median"),
    ],
)
def test_code_that_cannot_be_traced_is_refused(function, message):
    with pytest.raises((TypeError, NotImplementedError), match=message):
        compile_function(function, generate_boxes(1))

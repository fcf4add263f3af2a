"""The graph's version of each `overridable` function of `ciod.ops` and `ciod.stats`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

import ciod.export.arithmetic  # noqa: F401 (it registers operators)
from ciod.export.graph import GRAPH
from ciod.export.shapes import create_range
from ciod.export.symbol import BOOLEAN, FLOAT, INTEGER, Symbol, add_node, cast, to_symbol
from ciod.ops import arrays, chunks, nms
from ciod.stats import int8


def add_loop(count: Any, function: Callable[[Any], list[Symbol]]) -> list[Any]:
    """Call `function` with each index below `count`, and stack each of its results."""
    graph = GRAPH.get()
    index, condition = graph.create_name("index"), graph.create_name("condition")
    graph.declare_value(index, INTEGER, ())
    graph.declare_value(condition, BOOLEAN, ())
    with graph.open_scope():
        values = Symbol(condition), *function(Symbol(index))
        outputs = [add_node("Identity", value) for value in values]
        body = graph.build_scope([index, condition], [output.name for output in outputs])
    names = [graph.create_name("stacked") for _ in outputs[1:]]
    for name, output in zip(names, outputs[1:], strict=True):
        graph.declare_value(name, output.dtype, (None, *output.static_shape))
    inputs = [to_symbol(count).name, to_symbol(True).name]
    graph.append_node(helper.make_node("Loop", inputs, names, body=body))
    return list(map(Symbol, names))


def _map_rows(function: Callable[..., Any], max_size: int, *inputs: Any) -> Any:
    row_count, is_tuple = inputs[0].shape[0], False
    batch_count = (row_count + max_size - 1) // max_size
    # A loop's results must have one shape, so the last batch is filled with copies of the last row.
    size = 1 if max_size == 1 else (row_count + batch_count - 1) // np.maximum(batch_count, 1)

    def run_batch(index: Any) -> list[Symbol]:
        nonlocal is_tuple
        rows = np.minimum(index * size + create_range(size), row_count - 1)
        results = function(*(to_symbol(array)[rows] for array in inputs))
        is_tuple = isinstance(results, tuple)
        return list(results) if is_tuple else [results]

    results = [
        stacked.reshape(batch_count * size, *stacked.shape[2:])[:row_count]
        for stacked in add_loop(batch_count, run_batch)
    ]
    return tuple(results) if is_tuple else results[0]


def _find_largest(values: Any, count: Any) -> Symbol:
    """OpenVINO does not keep the order of equal values."""
    graph, count = GRAPH.get(), to_symbol(np.minimum(count, values.shape[0]))
    # Asked for no element, OpenVINO silently returns the previous outputs. So ask for one more.
    inputs = np.hstack([values, [np.finfo(np.float32).min]]), np.stack([count + 1])
    outputs = [graph.create_name("largest"), graph.create_name("indices")]
    graph.append_node(helper.make_node("TopK", [to_symbol(v).name for v in inputs], outputs))
    graph.declare_value(outputs[1], INTEGER, (None,))
    return Symbol(outputs[1])[:count]


def _apply_nms(
    boxes: Any, order: Any, *, iou_threshold: float, max_count: Any, class_ids: Any = None
) -> Symbol:
    count = order.shape[0]
    priorities = cast(count - create_range(count), FLOAT)[None]
    if class_ids is not None:
        priorities = priorities * (create_range(class_ids.max() + 1)[:, None] == class_ids[order])
    limits = to_symbol(max_count)[None], [iou_threshold], [0.5]
    selected = add_node("NonMaxSuppression", boxes[order][None], priorities[None], *limits)
    ranks = selected[:, 2]  # class by class
    return order[ranks[_find_largest(np.negative(cast(ranks, FLOAT)), max_count)]]


def _multiply_int8(left: Any, right: Any) -> Any:
    """A sum rounds only beyond 2 ** 24, which is far above what these features reach."""
    return np.matmul(cast(left, FLOAT), cast(right, FLOAT))


ARRAY_OVERRIDES: dict[Callable, Callable] = {
    arrays.cast_array: cast,
    arrays.create_range: create_range,
    arrays.find_largest: _find_largest,
    arrays.is_known_empty: lambda _array: False,
    arrays.to_tensor: lambda array, _device: to_symbol(array),
    chunks.map_rows: _map_rows,
    nms.apply_nms: _apply_nms,
    int8.multiply_int8: _multiply_int8,
    int8.multiply_int8_ranges: lambda left, right, _ranges: _multiply_int8(left, right),
}

"""The nodes and constants of an ONNX graph under construction. Values are referred to by name."""

import hashlib
import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET_VERSION = 18
IR_VERSION = 8  # the oldest that has this opset, so that old runtimes read the file
OPSET_IMPORTS = [helper.make_opsetid("", OPSET_VERSION)]

type StaticShape = tuple[int | None, ...]
"""None is a length that only a run determines."""


class Graph:
    """Collects nodes, and infers each value's type.

    Attributes:
        constants: By name. Equal constants share one, also across loop bodies.
    """

    def __init__(self) -> None:
        """Start with no node."""
        self.constants: dict[str, onnx.TensorProto] = {}
        self._types: dict[str, onnx.TypeProto] = {}
        self._scopes: list[list[onnx.NodeProto]] = [[]]
        self._outputs_by_call: ChainMap[str, str] = ChainMap()
        self._counter = itertools.count()

    def create_name(self, prefix: str) -> str:
        """Return a name that no value has."""
        return f"{prefix}_{next(self._counter)}"

    def declare_value(self, name: str, dtype: np.dtype, shape: Sequence[int | str | None]) -> None:
        """Set the type of an input, or of a value whose type cannot be inferred."""
        element_type = helper.np_dtype_to_tensor_dtype(dtype)
        self.declare_type(name, helper.make_tensor_type_proto(element_type, shape))

    def declare_type(self, name: str, value_type: onnx.TypeProto) -> None:
        """Like `declare_value`, with the type in ONNX's form."""
        self._types[name] = value_type

    def get_type(self, name: str) -> tuple[np.dtype, StaticShape]:
        """Return a value's dtype and shape."""
        tensor = self._types[name].tensor_type
        shape = tuple(d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim)
        return helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape

    def add_constant(self, array: np.ndarray) -> str:
        """Return the name of a constant with these values."""
        content = f"{array.dtype}{array.shape}".encode() + array.tobytes()
        name = f"constant_{hashlib.sha256(content).hexdigest()[:16]}"
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(array, name)
            self.declare_value(name, array.dtype, array.shape)
        return name

    def add_node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        """Add a node with one output, and return that output's name. Equal nodes are merged."""
        call = repr((operator, inputs, attributes))
        if call in self._outputs_by_call:
            return self._outputs_by_call[call]
        node = helper.make_node(operator, inputs, [self.create_name(operator)], **attributes)
        self._types |= onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(operator, OPSET_VERSION),
            node,
            {name: self._types[name] for name in inputs},
            # Only 1-D constants, such as axes, determine a shape.
            {n: c for n in inputs if (c := self.constants.get(n)) and len(c.dims) <= 1},
            opset_imports=OPSET_IMPORTS,
        )
        self.append_node(node)
        self._outputs_by_call[call] = node.output[0]
        return node.output[0]

    def append_node(self, node: onnx.NodeProto) -> None:
        """Add a node without inferring its types. Its outputs need `declare_value`."""
        node.name = self.create_name(node.op_type)
        self._scopes[-1].append(node)

    @contextmanager
    def open_scope(self) -> Iterator[None]:
        """Collect the nodes of a loop body, for `build_scope`."""
        self._scopes.append([])
        self._outputs_by_call = self._outputs_by_call.new_child()
        yield
        self._outputs_by_call = self._outputs_by_call.parents
        self._scopes.pop()

    def build_scope(self, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.GraphProto:
        """Return the innermost scope, without the nodes that `outputs` do not depend on."""
        needed, nodes = set(outputs), []
        for node in reversed(self._scopes[-1]):
            if needed.intersection(node.output):
                needed.update(_iterate_inputs(node))
                nodes.append(node)
        constants = self.constants if len(self._scopes) == 1 else {}
        return helper.make_graph(
            nodes[::-1],
            self.create_name("graph"),
            [helper.make_value_info(name, self._types[name]) for name in inputs],
            [helper.make_value_info(name, self._types[name]) for name in outputs],
            [constant for name, constant in constants.items() if name in needed],
        )


# The graph to which operations on symbols add their nodes.
GRAPH: ContextVar[Graph] = ContextVar("graph")


def _iterate_inputs(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner_node in attribute.g.node:
            yield from _iterate_inputs(inner_node)

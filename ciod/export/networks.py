"""Convert a frozen network with torch's exporter, and insert it into the graph."""

import logging
import warnings

import onnx
import torch
from onnx import helper, numpy_helper

from ciod.export.graph import GRAPH, OPSET_VERSION
from ciod.export.symbol import FLOAT, PIXEL, Symbol, cast
from ciod.networks.backends import FrozenNetwork
from ciod.networks.conversion import export_program
from ciod.networks.export_lock import EXPORT_LOCK


class GraphNetwork:
    """A network that takes one image at a time. All its uses in a graph share its weights."""

    def __init__(self, network: FrozenNetwork) -> None:
        """Load and convert `network`."""
        size = network.batch_image_size
        # The exporter reports on optional packages and on its own deprecations.
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with EXPORT_LOCK.acquire_exclusive(), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = export_program(network.create_module, (1, *size) if size else None)
            converted = torch.onnx.export(program, opset_version=OPSET_VERSION, verbose=False)
        assert converted is not None
        self._graph: onnx.GraphProto = converted.model_proto.graph

    def run(self, pixels: Symbol) -> list[Symbol]:
        """Map `pixels` of shape (1, H, W, 3), in 0..255, to the outputs, as float32."""
        graph, source = GRAPH.get(), self._graph
        names = {"": "", source.input[0].name: cast(pixels, PIXEL).name}
        for tensor in source.initializer:
            names[tensor.name] = graph.add_constant(numpy_helper.to_array(tensor))
        for node in source.node:
            names |= {name: graph.create_name("network") for name in node.output if name}
            inputs, outputs = ([names[name] for name in side] for side in (node.input, node.output))
            copy = helper.make_node(node.op_type, inputs, outputs)
            copy.attribute.extend(node.attribute)
            graph.append_node(copy)
        for output in source.output:
            graph.declare_type(names[output.name], output.type)
        return [cast(Symbol(names[output.name]), FLOAT) for output in source.output]

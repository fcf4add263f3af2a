"""Trace the detection of one image, from its pixels to its thresholded boxes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from ciod.engine.extractors import create_feature_extractors, create_model_backbone
from ciod.export.graph import GRAPH, Graph
from ciod.export.images import GraphImage
from ciod.export.networks import GraphNetwork
from ciod.export.overrides import ARRAY_OVERRIDES
from ciod.export.symbol import PIXEL, ConstantArray, Symbol, to_symbol
from ciod.methods.ridge.crop.encoder import CropEncoder
from ciod.methods.ridge.method import RidgeMethod
from ciod.model.state import Model
from ciod.ops.arrays import find_largest
from ciod.ops.chunks import map_rows
from ciod.runtime.device import use_device
from ciod.runtime.tracing import OVERRIDES
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.proposals import Proposals

INPUT_NAME = "image"


def trace_detection(model: Model, thresholds: Sequence[float]) -> onnx.GraphProto:
    """Return the graph of a fitted ridge `model`, given a threshold for each sorted class."""
    graph = Graph()
    graph.declare_value(INPUT_NAME, PIXEL, ("height", "width", 3))
    with GRAPH.set(graph), use_device("cpu"):
        outputs = _detect(model, GraphImage(Symbol(INPUT_NAME)), thresholds)
    for name, symbol in outputs.items():
        graph.append_node(onnx.helper.make_node("Identity", [symbol.name], [name]))
        graph.declare_value(name, symbol.dtype, ("detections", *symbol.static_shape[1:]))
    return graph.build_scope([INPUT_NAME], list(outputs))


def _detect(model: Model, image: GraphImage, thresholds: Sequence[float]) -> dict[str, Any]:
    fitted = model.require_fitted()
    method = RidgeMethod(model.settings).adapt_to_heads(fitted.heads)
    backbone, convert_network = create_model_backbone(model), functools.cache(GraphNetwork)

    def summarize_regions(encoder: CropEncoder, _cutter: Any, regions: Any) -> Any:
        network, side = convert_network(encoder.network), encoder.config.crop_side
        return map_rows(
            lambda batch: tuple(network.run(image.cut_crop(batch[0], side)[None])), 1, regions
        )

    extractors: dict[str, Any] = create_feature_extractors(model.settings, backbone, model.plans)
    with OVERRIDES.set(ARRAY_OVERRIDES | {CropEncoder.summarize_regions: summarize_regions}):
        arrays = {
            name: image.extract_features(extractor, convert_network(extractor.network))
            for name, extractor in extractors.items()
        }
        inputs = ImageInputs(image.size, arrays, lambda: image)  # type: ignore[arg-type, return-value]
        ((candidates,),) = method.predict_candidates(
            [fitted.heads], [inputs], lambda *_: Proposals.from_array(None)
        )
        class_models = map(_convert_arrays, (fitted.ppca, fitted.lookalikes))
        scores = method.compute_final_scores(candidates, *class_models)
        order = find_largest(scores, scores.shape[0])
    kept = order[
        (scores >= to_symbol(np.array(thresholds, np.float32))[candidates.class_ids])[order]
    ]
    class_ids = to_symbol([model.class_table.ids[name] for name in model.classes])
    return {
        "boxes": candidates.get_pixel_boxes(image.size)[kept],
        "scores": scores[kept],
        "class_ids": class_ids[candidates.class_ids[kept]],
    }


def _convert_arrays(value: Any) -> Any:
    """Let symbols index the arrays of a dataclass."""
    if dataclasses.is_dataclass(value):
        fields = {name: _convert_arrays(field) for name, field in vars(value).items()}
        return dataclasses.replace(value, **fields)  # type: ignore[type-var]
    return value.view(ConstantArray) if isinstance(value, np.ndarray) else value

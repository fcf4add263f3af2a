"""Write a model as one ONNX file."""

import json
import logging
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

import ciod
from ciod.engine.extractors import uses_proposals
from ciod.engine.postprocessing import get_thresholds
from ciod.errors import ModelError
from ciod.export.detection import trace_detection
from ciod.export.graph import IR_VERSION, OPSET_IMPORTS
from ciod.methods.registry import create_method
from ciod.methods.ridge.method import RidgeMethod
from ciod.model.state import Model
from ciod.runtime.filesystem import write_atomically
from ciod.settings import MIN_SCORE

log = logging.getLogger(__name__)

PRODUCER_NAME = "ciod"


def write_onnx(model: Model, path: Path, min_score: float | None) -> None:
    """Write the file atomically.

    Args:
        model: A fitted model.
        path: A new file, or an ONNX file that ciod wrote.
        min_score: As in `Detector.export`.

    Raises:
        ModelError: `model` cannot be exported, or `path` is another file.
    """
    model.require_fitted()
    if not isinstance(create_method(model.settings), RidgeMethod):
        raise ModelError(
            f"Only the default method can be exported to ONNX, and this model has "
            f"classifier.method={model.settings.classifier.method}. "
            f"Choose a name such as {path.stem}.ciod."
        )
    if path.exists() and not _is_onnx_export(path):
        raise ModelError(f"{path} exists and is not an ONNX export of ciod. Choose another name.")
    # A threshold in the graph cannot be lowered, so it has none that the user did not choose.
    is_unfiltered = min_score is None and not model.thresholds
    thresholds = get_thresholds(model, 0 if is_unfiltered else min_score)
    exported = onnx.helper.make_model(
        trace_detection(model, [thresholds[name] for name in model.classes]),
        ir_version=IR_VERSION,
        opset_imports=OPSET_IMPORTS,
        producer_name=PRODUCER_NAME,
        producer_version=ciod.__version__,
    )
    classes = json.dumps(model.class_table.names, ensure_ascii=False)
    onnx.helper.set_model_props(exported, {"classes": classes})
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(exported.SerializeToString())
    if uses_proposals(model.settings, model.plans):
        log.warning(
            "The file has no proposal source such as DETR: it detects as `--proposals none` does."
        )
    # An ONNX file cannot request this, and bfloat16 cannot hold coordinates.
    log.info("In OpenVINO, compile it with INFERENCE_PRECISION_HINT=f32.")
    if is_unfiltered:
        log.info("It returns low scores too. Keep those from %s, or use --min-score.", MIN_SCORE)


def _is_onnx_export(path: Path) -> bool:
    try:
        return onnx.load_model_from_string(path.read_bytes()).producer_name == PRODUCER_NAME
    except IsADirectoryError, DecodeError:
        return False

"""`export`: write the files that are deployed, as `Detector.export` does."""

from ciod.model.storage import read_model, write_export
from ciod.project import paths
from ciod.project.workspace import Workspace
lazy from ciod.export.onnx_file import write_onnx


def export_model(workspace: Workspace) -> None:
    """Write data/export/detector.ciod, and detector.onnx if `export.onnx` is set."""
    model = read_model(paths.MODEL)
    write_export(model, paths.EXPORT / "detector.ciod")
    if workspace.params.export.onnx:
        write_onnx(model, paths.EXPORT / "detector.onnx", min_score=None)

"""The parameters and responses of the detection routes, from which FastAPI builds the docs."""

from pydantic import BaseModel, ConfigDict, Field


class DetectQuery(BaseModel):
    """All but `file_name` are keyword arguments of `Detector.detect`, which validates them."""

    model_config = ConfigDict(extra="forbid")

    file_name: str = Field("image", description="The `file_name` of the returned rows.")
    min_score: float | None = Field(None, description="Drop boxes with a lower score.")
    max_detections: int | None = Field(None, description="Keep this many of the best boxes.")
    classes: list[str] | None = Field(None, description="Only these classes.")
    agnostic_nms: bool | None = Field(None, description="Keep one class of overlapping boxes.")


class DetectionRecord(BaseModel):
    """One row, as `ciod detect` writes it."""

    file_name: str
    label: str
    bbox: tuple[float, float, float, float] = Field(
        description="x, y, width and height, in pixels of the upright image."
    )
    score: float


class ModelDescription(BaseModel):
    """The model that answers new requests."""

    version: str
    classes: list[str]


class ErrorResponse(BaseModel):
    """The cause of a refusal."""

    detail: str

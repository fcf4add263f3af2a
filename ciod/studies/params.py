"""pipeline/studies/params.yaml, with one class a section."""

from typing import Annotated, Any

from pydantic import Field

from ciod.settings import Count, ProposalName, SideLength, StrictModel
from ciod.studies.baselines import faster_rcnn, izsd


class SourceParams(StrictModel):
    """The proposal sources that Tables 3.2 and 5.5 compare."""

    weights: dict[ProposalName, str | None]
    slow_images: Count | None
    slow_side: SideLength


class GeneratorParams(StrictModel):
    """The anchor generator of Tables 3.1 and 3.2."""

    train_images: Count | None


class PpcaDetectorParams(StrictModel):
    """Overrides of the preset `dissertation`, and the values that Tables 5.3 to 5.6 compare."""

    settings: dict[str, Any]
    points: list[Annotated[int, Field(ge=0, le=64)]]
    components: Annotated[list[Count], Field(min_length=1)]
    orders: Count


class StudyParams(StrictModel):
    """All sections of the file."""

    sources: SourceParams
    generator: GeneratorParams
    ppca_detector: PpcaDetectorParams
    fine_tuning: faster_rcnn.TrainingConfig
    izsd: izsd.TrainingConfig

"""Learn and detect on lists of samples, with the features in the user's cache."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ciod import Detector
from ciod.backbones.backbone import Backbone
from ciod.engine.extractors import create_inference_extractors, create_proposal_extractors
from ciod.engine.predictor import Predictor, create_predictor
from ciod.engine.trainer import Trainer
from ciod.model.state import Model
from ciod.ops.boxes import xyxy_to_xywh
from ciod.settings import Settings
from ciod.store.cache import create_cached_sources
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

NO_PROPOSALS = Settings().apply_overrides({"proposals.source": "none"})


def train_predictor(
    steps: Iterable[tuple[Sequence[str], Sequence[Sample]]], settings: Settings = NO_PROPOSALS
) -> Predictor:
    """Learn each group of `steps`: its classes, and the samples from which its images come."""
    trainer = Trainer(settings)
    model = trainer.learn_model(steps)
    return create_model_predictor(replace(model, fitted=trainer.fit_model(model)))


def create_model_predictor(model: Model) -> Predictor:
    settings = model.settings
    extractors = create_inference_extractors(settings, Backbone(settings.backbone), model.plans)
    return create_predictor(settings, model.classes, model.require_fitted(), extractors)


def detect_samples(
    base: Predictor,
    samples: Sequence[Sample],
    *,
    use_detr: bool = False,
    unseen: Sequence[str] = (),
    unknown: bool = False,
) -> list[Detections]:
    """Detect with the model of `base`, optionally with DETR's proposals and the open world."""
    extractors = {**base.extractors, **(create_proposal_extractors(Settings()) if use_detr else {})}
    predictor = create_predictor(
        base.settings, base.classes, base.parameters, extractors, unseen=unseen, unknown=unknown
    )
    return predictor.predict_samples(samples, create_cached_sources(predictor.extractors))


def learn_samples(detector: Detector, samples: list[Sample]) -> Detector:
    """Learn a part of a data set through the API."""
    with tempfile.TemporaryDirectory() as directory:
        write_coco(path := Path(directory, "samples.json"), samples)
        return detector.learn(path)


def write_coco(path: Path, samples: list[Sample]) -> None:
    names = sorted({label for sample in samples for label in sample.labels})
    samples_by_id = dict(enumerate(samples))
    document = {
        "categories": [{"id": index, "name": name} for index, name in enumerate(names)],
        "images": [
            {"id": image_id, "file_name": str(sample.path)}
            for image_id, sample in samples_by_id.items()
        ],
        "annotations": [
            {"image_id": image_id, "category_id": names.index(label), "bbox": box}
            for image_id, sample in samples_by_id.items()
            for label, box in zip(sample.labels, xyxy_to_xywh(sample.boxes).tolist(), strict=True)
        ],
    }
    path.write_text(json.dumps(document))

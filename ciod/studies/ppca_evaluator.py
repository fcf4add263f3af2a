"""Chapter 4's detector, split so that Chapter 5's tables can vary one part and reuse the others."""

from collections.abc import Sequence
from functools import partial

from ciod.backbones.backbone import Backbone
from ciod.engine.candidates import CandidateGenerator
from ciod.engine.extractors import create_inference_extractors
from ciod.engine.inputs import map_batches
from ciod.evaluation.coco import Metrics, compute_metrics
from ciod.methods.ppca.method import PpcaMethod
from ciod.runtime.threads import limit_blas_threads
from ciod.settings import PRESETS, Settings
from ciod.stats.ppca import Ppca
from ciod.structures.candidates import Candidates
from ciod.structures.detections import Detections
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.plan import GroupPlan
from ciod.structures.sample import Sample
from ciod.studies.proposal_recall import summarize_detections
from ciod.studies.study import Study

COLUMNS = "recall", "boxes on an object", "boxes an image", "AP50", "AP"


def get_preset_settings(study: Study) -> Settings:
    """Return the preset `dissertation` with the overrides of `ppca_detector.settings`."""
    return Settings().apply_overrides(PRESETS["dissertation"] | study.params.ppca_detector.settings)


def fit_ppca(study: Study, settings: Settings) -> Ppca:
    """Fit all classes in one pass, which serves any grouping: a class uses its own boxes alone."""
    # `Trainer` would round the moments to float32, as a stored group has them.
    method = PpcaMethod(settings)
    statistics = method.create_statistics(study.classes)
    samples = [sample.keep_classes(study.classes) for sample in study.train]
    sources = study.get_feature_sources(settings, samples)
    plan = GroupPlan.from_side_range(settings.backbone.side_range)
    for rows in map_batches(
        partial(method.build_rows, study.classes, plan), samples, sources, "Learning"
    ):
        statistics.add_rows(rows)
    return method.fit_class_models(statistics).ppca


class PpcaEvaluator:
    """Scores any PPCA models on the same proposals, whose RoI features are pooled once."""

    def __init__(self, study: Study, settings: Settings, samples: list[Sample]) -> None:
        """Compute the candidates of `samples`, from the source that `settings` names."""
        self._samples, self._classes, self._method = samples, study.classes, PpcaMethod(settings)
        extractors = create_inference_extractors(settings, Backbone(settings.backbone))
        sources = study.get_stored_sources(extractors, samples)
        job = partial(_predict_candidates, CandidateGenerator(settings, [{}]))
        self._candidates = list(map_batches(job, samples, sources, "Boxes"))

    def evaluate_classes(self, ppca: Ppca, classes: Sequence[str]) -> Metrics:
        """Score the detector that has learned only `classes`, given the models of all classes."""
        class_models = ppca.select_classes([self._classes.index(name) for name in classes])
        return compute_metrics(self._samples, self._detect_objects(class_models, classes), classes)

    def compute_cells(self, ppca: Ppca) -> list[float | str | None]:
        """Return the cells of `COLUMNS` for the detector that has learned all classes."""
        detections = self._detect_objects(ppca, self._classes)
        metrics = compute_metrics(self._samples, detections, self._classes)
        recall_cells = summarize_detections(self._samples, self._classes, detections)
        return [*recall_cells, metrics.get_mean("ap50"), metrics.get_mean("ap")]

    def _detect_objects(self, ppca: Ppca, classes: Sequence[str]) -> list[Detections]:
        with limit_blas_threads():
            return [
                self._method.score_candidates(candidates, classes, ppca, sample.size)
                for sample, candidates in zip(self._samples, self._candidates, strict=True)
            ]


def _predict_candidates(
    generator: CandidateGenerator, _samples: Sequence[Sample], images: Sequence[ImageInputs]
) -> list[Candidates]:
    return [candidates for (candidates,) in generator.predict_candidates(images)]

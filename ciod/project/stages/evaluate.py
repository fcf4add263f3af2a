"""`evaluate`: score each step's detections, and write the metrics, plot data and report."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ciod.errors import DatasetError
from ciod.evaluation.coco import compute_metrics
from ciod.evaluation.forgetting import Forgetting
from ciod.methods.registry import create_method
from ciod.model.groups import Group, describe_data_leakage
from ciod.model.state import Model
from ciod.model.storage import read_model
from ciod.project import paths
from ciod.project.index_files import read_index
from ciod.project.stages.pictures import write_picture_list
from ciod.project.timings import StageTimer, read_timing
from ciod.project.workspace import Workspace, create_output_sources
from ciod.reporting.html import write_report
from ciod.reporting.report_data import ReportData, StageTiming
from ciod.reporting.tables import format_forgetting_table, format_percent, format_uncapped_metrics
from ciod.runtime.filesystem import write_bytes, write_json
from ciod.runtime.threads import limit_blas_threads
from ciod.store.artifact_store import IMAGES_PER_PACK
from ciod.store.sources import PackSource, create_batches
from ciod.structures.candidates import unstack_candidates
from ciod.structures.detections import Detections
from ciod.structures.sample import Sample

# Only the open world needs it. Rescoring does not load torch.
lazy from ciod.engine.predictor import create_predictor

log = logging.getLogger(__name__)


def evaluate_steps(workspace: Workspace) -> None:
    """Write reports/ without any image pixels, and the list of what `pictures` draws."""
    params, samples = workspace.params, workspace.read_samples("validation")
    model = read_model(paths.MODEL)
    detections_by_step = _rescore_candidates(model, samples)
    if params.detect.is_open_world:
        unseen, unknown = params.detect.unseen, params.detect.unknown
        predictor = create_predictor(
            params.settings, model.classes, model.require_fitted(), unseen=unseen, unknown=unknown
        )
        sources = create_output_sources([*read_index("detecting-arrays"), *predictor.extractors])
        detections_by_step[-1] = predictor.predict_samples(samples, sources)
    metrics = [compute_metrics(samples, step, step[0].classes) for step in detections_by_step]
    if not metrics[-1].per_class:
        raise DatasetError("The validation images have no box of any class in `groups`.")
    forgetting = Forgetting({group.name: group.classes for group in model.groups}, metrics)
    _write_metrics(forgetting)

    dataset_name, detections = params.data.path or "the synthetic demo set", detections_by_step[-1]
    timings = _read_timings(model.groups, workspace.timer)
    report = ReportData(dataset_name, model.groups, samples, detections, metrics, timings)
    write_picture_list(write_report(paths.REPORT, report, paths.CROPS.name), samples, detections)

    paragraphs = [
        f"AP50 of each group after each step, on {len(samples)} images of {dataset_name}:",
        format_forgetting_table(forgetting),
        format_uncapped_metrics(metrics[-1].get_means()),
        describe_data_leakage(model.groups, samples),
        read_index("new-classes"),
        f"The report: {paths.REPORT}\nPictures of detections: {paths.DETECTIONS}/",
    ]
    summary = "\n\n".join(filter(None, paragraphs)) + "\n"
    write_bytes(paths.SUMMARY, summary.encode())
    ap50, ap = (format_percent(metrics[-1].get_mean(name)) for name in ("ap50", "ap"))
    log.info("AP50 %s, AP %s. The report is %s.", ap50, ap, paths.REPORT)


def _rescore_candidates(model: Model, samples: Sequence[Sample]) -> list[list[Detections]]:
    """Return the detections for each step and sample, indexed in that order."""
    method, parameters = create_method(model.settings), model.require_fitted()
    class_ids = {name: index for index, name in enumerate(model.classes)}
    step_models, learned_classes = [], set[str]()
    for group in model.groups:
        learned_classes.update(group.classes)
        classes = sorted(learned_classes)
        ids = [class_ids[name] for name in classes]
        lookalikes = parameters.lookalikes and parameters.lookalikes.select_classes(ids)
        step_models.append((classes, parameters.ppca.select_classes(ids), lookalikes))

    def rescore_sample(sample: Sample, stacked: np.ndarray) -> list[Detections]:
        steps = zip(unstack_candidates(stacked, method.embedding_dtype), step_models, strict=True)
        return [
            method.score_candidates(candidates, classes, ppca, sample.size, lookalikes)
            for candidates, (classes, ppca, lookalikes) in steps
        ]

    batches = create_batches(samples, [PackSource(paths.CANDIDATES)], IMAGES_PER_PACK)
    with limit_blas_threads():  # as in the workers, for the same bits
        detections_by_sample = [steps for batch in batches for steps in batch.map(rescore_sample)]
    return list(map(list, zip(*detections_by_sample, strict=True)))


def _write_metrics(forgetting: Forgetting) -> None:
    steps: dict[str, Any] = {}
    step_rows, forgetting_rows = [], []
    for step, metrics in enumerate(forgetting.steps, 1):
        groups = list(forgetting.groups.items())[:step]
        group_means = {name: metrics.get_means(classes) for name, classes in groups}
        overall_means = metrics.get_means([name for _, classes in groups for name in classes])
        steps[str(step)] = overall_means | {"groups": group_means}
        step_rows.append({"step": step} | overall_means)
        forgetting_rows += [{"step": step, "group": name} | group_means[name] for name, _ in groups]
    final = forgetting.steps[-1]
    content = final.get_means() | {"forgetting": forgetting.get_mean_drop("ap50")}
    # DVC gives each value of a metrics file a column in `dvc exp show`.
    write_json(paths.REPORTS / "main-metrics.json", content, indent=2)
    content |= {"per_class": final.per_class, "steps": steps}
    write_json(paths.REPORTS / "metrics.json", content, indent=2)
    class_rows = [{"class": name} | means for name, means in final.per_class.items()]
    plots = {"steps": step_rows, "forgetting": forgetting_rows, "classes": class_rows}
    for name, rows in plots.items():
        write_json(paths.PLOTS / f"{name}.json", rows)


def _read_timings(groups: Sequence[Group], timer: StageTimer) -> list[StageTiming]:
    group_stages = [f"raves@{group.name}" for group in groups]
    # `index` runs every time, so DVC skipped each stage whose record is older.
    run_start_time, timings = read_timing("index").get("started", 0), []
    for name in ("index", "proposals", "features", *group_stages, "heads", "candidates", "model"):
        record = read_timing(name)
        counts = record.get("computed", 0), record.get("reused", 0)
        was_skipped = record.get("started", -1) < run_start_time
        timings.append(StageTiming(name, record.get("seconds"), *counts, was_skipped))
    return [*timings, StageTiming("evaluate", timer.elapsed_seconds)]

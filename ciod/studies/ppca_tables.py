"""Tables 5.1 and 5.3 to 5.6: the PPCA detector."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from ciod.datasets import split_classes
from ciod.studies.ppca_evaluator import COLUMNS, PpcaEvaluator, fit_ppca, get_preset_settings
from ciod.studies.proposal_recall import configure_source
from ciod.studies.study import Study
from ciod.studies.tables import NOT_MEASURED, Row, write_step_table, write_table

AP_COLUMNS = slice(-2, None)


def measure_forgetting(study: Study) -> None:
    """Write Table 5.1: each group's AP50 after each step."""
    settings = get_preset_settings(study)
    ppca, evaluator = fit_ppca(study, settings), PpcaEvaluator(study, settings, study.validation)
    metrics_by_step = [
        evaluator.evaluate_classes(ppca, sorted(set(classes)))
        for classes in accumulate(study.groups.values())
    ]
    write_step_table(study, "Table 5.1: AP50 of the PPCA detector", metrics_by_step)


def compare_sampling_ratios(study: Study) -> None:
    """Write Table 5.3: the number of points that are sampled in a box."""
    rows = []
    for ratio in study.params.ppca_detector.points:
        settings = get_preset_settings(study).apply_overrides({"classifier.points": ratio})
        evaluator = PpcaEvaluator(study, settings, study.validation)
        cells = evaluator.compute_cells(fit_ppca(study, settings))
        rows.append([f"{ratio}x{ratio}" if ratio else "none", *cells])
    write_table(study, "Table 5.3: sampling points", ["points", *COLUMNS], rows, AP_COLUMNS)


def compare_component_counts(study: Study) -> None:
    """Write Table 5.4: the number of principal components."""
    component_counts = study.params.ppca_detector.components
    settings = get_preset_settings(study).apply_overrides({"ppca.npc": max(component_counts)})
    ppca, evaluator = fit_ppca(study, settings), PpcaEvaluator(study, settings, study.validation)
    rows = []
    for count in component_counts:
        components, variances = ppca.components[:, :count], ppca.variances[:, :count]
        truncated = replace(ppca, components=components, variances=variances)
        rows.append([count, *evaluator.compute_cells(truncated)])
    write_table(
        study, "Table 5.4: principal components", ["components", *COLUMNS], rows, AP_COLUMNS
    )


def compare_proposal_sources(study: Study) -> None:
    """Write Table 5.5: the detector on the boxes of each source."""
    preset = get_preset_settings(study)
    ppca, rows = fit_ppca(study, preset), list[Row]()
    for source in ("selective_search", "mask_rcnn", "grounding_dino", "detr"):
        if configuration := configure_source(study, preset, source):
            settings, samples = configuration
            cells = PpcaEvaluator(study, settings, samples).compute_cells(ppca)
            rows.append([source, len(samples), *cells])
        else:
            rows.append([source, NOT_MEASURED, *[None] * len(COLUMNS)])
    header = ["source", "images", *COLUMNS]
    write_table(study, "Table 5.5: proposal sources", header, rows, AP_COLUMNS)


def compare_class_orders(study: Study) -> None:
    """Write Table 5.6: the groups' sizes, such as COCO's 40+10x4, over several shuffled orders."""
    settings, order_count = get_preset_settings(study), study.params.ppca_detector.orders
    ppca, evaluator = fit_ppca(study, settings), PpcaEvaluator(study, settings, study.validation)
    class_counts = sorted({len(set(classes)) for classes in accumulate(study.groups.values())})
    protocol = "+".join(map(str, np.diff([0, *class_counts])))
    metrics_by_order = [
        [
            evaluator.evaluate_classes(ppca, classes)
            for classes in accumulate(split_classes(study.classes, protocol, seed))
        ]
        for seed in range(order_count)
    ]
    rows = []
    for class_count, *runs in zip(class_counts, *metrics_by_order, strict=True):
        values = np.array([[run.get_mean("ap"), run.get_mean("ap50")] for run in runs], float)
        rows.append([class_count, *values.mean(0), *values.std(0)])
    header = ["classes", "AP", "AP50", "AP's deviation", "AP50's deviation"]
    write_table(study, f"Table 5.6: the mean of {order_count} orders", header, rows, slice(1, 3))

"""Table 5.2: catastrophic forgetting in a fine-tuned Faster R-CNN."""

import logging

from ciod.evaluation.coco import compute_metrics
from ciod.model.groups import build_group
from ciod.reporting.tables import format_percent
from ciod.studies.baselines.faster_rcnn import FineTunedFasterRcnn
from ciod.studies.study import Study
from ciod.studies.tables import write_step_table

log = logging.getLogger(__name__)


def measure_forgetting(study: Study) -> None:
    """Write each group's AP50 after each step."""
    model, metrics_by_step = FineTunedFasterRcnn(study.classes, study.params.fine_tuning), []
    for name, classes in study.groups.items():
        _, samples = build_group(name, study.train, classes)
        model.learn_group(samples)
        detections = list(map(model.predict_sample, study.validation))
        metrics = compute_metrics(study.validation, detections, study.classes)
        log.info("%s has AP50 %s.", name, format_percent(metrics.get_mean("ap50", classes)))
        metrics_by_step.append(metrics)
    write_step_table(study, "Table 5.2: AP50 of a fine-tuned Faster R-CNN", metrics_by_step)

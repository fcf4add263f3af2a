"""Tables 3.1 and 3.2: the anchor generator's recall, by classifier and against other sources."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from ciod.backbones.pyramid import Pyramid, PyramidLevel
from ciod.engine.extractors import create_proposal_extractors
from ciod.engine.predictor import create_predictor
from ciod.methods.anchors.generator import generate_anchors
from ciod.methods.anchors.grid import SCALE_COUNT, enumerate_anchors
from ciod.methods.anchors.proposer import CLASSIFIERS, THRESHOLDS, AnchorProposer
from ciod.methods.anchors.thresholds import CalibrationScores, find_pair_thresholds, select_anchors
from ciod.model.groups import build_group
from ciod.settings import Settings
from ciod.store.sources import map_samples
from ciod.structures.image_inputs import PROPOSALS
from ciod.structures.proposals import Proposals
from ciod.structures.sample import Sample
from ciod.studies.default_detector import learn_default_detector
from ciod.studies.proposal_recall import (
    SLOW_SOURCES,
    MatchCounts,
    configure_source,
    count_matches,
    summarize_detections,
    summarize_matches,
)
from ciod.studies.study import Study
from ciod.studies.tables import NOT_MEASURED, Row, write_table

ALL_ANCHORS, PROPORTIONAL, NELDER_MEAD = "no classifier", "proportional", "Nelder-Mead"
OTHER_SOURCES = "rpn", *SLOW_SOURCES, "mask_rcnn", "grounding_dino", "detr"
SHOWN_PAIR_COUNT = 2


def compare_anchor_recall(study: Study) -> None:
    """Write both tables."""
    overrides = {"proposals.source": "anchors", "anchors.strategy": "nelder_mead"}
    settings = study.workspace.params.settings.apply_overrides(overrides)
    proposer, train = AnchorProposer(settings), study.train[: study.params.generator.train_images]
    sources = study.get_feature_sources(settings, train + study.validation)
    statistics = [
        proposer.accumulate_statistics(build_group(name, train, classes)[1], sources)
        for name, classes in study.groups.items()
    ]
    parameters = proposer.fit_parameters(statistics)
    calibration = CalibrationScores.concatenate(
        list(map(CalibrationScores.from_arrays, statistics))
    )
    budget = settings.proposals.max_proposals
    singles = _find_single_scale_thresholds(calibration, budget)
    pairs = _find_best_pairs(calibration, budget)

    thresholds_by_name = singles | pairs | {NELDER_MEAD: parameters[THRESHOLDS]}
    job = partial(
        _count_anchor_matches, settings, study.classes, parameters[CLASSIFIERS], thresholds_by_name
    )
    map_source = sources[proposer.array_name]
    counts_by_image = list(map_samples(job, study.validation, [map_source], "Generating"))

    def build_row(name: str) -> Row:
        cells = summarize_matches(counts[name] for counts in counts_by_image)
        return [name, cells.recall, cells.boxes]

    rows = [build_row(name) for name in (ALL_ANCHORS, *singles, *pairs)]
    header = ["classifiers", "recall", "boxes an image"]
    write_table(study, "Table 3.1: recall by classifier", header, rows, slice(1, 2))

    classifier_counts = {PROPORTIONAL: SCALE_COUNT, next(iter(pairs)): 2, NELDER_MEAD: SCALE_COUNT}
    rows = [
        [*build_row(name), len(study.validation), count * parameters[CLASSIFIERS].shape[1]]
        for name, count in classifier_counts.items()
    ]
    rows += [_measure_source(study, source) for source in OTHER_SOURCES]
    rows.append(_measure_default_detector(study))
    header = ["method", *header[1:], "images", "learned weights"]
    write_table(study, "Table 3.2: recall by method", header, rows, slice(1, 2))


def _find_single_scale_thresholds(
    calibration: CalibrationScores, budget: int
) -> dict[str, np.ndarray]:
    """For each scale, return the thresholds that give it the whole budget."""
    box_count, scales = budget * len(calibration.scores), np.arange(SCALE_COUNT)
    return {
        f"clf {scale}": np.where(
            scales == scale,
            np.sort(calibration.scores[:, scale], axis=None)[-box_count:][0],
            np.inf,
        )
        for scale in scales
    }


def _find_best_pairs(calibration: CalibrationScores, budget: int) -> dict[str, np.ndarray]:
    """Return the thresholds of the pairs of scales with the highest recall, highest first."""
    pairs = {
        f"clf {first} & {second}": find_pair_thresholds(calibration, (first, second), budget)
        for first, second in combinations(range(SCALE_COUNT), 2)
    }
    names = sorted(pairs, key=lambda name: -calibration.compute_recall(pairs[name]))
    return {name: pairs[name] for name in names[:SHOWN_PAIR_COUNT]}


def _count_anchor_matches(
    settings: Settings,
    classes: Sequence[str],
    classifiers: np.ndarray,
    thresholds_by_name: Mapping[str, np.ndarray],
    sample: Sample,
    array: np.ndarray,
) -> dict[str, MatchCounts]:
    levels, budget = Pyramid.split_levels(array), settings.proposals.max_proposals
    rows_by_scale = generate_anchors(settings.anchors, classifiers, levels)
    passing_rows = {
        name: [
            rows[rows[:, 4] >= threshold]
            for rows, threshold in zip(rows_by_scale, thresholds, strict=True)
        ]
        for name, thresholds in thresholds_by_name.items()
    }
    selections = {
        name: select_anchors(settings.anchors, rows, budget) for name, rows in passing_rows.items()
    }
    proportional = settings.anchors.model_copy(update={"strategy": "proportional"})
    selections[PROPORTIONAL] = select_anchors(proportional, rows_by_scale, budget)
    selections[ALL_ANCHORS] = np.vstack(
        [_list_all_anchors(level, settings.anchors.ratios) for level in levels]
    )
    return {name: count_matches(sample, classes, rows[:, :4]) for name, rows in selections.items()}


def _list_all_anchors(level: PyramidLevel, ratios: tuple[float, float]) -> np.ndarray:
    return level.normalize_boxes(enumerate_anchors(*level.features.shape[:2], ratios).boxes)


def _measure_source(study: Study, source: str) -> Row:
    if not (configuration := configure_source(study, Settings(), source)):
        return [source, NOT_MEASURED, "-", "-", "-"]
    settings, samples = configuration
    sources = study.get_stored_sources(create_proposal_extractors(settings), samples)
    job = partial(_count_proposal_matches, study.classes, settings.proposals.min_objectness)
    cells = summarize_matches(map_samples(job, samples, [sources[PROPOSALS]], source))
    return [source, cells.recall, cells.boxes, len(samples), "-"]


def _count_proposal_matches(
    classes: Sequence[str], min_objectness: float, sample: Sample, array: np.ndarray
) -> MatchCounts:
    proposals = Proposals.from_array(array).filter_by_objectness(min_objectness)
    return count_matches(sample, classes, proposals.boxes)


def _measure_default_detector(study: Study) -> Row:
    settings, sources, [(classes, parameters)] = learn_default_detector(study, [study.classes])
    predictor = create_predictor(settings, classes, parameters)
    detections = predictor.predict_samples(study.validation, sources)
    cells = summarize_detections(study.validation, classes, detections)
    weight_count = sum(head.size for head in parameters.heads.values())
    name = "default detector, no proposals"
    return [name, cells.recall, cells.boxes, len(study.validation), weight_count]

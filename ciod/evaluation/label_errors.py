"""Find the errors that are more likely in the labels than in the model."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from ciod.evaluation.error_analysis import MATCH_IOU, Match, MatchType
from ciod.ops.boxes import compute_iou


def find_label_errors(matches: Sequence[Match]) -> list[Match]:
    """Return the confident detections that have no label or contradict one, highest score first.

    A detection is confident if it scores at least the median of its class's correct ones. So a
    class that these images do not label, or that the model never finds, has none.
    """
    correct_scores, confirmed_objects = defaultdict(list), set()
    for match in matches:
        if match.type == MatchType.CORRECT:
            correct_scores[match.label].append(match.score)
            confirmed_objects.add((match.sample, match.ground_truth_index))
    min_scores = {name: median(scores) for name, scores in correct_scores.items()}

    def is_label_error(match: Match) -> bool:
        if match.label not in min_scores or match.score < min_scores[match.label]:
            return False
        if match.type == MatchType.WRONG_CLASS:
            return (match.sample, match.ground_truth_index) not in confirmed_objects
        # An object of a class that the model lacks has a label, though it counts as background.
        return (
            match.type == MatchType.BACKGROUND
            and compute_iou(match.box[None], match.sample.boxes).max(initial=0) < MATCH_IOU
        )

    return sorted(filter(is_label_error, matches), key=lambda match: -match.score)

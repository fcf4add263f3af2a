"""Add unseen and unknown objects to the detections of the learned classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ciod.errors import CiodError
from ciod.methods.class_sizes import decode_class_sizes
from ciod.methods.registry import create_method
from ciod.methods.ridge.inference.heads import RidgeHeads
from ciod.methods.ridge.inference.selection import count_detections
from ciod.methods.ridge.method import RidgeMethod
from ciod.model.parameters import FittedParameters
from ciod.networks.extractor import Extractor
from ciod.open_world.config import DEFAULT_CONFIG, OpenWorldConfig
from ciod.open_world.unknown import ExtremeValueAnalyzer, find_unknown
from ciod.open_world.vocabulary import Vocabulary, select_unseen_names
from ciod.runtime.threads import limit_torch_threads
from ciod.settings import MIN_SCORE, Settings
from ciod.structures.arrays import Arrays
from ciod.structures.detections import UNKNOWN, Detections
from ciod.structures.image_inputs import PROPOSALS
from ciod.structures.proposals import Proposals
lazy from ciod.open_world.objectness import find_objects
lazy from ciod.open_world.zero_shot import find_unseen, smooth_by_affinity

# The name of CLIP's array, which is also a directory name under a project's data/.
CLIP_FEATURES = "meanings"


@dataclass(frozen=True, eq=False)
class OpenWorld:
    """Detects what a model has not learned. Build it with `create_open_world`.

    Attributes:
        classes: The learned classes, then the unseen classes, then `unknown` if it is requested.
        method: The method that fitted the heads.
        heads: They predict the class-agnostic boxes.
        feature_name: The array that they read: the map at the model's smallest input size.
        vocabulary: None if no unseen class is requested.
        analyzer: None if unknown objects are not requested.
        config: The constants of objectness and scoring.
    """

    classes: Sequence[str]
    method: RidgeMethod
    heads: RidgeHeads
    feature_name: str
    vocabulary: Vocabulary | None
    analyzer: ExtremeValueAnalyzer | None
    config: OpenWorldConfig = DEFAULT_CONFIG

    @property
    def extractors(self) -> dict[str, Extractor]:
        """The extractors that it needs in addition to the model's, by array name."""
        return {CLIP_FEATURES: self.vocabulary.clip} if self.vocabulary else {}

    def extend_detections(
        self, detections: Detections, image_size: tuple[int, int], arrays: Arrays
    ) -> Detections:
        """Merge one image's detections with its unseen and unknown objects, highest score first.

        Args:
            detections: Those of the learned classes.
            image_size: Width and height, in pixels.
            arrays: The outputs of the model's extractors and of `extractors`, by name.
        """
        config, inference_config = self.config, self.method.config.inference
        with limit_torch_threads():
            feature_map = self.method.create_feature_map(arrays[self.feature_name])
            probabilities = None
            if self.vocabulary:
                probabilities = smooth_by_affinity(
                    feature_map,
                    self.vocabulary.compute_probabilities(
                        arrays[CLIP_FEATURES], config.name_logit_scale
                    ),
                    config.affinity_logit_scale,
                    inference_config.token_batch_size,
                )
            objects = find_objects(
                feature_map,
                self.heads,
                inference_config,
                proposals=Proposals.from_array(arrays.get(PROPOSALS)),
                name_probabilities=probabilities,
                config=config,
            )
        scale = np.array(image_size * 2, np.float32)
        boxes, class_ids, scores = detections.boxes, detections.class_ids, detections.scores
        if probabilities is not None:
            unseen = find_unseen(objects, probabilities, inference_config, config)
            new_boxes, unseen_ids, new_scores = unseen
            boxes, scores = np.vstack([boxes, new_boxes * scale]), np.append(scores, new_scores)
            class_ids = np.append(class_ids, len(detections.classes) + unseen_ids)
        if self.analyzer:
            known_boxes = boxes[scores >= MIN_SCORE] / scale
            new_boxes, new_scores = find_unknown(objects, known_boxes, self.analyzer, config)
            boxes, scores = np.vstack([boxes, new_boxes * scale]), np.append(scores, new_scores)
            class_ids = np.append(class_ids, np.full(len(new_boxes), len(self.classes) - 1))
        boxes, scores = boxes.astype(np.float32), scores.astype(np.float32)
        order = np.argsort(-scores, kind="stable")[: count_detections(scores, inference_config)]
        return Detections(boxes, class_ids, scores, self.classes)[order]


def create_open_world(
    settings: Settings,
    learned_classes: Sequence[str],
    parameters: FittedParameters,
    unseen: Sequence[str],
    unknown: bool,
) -> OpenWorld | None:
    """Assemble an `OpenWorld`, or return None if only learned classes are requested.

    Args:
        settings: The model's settings.
        learned_classes: The model's classes, sorted.
        parameters: The model's fitted parameters.
        unseen: Classes to detect by their names alone.
        unknown: Whether to detect objects of no class.

    Raises:
        CiodError: If the model's method does not support this, or a name is invalid.
    """
    unseen_names = select_unseen_names(unseen, learned_classes)
    if not (unseen_names or unknown):
        return None
    if not create_method(settings).supports_open_world or parameters.tails is None:
        raise CiodError(
            "Unseen and unknown objects need classifier.method=default, "
            f"not {settings.classifier.method}."
        )
    classes, vocabulary, analyzer = [*learned_classes, *unseen_names], None, None
    if unknown:
        if UNKNOWN in classes:
            raise CiodError(f"A class is named {UNKNOWN!r}, which is the label of unknown objects.")
        classes.append(UNKNOWN)
        false_unknown_rate = settings.open_world.false_unknowns
        analyzer = ExtremeValueAnalyzer(parameters.ppca.means, parameters.tails, false_unknown_rate)
    if unseen_names:
        weights = settings.open_world.weights
        vocabulary = Vocabulary.from_names(weights, unseen_names, learned_classes)
    heads = RidgeHeads.from_arrays(parameters.heads)
    feature_name, *_ = decode_class_sizes(parameters.heads, settings.backbone)
    return OpenWorld(classes, RidgeMethod(settings), heads, feature_name, vocabulary, analyzer)

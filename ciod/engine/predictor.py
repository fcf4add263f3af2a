"""From images to detections, with fitted parameters."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ciod.engine.candidates import CandidateGenerator
from ciod.engine.inputs import ImageLike, extract_inputs, map_batches
from ciod.errors import DatasetError
from ciod.model.parameters import FittedParameters
from ciod.networks.extractor import Extractor
from ciod.open_world import OpenWorld, create_open_world
from ciod.runtime import parallel, threads
from ciod.settings import Settings
from ciod.store.sources import IMAGES_PER_TASK, ArraySource
from ciod.structures.detections import Detections
from ciod.structures.image_inputs import ImageInputs
from ciod.structures.sample import Sample


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that a worker needs to detect. It is immutable, so threads can share it.

    Build it with `create_predictor`.
    """

    settings: Settings
    learned_classes: Sequence[str]
    parameters: FittedParameters
    extractors: Mapping[str, Extractor]
    generator: CandidateGenerator
    open_world: OpenWorld | None

    @property
    def classes(self) -> Sequence[str]:
        """The learned classes, then any unseen classes, then `unknown` if it is requested."""
        return self.open_world.classes if self.open_world else self.learned_classes

    def predict_image(self, image: ImageLike) -> Detections:
        """Detect in one file, PIL image or array, on the calling thread."""
        with threads.limit_blas_threads():
            return self._predict_image(image)

    def predict_images(
        self, images: Iterable[ImageLike], *, return_exceptions: bool = False
    ) -> Iterator[Detections | DatasetError]:
        """Yield the detections of each image in order, on all workers, storing no features.

        Args:
            images: An iterator is read only a few images for each worker ahead of the results.
            return_exceptions: Yield the error of an unreadable image instead of raising it.
        """
        # A cluster's workers have another working directory.
        located_images = (
            Path(image).absolute() if isinstance(image, str | Path) else image for image in images
        )
        batches: Iterable[Sequence[ImageLike]] = ([image] for image in located_images)
        image_count = None
        if isinstance(images, Sequence):  # it is in memory already, so larger tasks cost nothing
            batches = parallel.split_into_batches(list(located_images), IMAGES_PER_TASK)
            image_count = len(images)
        results = parallel.map_parallel(
            self._predict_image_batch, batches, "Detecting", image_count
        )
        for result in results:
            if isinstance(result, DatasetError) and not return_exceptions:
                raise result
            yield result

    def predict_samples(
        self, samples: Sequence[Sample], sources: Mapping[str, ArraySource]
    ) -> list[Detections]:
        """Detect in a data set's images on all workers, with a source for each extractor."""
        return list(map_batches(self._predict_sample_batch, samples, sources, "Detecting"))

    def predict_inputs(self, images: Sequence[ImageInputs]) -> list[Detections]:
        """Detect in images whose arrays are extracted already, on the calling thread."""
        results = []
        candidates_by_image = self.generator.predict_candidates(images)
        for image, (candidates,) in zip(images, candidates_by_image, strict=True):
            detections = self.generator.method.score_candidates(
                candidates,
                self.learned_classes,
                self.parameters.ppca,
                image.size,
                self.parameters.lookalikes,
            )
            if self.open_world:
                detections = self.open_world.extend_detections(detections, image.size, image.arrays)
            results.append(detections)
        return results

    def _predict_image(self, image: ImageLike) -> Detections:
        with threads.PREFER_LATENCY.set(True):
            return self.predict_inputs([extract_inputs(image, self.extractors)])[0]

    def _predict_image_batch(self, images: Sequence[ImageLike]) -> list[Detections | DatasetError]:
        results: list[Detections | DatasetError] = []
        for image in images:  # one decoded image at a time bounds the memory
            try:
                results.append(self._predict_image(image))
            except DatasetError as error:
                # The original's traceback and cause would keep the decoded pixels alive.
                results.append(DatasetError(*error.args))
        return results

    def _predict_sample_batch(
        self, _samples: Sequence[Sample], images: Sequence[ImageInputs]
    ) -> list[Detections]:
        return self.predict_inputs(images)


def create_predictor(
    settings: Settings,
    learned_classes: Sequence[str],
    parameters: FittedParameters,
    extractors: Mapping[str, Extractor] | None = None,
    *,
    unseen: Sequence[str] = (),
    unknown: bool = False,
) -> Predictor:
    """Assemble a predictor.

    Args:
        settings: The model's settings.
        learned_classes: The model's classes, sorted.
        parameters: The model's fitted parameters.
        extractors: From `create_inference_extractors`. `predict_samples` needs none. Those of the
            open world are added.
        unseen: Classes to detect by their names alone.
        unknown: Whether to also detect objects of no class.

    Raises:
        CiodError: If the method cannot detect unseen or unknown objects, or a name is invalid.
    """
    world = create_open_world(settings, learned_classes, parameters, unseen, unknown)
    all_extractors = {**(extractors or {}), **(world.extractors if world else {})}
    generator = CandidateGenerator(settings, [parameters.heads])
    return Predictor(settings, learned_classes, parameters, all_extractors, generator, world)

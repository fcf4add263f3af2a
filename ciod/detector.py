"""The Python API, on which the commands are built."""

import logging
import threading
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, Literal, Self, overload

from numpy.typing import ArrayLike

from ciod.datasets import LabelFrame
from ciod.datasets.memory import DetectionDataset
from ciod.datasets.training_data import open_training_data
from ciod.engine import editing
from ciod.engine.calibration import find_operating_points
from ciod.engine.evaluator import evaluate_model, load_scored_samples
from ciod.engine.extractors import (
    create_inference_extractors,
    create_model_backbone,
)
from ciod.engine.inputs import ImageLike, is_single_image
from ciod.engine.learning import add_learned_group, select_group_classes
from ciod.engine.postprocessing import Postprocessor
from ciod.engine.predictor import Predictor, create_predictor
from ciod.engine.prelabelling import write_prelabels
from ciod.engine.preloading import preload_networks
from ciod.engine.refitting import refit_model
from ciod.engine.trainer import Trainer
from ciod.engine.updating import update_groups
from ciod.engine.video_inference import detect_in_video
from ciod.errors import CiodError, DatasetError
from ciod.evaluation.thresholds import Objective
from ciod.media.video import VideoFrame
from ciod.model.calibration import STALE_CALIBRATION_WARNING
from ciod.model.groups import SHORT_DIGEST_LENGTH, create_default_name
from ciod.model.merging import merge_models
from ciod.model.state import Model
from ciod.model.storage import read_model, write_export
from ciod.model.transaction import open_transaction
from ciod.networks.extractor import Extractor
from ciod.runtime.arguments import PathLike, check_type, parse_output_path, parse_path
from ciod.runtime.device import check_device, iterate_on_device, use_device
from ciod.settings import MAX_DETECTIONS, Settings, get_preset
from ciod.store.cache import Cache
from ciod.structures.detections import Detections
lazy from ciod.export.onnx_file import write_onnx

log = logging.getLogger(__name__)


class Detector:
    """An object detector that learns groups of classes in any order, and forgets none.

    Invalid input raises `CiodError` and changes nothing. Threads can share a detector: changes
    run one at a time, and each detection uses the model as the latest change left it.
    """

    def __init__(
        self,
        *,
        preset: str | None = None,
        proposals: str | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
    ) -> None:
        """Create a detector with no classes.

        Args:
            preset: A named set of settings, such as "fast". The other arguments override it.
            proposals: Short for the setting `proposals.source`.
            settings: Values by the dotted keys of params.yaml, such as `{"ppca.npc": 50}`.
            device: "auto", "cpu" or "cuda". None reads CIOD_DEVICE. It is not saved.
        """
        check_device(device)
        self._device = device
        check_type("settings", settings, Mapping | None, "a mapping")
        check_type("preset", preset, str | None, "a string")
        source = {"proposals.source": proposals} if proposals else {}
        overrides = {**get_preset(preset), **(settings or {}), **source}
        self._model = Model(Settings().apply_overrides(overrides))
        # Those of the latest detection, by the model's settings and plans.
        self._cached_extractors: dict[Hashable, dict[str, Extractor]] = {}
        # Every group that this detector has had. `save` may drop these from a stored model.
        self._known_group_keys: set[str] = set()
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the lock, which cannot be copied or sent to another process."""
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give the copy its own lock."""
        vars(self).update(state, _lock=threading.RLock())

    @classmethod
    def load(cls, path: PathLike, *, device: str | None = None) -> Self:
        """Open a model directory or an export file. `device` is as in the constructor.

        Raises:
            ModelError: `path` is neither, or its manifest is damaged.
        """
        return cls(device=device)._set_model(read_model(parse_path("path", path)))

    @classmethod
    @contextmanager
    def editing(
        cls, path: PathLike, *, create: bool = False, device: str | None = None
    ) -> Iterator[Self]:
        """Lock and load a model, and save it if the block succeeds.

        Args:
            path: The model's directory. Other writers wait until the block ends.
            create: Start with no classes if `path` does not exist.
            device: As in the constructor.
        """
        with open_transaction(parse_output_path("path", path), create=create) as transaction:
            detector = cls(device=device)._set_model(transaction.stored)
            yield detector
            if detector._model is not transaction.stored or transaction.stored.is_stale:
                transaction.commit(detector._model, detector._fit_if_stale)

    @property
    def classes(self) -> list[str]:
        """The learned classes, sorted."""
        return self._model.classes

    @property
    def class_ids(self) -> dict[str, int]:
        """Each class's id in `Detections.class_ids`. No edit changes the id of a class."""
        return self._model.class_table.ids

    @property
    def thresholds(self) -> dict[str, float]:
        """The thresholds of `calibrate`, by class. Empty once an edit has changed the scores."""
        return self._model.thresholds

    @property
    def groups(self) -> dict[str, list[str]]:
        """Each group's classes, by the group's name."""
        return {group.name: group.classes for group in self._model.groups}

    @property
    def settings(self) -> Settings:
        """The current settings, which are immutable."""
        return self._model.settings

    def configure(self, settings: Mapping[str, Any]) -> Self:
        """Change settings by dotted key.

        Raises:
            SettingsError: A key or value is invalid, or the learned statistics depend on the key.
            ModelError: An export would have to be fitted again, or the backbone's weights differ.
        """
        check_type("settings", settings, Mapping, "a mapping")
        with self._lock:
            old, new = self.settings, self.settings.apply_overrides(settings)
            if new == old:
                return self
            model = self._model.with_settings(new)
            if model.fitted and not Trainer(new).can_reuse_parameters(old):
                model = model.without_fitted()
            if model.groups and (old.backbone, old.crops) != (new.backbone, new.crops):
                create_model_backbone(model)
            return self._set_model(model)

    def learn(
        self,
        data: PathLike | DetectionDataset | None = None,
        *,
        split: str | None = None,
        classes: Sequence[str] | None = None,
        group: str | None = None,
        replace: bool = False,
        update: bool = False,
        side: int | None = None,
        images: PathLike | Iterable[ImageLike] | None = None,
        boxes: Iterable[ArrayLike] | None = None,
        labels: Iterable[Sequence[str]] | None = None,
        background: bool = False,
        label_frame: LabelFrame | None = None,
    ) -> Self:
        """Learn one group, from a data set or from images and boxes in memory.

        Args:
            data: The data set's directory, zip archive or label file, or a
                `supervision.DetectionDataset`. With `background`, an image or a directory of them.
            split: The split to learn. None selects the train split.
            classes: The classes to learn. None selects all that have a box.
            group: The group's name. None derives it from the data set and the classes.
            replace: Replace the group of that name even if it loses classes, images or boxes.
            update: The data is only new or corrected images of learned groups. Each goes to
                `group`, or else to the group that has it, or else to the only group. `classes`
                then limits the classes that a group can gain.
            side: Scale the group's images to this long side, in pixels. A detector with no groups
                keeps it as `backbone.min_side` and `backbone.max_side`. None uses those settings:
                while they have their defaults, the group chooses a size from its boxes.
            images: With `data`, the directory of the images, if they are apart from the labels.
                Without it, the images themselves, each as in `detect`.
            boxes: For each of those images, shape (n, 4): 0-based xyxy in upright pixels.
            labels: For each of those images, the n class names.
            background: The images have no labels, and show none of the classes.
            label_frame: Whether boxes refer to the "upright" or the "stored" pixels of an image
                with an EXIF orientation. None infers it.

        Raises:
            DatasetError: The data set is invalid.
            ModelError: The group would discard learned boxes, or count some twice. With
                `update`, an image's group is ambiguous, or its old rows cannot be reproduced.
            SettingsError: `side` is invalid.
        """
        check_type("split", split, str | None, "a string")
        check_type("classes", classes, Iterable | None, "a list of names")
        check_type("group", group, str | None, "a string")
        check_type("side", side, Integral | None, "an integer")
        if group is not None and not group.strip():
            raise CiodError(f"group must be a name that is not blank, not {group!r}.")
        if update and (replace or side is not None):
            raise CiodError("update cannot be used with replace or side: a group keeps its plan.")
        self._model.require_statistics()
        training_data = open_training_data(
            data,
            images=images,
            boxes=boxes,
            labels=labels,
            background=background,
            split=split,
            label_frame=label_frame,
        )
        with training_data as (data_name, samples), self._lock, use_device(self._device):
            if update:
                model = update_groups(self._model, samples, group, classes, background=background)
                return self._set_model(model)
            class_names = select_group_classes(self.settings, samples, classes, background)
            model = add_learned_group(
                self._model,
                group or create_default_name(data_name, class_names),
                samples,
                class_names,
                is_named=bool(group),
                replace=replace,
                side=side,
            )
            return self._set_model(model)

    def forget(self, group: str) -> Self:
        """Become the model that never learned `group`, and evict the group's cached features."""
        check_type("group", group, str, "a string")
        with self._lock:
            return self._set_model(self._model.without_group(group))

    def forget_class(self, name: str) -> Self:
        """Remove a class. In a group with other classes, its objects remain as background.

        Raises:
            ModelError: There is no such class.
        """
        check_type("name", name, str, "a string")
        with self._lock:
            return self._set_model(editing.forget_class(self._model, name))

    def rename(self, old: str, new: str) -> Self:
        """Rename the class `old`. If `new` is a class already, the two become one.

        Raises:
            ModelError: There is no class `old`.
        """
        check_type("old", old, str, "a string")
        check_type("new", new, str, "a string")
        with self._lock:
            return self._set_model(editing.rename_class(self._model, old, new))

    def merge(self, *others: Detector) -> Self:
        """Add the groups of other detectors, which do not change.

        A setting that `configure` can change gets its default if it differs.

        Raises:
            ModelError: Other settings or the weights differ, or some boxes would count twice.
        """
        with self._lock:
            model = self._model
            for other in others:
                check_type("Each of others", other, Detector, "a Detector")
                model = merge_models(model, other._model)
            return self._set_model(model)

    def detect(
        self,
        image: ImageLike,
        *,
        min_score: float | None = None,
        max_detections: int = MAX_DETECTIONS,
        classes: Sequence[str] | None = None,
        agnostic_nms: bool = False,
        unseen: Sequence[str] = (),
        unknown: bool = False,
    ) -> Detections:
        """Detect objects in one image.

        Args:
            image: A path, an encoded file's bytes, a PIL image, or an array of shape
                (height, width[, 1 | 3 | 4]) in RGB.
            min_score: Detections with a lower score are dropped. In 0..1. None selects each class's
                calibrated threshold, or else 0.4.
            max_detections: Only this many of the highest scores are kept. At most the default.
            classes: The learned classes to return. None selects all.
            agnostic_nms: Drop a box that overlaps a better one of any class by an IoU above 0.5.
            unseen: Classes to detect by their names alone.
            unknown: Also detect objects of no class, with the label `unknown`.

        Raises:
            DatasetError: The image cannot be read.
        """
        model = self._fit_if_stale()
        postprocessor = Postprocessor(model, min_score, max_detections, classes, agnostic_nms)
        predictor = self._create_predictor(model, unseen, unknown)
        with use_device(self._device):
            return postprocessor.apply(predictor.predict_image(image))

    @overload
    def detect_all(
        self,
        images: Iterable[ImageLike] | ImageLike,
        *,
        min_score: float | None = ...,
        max_detections: int = ...,
        classes: Sequence[str] | None = ...,
        agnostic_nms: bool = ...,
        unseen: Sequence[str] = ...,
        unknown: bool = ...,
        return_exceptions: Literal[False] = ...,
    ) -> Iterator[Detections]: ...

    @overload
    def detect_all(
        self,
        images: Iterable[ImageLike] | ImageLike,
        *,
        min_score: float | None = ...,
        max_detections: int = ...,
        classes: Sequence[str] | None = ...,
        agnostic_nms: bool = ...,
        unseen: Sequence[str] = ...,
        unknown: bool = ...,
        return_exceptions: bool,
    ) -> Iterator[Detections | DatasetError]: ...

    def detect_all(
        self,
        images: Iterable[ImageLike] | ImageLike,
        *,
        min_score: float | None = None,
        max_detections: int = MAX_DETECTIONS,
        classes: Sequence[str] | None = None,
        agnostic_nms: bool = False,
        unseen: Sequence[str] = (),
        unknown: bool = False,
        return_exceptions: bool = False,
    ) -> Iterator[Detections | DatasetError]:
        """Yield the result of `detect` for each image in order, using all workers.

        Args:
            images: An iterable of images, or one image. An iterator is consumed a few images
                ahead of the results, so it can be endless.
            min_score: As in `detect`.
            max_detections: As in `detect`.
            classes: As in `detect`.
            agnostic_nms: As in `detect`.
            unseen: As in `detect`.
            unknown: As in `detect`.
            return_exceptions: Yield the `DatasetError` of an unreadable image, and continue.
                By default it is raised, after the results of all earlier images.
        """
        if is_single_image(images):
            images = [images]
        check_type("images", images, Iterable, "an iterable of images")
        model = self._fit_if_stale()
        postprocessor = Postprocessor(model, min_score, max_detections, classes, agnostic_nms)
        predictor = self._create_predictor(model, unseen, unknown)
        results = predictor.predict_images(images, return_exceptions=return_exceptions)
        return (
            postprocessor.apply(result) if isinstance(result, Detections) else result
            for result in iterate_on_device(self._device, results)
        )

    def detect_video(
        self, path: PathLike, *, stride: int = 1, **options: Any
    ) -> Iterator[tuple[VideoFrame, Detections]]:
        """Yield each frame of a video file with its detections, in order, using all workers.

        Args:
            path: A local video file.
            stride: Use the frames whose index is a multiple of this.
            **options: The keyword arguments of `detect`.

        Raises:
            DatasetError: The file is not a video. Or it is truncated or corrupt, and the frames
                before the damage have been yielded.
        """
        detect_images = partial(self.detect_all, **options)
        return detect_in_video(detect_images, parse_path("path", path), stride)

    def prelabel(
        self,
        images: Iterable[PathLike] | PathLike,
        output_directory: PathLike,
        format: str = "coco",
        *,
        select: int | None = None,
        min_score: float | None = None,
        classes: Sequence[str] | None = None,
        agnostic_nms: bool = False,
    ) -> dict[str, Any]:
        """Write the detections and copies of the images as a data set, to be corrected.

        Args:
            images: Files and directories.
            output_directory: A directory that is empty or does not exist, outside `images`.
            format: "coco", "yolo", "voc" or "label-studio".
            select: Write only this many images: the new ones whose labels would teach most.
            min_score: As in `detect`.
            classes: As in `detect`.
            agnostic_nms: As in `detect`.

        Returns:
            The number of `images`, and under `boxes` the number of each class.

        Raises:
            DatasetError: An image, `output_directory` or `format` is invalid. Nothing is written.
        """
        items: Any = images
        if is_single_image(images) or not isinstance(images, Iterable):
            items = [images]
        paths = [parse_path("Each of images", item) for item in items]
        model = self._fit_if_stale()
        postprocessor = Postprocessor(model, min_score, MAX_DETECTIONS, classes, agnostic_nms)
        predictor = self._create_predictor(model, (), unknown=False)
        with use_device(self._device):
            return write_prelabels(
                model, predictor, postprocessor, paths, output_directory, format, select
            )

    def evaluate(
        self,
        data: PathLike,
        *,
        split: str | None = None,
        unseen: Sequence[str] = (),
        report: PathLike | None = None,
        images: PathLike | None = None,
        label_frame: LabelFrame | None = None,
    ) -> dict[str, Any]:
        """Compute the COCO metrics on a data set.

        Args:
            data: The data set's directory, zip archive or label file.
            split: The split to score. None selects the validation split.
            unseen: Further classes to score, which are detected by their names alone.
            report: An HTML file to write.
            images: As in `learn`.
            label_frame: As in `learn`.

        Returns:
            `ap`, `ap50`, and both for each class under `per_class`. All are in 0..1. If an
            image exceeds COCO's 100 boxes of a class, also `ap_uncapped` and `ap50_uncapped`.
        """
        check_type("split", split, str | None, "a string")
        data_path = parse_path("data", data)
        report_path = parse_output_path("report", report) if report else None
        model = self._fit_if_stale()
        predictor = self._create_predictor(model, unseen, unknown=False)
        with use_device(self._device):
            metrics = evaluate_model(
                model,
                predictor,
                data_path,
                split,
                report_path,
                images=images,
                label_frame=label_frame,
            )
        return metrics.to_dict()

    def calibrate(
        self,
        data: PathLike,
        *,
        precision: float | None = None,
        recall: float | None = None,
        split: str | None = None,
        images: PathLike | None = None,
        label_frame: LabelFrame | None = None,
    ) -> dict[str, dict[str, float]]:
        """Replace the classes' score thresholds: by default with those of the highest F1.

        Args:
            data: A data set with images that the model has not learned.
            precision: Choose the highest recall that has at least this precision. In 0..1.
            recall: Choose the highest precision that has at least this recall. In 0..1.
            split: The split to use. None selects the validation split.
            images: As in `learn`.
            label_frame: As in `learn`.

        Returns:
            The `threshold`, `precision`, `recall` and `f1` of each class that gets a threshold.
        """
        check_type("split", split, str | None, "a string")
        objective, data_path = Objective(precision, recall), parse_path("data", data)
        with self._lock:
            model = self._fit_if_stale()
            predictor = self._create_predictor(model, (), unknown=False)
            samples = load_scored_samples(
                model, model.classes, data_path, split, images=images, label_frame=label_frame
            )
            with use_device(self._device):
                points = find_operating_points(predictor, samples, objective)
            thresholds = {name: point.threshold for name, point in points.items()}
            self._set_model(model.with_thresholds(thresholds))
        return {name: point._asdict() for name, point in points.items()}

    def reset_thresholds(self) -> Self:
        """Remove the thresholds of `calibrate`."""
        with self._lock:
            return self._set_model(self._model.with_thresholds({}))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model as a directory.

        Args:
            path: A new or empty directory, or an existing model.
            overwrite: Replace that model even if it has groups that this detector never had.

        Raises:
            ModelError: `path` is not a model, or groups would be lost.
        """
        self._model.require_statistics()
        output_path = parse_output_path("path", path)
        with open_transaction(output_path, create=True) as transaction, self._lock:
            if not overwrite:
                transaction.reject_lost_groups(self._model, self._known_group_keys)
            transaction.commit(self._model, self._fit_if_stale)

    def export(self, path: PathLike, *, min_score: float | None = None) -> None:
        """Write one file that detects, but cannot learn.

        Args:
            path: A name that ends in .onnx gets a graph for any ONNX runtime. Another name gets a
                small file that `load` reads. Only an earlier export of that kind is replaced.
            min_score: The ONNX graph drops lower scores. None selects the thresholds of `detect`
                if the model is calibrated, and otherwise no threshold.

        Raises:
            ModelError: `path` is another file, or the model's method has no ONNX form.
        """
        output_path = parse_output_path("path", path)
        if output_path.name.lower().endswith(".onnx"):
            write_onnx(self._fit_if_stale(), output_path, min_score)
        elif min_score is not None:
            raise CiodError(f"min_score needs a name that ends in .onnx, not {output_path.name}.")
        else:
            write_export(self._fit_if_stale(), output_path)

    def _set_model(self, model: Model) -> Self:
        # Eviction precedes the commit, so that an interrupted `forget` can be run again.
        if unused_digests := self._model.image_digests - model.image_digests:
            cache = Cache.from_environment()
            cache.evict_images(lambda digest: digest[:SHORT_DIGEST_LENGTH] in unused_digests)
        if model.has_stale_calibration and not self._model.has_stale_calibration:
            log.warning(STALE_CALIBRATION_WARNING)
        self._model = model
        self._known_group_keys |= {group.content_key for group in model.groups}
        return self

    def _fit_if_stale(self) -> Model:
        if not (model := self._model).is_stale:  # without waiting for another thread's `learn`
            return model
        with self._lock:
            if (model := self._model).is_stale:
                with model.name_corrupt_groups(), use_device(self._device):
                    self._model = refit_model(model)
            return self._model

    def _create_predictor(self, model: Model, unseen: Sequence[str], unknown: bool) -> Predictor:
        check_type("unseen", unseen, Collection, "a list of names")
        settings, fitted = model.settings, model.require_fitted()
        if not (extractors := self._cached_extractors.get(key := (settings, model.plans))):
            backbone = create_model_backbone(model)
            extractors = create_inference_extractors(settings, backbone, model.plans)
            self._cached_extractors = {key: extractors}
            preload_networks(model, extractors.values())
        return create_predictor(
            settings, model.classes, fitted, extractors, unseen=unseen, unknown=unknown
        )

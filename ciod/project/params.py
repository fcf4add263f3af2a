"""params.yaml: the library's settings, with the data set and its groups."""

import io
import logging
import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from ciod.datasets import Dataset, LabelFrame
from ciod.errors import DatasetError, SettingsError
from ciod.project import paths
from ciod.runtime.environment import read_runtime_config
from ciod.runtime.filesystem import write_bytes
from ciod.settings import Settings, StrictModel
from ciod.structures.sample import Sample

log = logging.getLogger(__name__)

# Without a validation split, the images whose digest is a multiple of this are held out.
HOLDOUT_MODULUS = 5


def _split_names(names: Any) -> Any:
    return names.split(",") if isinstance(names, str) else names or []


type ClassNames = Annotated[list[str], BeforeValidator(_split_names)]


class DataParams(StrictModel):
    """The section `data`: the data set and its splits."""

    path: str | None = None
    images: str | None = None
    train: str | None = None
    validation: str | None = None
    label_frame: LabelFrame | None = None
    demo_seed: Annotated[int, Field(ge=0)] = 0
    ignored_classes: ClassNames = Field(default_factory=list)

    def locate_dataset(self, root_directory: Path) -> Path:
        """Return the data set's path on this machine, where `CIOD_DATA` overrides `path`."""
        if self.path is None:
            path = paths.DEMO_DIRECTORY / f"seed-{self.demo_seed}"
        else:
            path = Path(read_runtime_config().data_path or self.path).expanduser()
        return Path(os.path.normpath(root_directory.resolve() / path))

    def locate_images(self, root_directory: Path) -> Path | None:
        """Return the directory of the images, if they are apart from the labels."""
        return root_directory.resolve() / Path(self.images).expanduser() if self.images else None

    def split_dataset(self, dataset: Dataset) -> tuple[list[Sample], list[Sample]]:
        """Return the training and validation samples, holding out a fifth if there is no split."""
        samples = dataset.get_train_samples(self.train)
        if self.validation or (dataset.has_validation and not dataset.is_single_file):
            return samples, dataset.get_validation_samples(self.validation)
        held_out = [sample for sample in samples if _is_held_out(sample)]
        if not held_out:
            raise DatasetError(
                f"{dataset.root} has no validation split. Name one in data.validation."
            )
        log.warning("No validation split: %d training images are held out.", len(held_out))
        return [sample for sample in samples if not _is_held_out(sample)], held_out


class DetectParams(StrictModel):
    """The section `detect`: the open-world options of the last step."""

    unseen: ClassNames = Field(default_factory=list)
    unknown: bool = False

    @property
    def is_open_world(self) -> bool:
        """Whether anything but the learned classes is detected."""
        return bool(self.unseen) or self.unknown


class ExportParams(StrictModel):
    """The section `export`. ONNX is optional, since each experiment would convert the networks."""

    onnx: bool = False


class Params(Settings):
    """All of params.yaml. `groups` maps each group's name to its classes, in learning order."""

    data: DataParams = DataParams()
    detect: DetectParams = DetectParams()
    export: ExportParams = ExportParams()
    groups: Annotated[dict[str, Annotated[list[str], Field(min_length=1)]], Field(min_length=1)]

    @field_validator("groups")
    @classmethod
    def _validate_group_names(cls, groups: dict[str, list[str]]) -> dict[str, list[str]]:
        # A name becomes part of a stage's name, a file name and a command.
        for name in groups:
            if not re.fullmatch(r"\w[\w-]{0,99}", name):
                raise ValueError(f"the name {name!r} may only have letters, digits, _ and -")
        if len({name.casefold() for name in groups}) < len(groups):
            raise ValueError("two names differ only in letter case")
        return groups

    @model_validator(mode="after")
    def _validate_method(self) -> Self:
        if self.detect.is_open_world and self.classifier.method != "default":
            raise ValueError("detect.unseen and detect.unknown need classifier.method=default")
        if self.export.onnx and self.classifier.method != "default":
            raise ValueError("export.onnx needs classifier.method=default")
        return self

    @property
    def ignored_classes(self) -> list[str]:
        """The classes that are in no group on purpose."""
        return [*self.data.ignored_classes, *self.detect.unseen]

    @property
    def settings(self) -> Settings:
        """The sections that are saved with a model."""
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})


def read_params(path: Path) -> Params:
    """Read params.yaml, raising a `SettingsError` that names each invalid key."""
    return Params.parse(read_yaml(path), str(path))


def read_yaml(path: Path) -> Any:
    """Parse with DVC's own parser, so that both read the same values. Comments are preserved."""
    yaml = YAML()
    yaml.preserve_quotes = True
    try:
        return yaml.load(path.read_text("utf-8-sig"))
    except (YAMLError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path}: {error}") from error


def write_yaml(path: Path, document: Any) -> None:
    """Replace a file with an edited result of `read_yaml`."""
    content, yaml = io.BytesIO(), YAML()
    yaml.width = 100
    yaml.dump(document, content)
    write_bytes(path, content.getvalue())


def _is_held_out(sample: Sample) -> bool:
    return int(sample.digest, 16) % HOLDOUT_MODULUS == 0

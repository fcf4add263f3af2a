"""The manifest, model.json: its schema, its checksum, and the migration of older versions."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from ciod.errors import ModelError, SettingsError
from ciod.model.calibration import Calibration
from ciod.model.class_table import ClassTable
from ciod.model.fit_cache import Total
from ciod.model.groups import Group
from ciod.model.parameters import FittedParameters
from ciod.model.state import Model
from ciod.model.tensor_file import TensorFile
from ciod.runtime.hashing import hash_json
from ciod.settings import Settings, StrictModel

MANIFEST = "model.json"
FORMAT = "ciod model"
FORMAT_VERSION = 3


def _migrate_format_1(body: dict[str, Any]) -> dict[str, Any]:
    """In format 1, every group has its model's input size and one view, and ids are sorted."""
    backbone = body["settings"]["backbone"]
    plan = {"version": 1, "view_count": 1} | {
        key: backbone[key] for key in ("min_side", "max_side")
    }
    return body | {
        "groups": [group | {"plan": plan} for group in body["groups"]],
        "class_ids": {
            "names": sorted({name for group in body["groups"] for name in group["boxes"]})
        },
    }


# The function at key n converts a manifest's `model` object from version n to version n + 1.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: _migrate_format_1,
    2: dict,  # format 3 changes only the files of statistics
}

# Digests and ids become file names.
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
GroupId = Annotated[str, Field(pattern="^[0-9a-f]{24}$")]


class FileReference(StrictModel):
    """A tensor file that is stored beside the manifest. The aliases are the stored keys."""

    digest: Sha256 = Field(alias="digest")
    size: int = Field(alias="size")

    @classmethod
    def from_tensor_file(cls, file: TensorFile) -> Self:
        """Describe `file` without its content."""
        return cls(digest=file.digest, size=file.size)

    @property
    def name(self) -> str:
        """The file's name, which its content determines."""
        return f"{self.digest}.safetensors"

    def to_tensor_file(self, content: bytes | Path) -> TensorFile:
        """Attach the content, or the path that it will be read from."""
        return TensorFile(self.digest, self.size, content)


class TotalReference(StrictModel):
    """A `Total` without its content. The aliases are the stored keys."""

    group_keys: dict[str, str] = Field(alias="groups")
    file: FileReference = Field(alias="file")


class Manifest(StrictModel):
    """A `Model` with references in place of its arrays. The aliases are the stored keys."""

    settings: Settings = Field(alias="settings")
    backbone_digest: str | None = Field(alias="backbone_digest")
    groups: list[Group] = Field(alias="groups")
    statistics: dict[GroupId, FileReference] = Field(alias="sums")
    fitted: FileReference | None = Field(alias="fitted")
    class_table: ClassTable = Field(default=ClassTable(), alias="class_ids")
    calibration: Calibration | None = Field(default=None, alias="calibration")
    total: TotalReference | None = Field(default=None, alias="total")

    def to_model(
        self,
        statistics: Mapping[str, TensorFile],
        fitted: TensorFile | None,
        total: Total | None = None,
    ) -> Model:
        """Build the model. `fitted` is read now, and the other files on demand."""
        parameters = FittedParameters.from_arrays(fitted.read_arrays()) if fitted else None
        return Model(
            self.settings,
            self.backbone_digest,
            self.groups,
            statistics,
            parameters,
            self.class_table,
            self.calibration,
            total,
        )


def serialize_model(model: Model) -> tuple[bytes, dict[str, TensorFile]]:
    """Return the content of the manifest, and the tensor files that it refers to by file name."""
    fitted = TensorFile.from_arrays(model.fitted.to_arrays()) if model.fitted else None
    describe_file = FileReference.from_tensor_file
    total = model.total
    body = Manifest(
        settings=model.settings,
        backbone_digest=model.backbone_digest,
        groups=list(model.groups),
        sums={group_id: describe_file(file) for group_id, file in model.statistics.items()},
        fitted=describe_file(fitted) if fitted else None,
        class_ids=model.class_table,
        calibration=model.calibration,
        total=TotalReference(groups=dict(total.group_keys), file=describe_file(total.file))
        if total
        else None,
    ).model_dump()
    document = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "checksum": hash_json(body),
        "model": body,
    }
    files = filter(None, [*model.statistics.values(), fitted, total.file if total else None])
    return json.dumps(document).encode(), {describe_file(file).name: file for file in files}


def parse_manifest(content: bytes, model_path: Path) -> Manifest:
    """Verify a manifest, and migrate it to the current version.

    Args:
        content: The bytes of model.json.
        model_path: The model or export, for messages.

    Raises:
        ModelError: The manifest is from a newer release, or does not follow the schema.
        ValueError, LookupError, TypeError: `content` is damaged, or is not a manifest.
    """
    document = json.loads(content)
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r}")
    if (version := document["version"]) > FORMAT_VERSION:
        raise ModelError(
            f"{model_path} is from a newer ciod: its format version is {version}, and this one "
            f"reads up to {FORMAT_VERSION}. Upgrade ciod."
        )
    body = document["model"]
    if document["checksum"] != hash_json(body):
        raise ValueError(f"{MANIFEST} does not match its checksum")
    for source_version in range(version, FORMAT_VERSION):
        body = MIGRATIONS[source_version](body)
    try:
        return Manifest.parse(body, str(model_path))
    except SettingsError as error:
        raise ModelError(error) from None

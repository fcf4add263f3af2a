"""`ciod init`: point a project at a data set, and create the project first if there is none."""

import itertools
import logging
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from ciod.datasets import LabelFrame, load_dataset
from ciod.errors import CiodError, DatasetError
from ciod.project import paths, template
from ciod.project.grouping import GroupOptions, count_class_images
from ciod.project.new_classes import exclude_classes
from ciod.project.params import DataParams, Params, read_yaml, write_yaml
from ciod.runtime.filesystem import write_bytes
from ciod.settings import Settings

log = logging.getLogger(__name__)


def init_project(
    root_directory: Path,
    dataset_path: Path | None,
    options: GroupOptions,
    overrides: Mapping[str, Any],
    label_frame: LabelFrame | None = None,
    image_directory: Path | None = None,
) -> bool:
    """Write the data set, the groups and some settings into a project's params.yaml.

    A project keeps its groups and gains the new classes, unless `options` ask for other groups, or
    another data set lacks some of their classes.

    Args:
        root_directory: The project. If it has no pipeline, the template is written there first.
        dataset_path: The data set, as the user gave it. None keeps the project's.
        options: How to form the groups.
        overrides: Settings by dotted key.
        label_frame: The value of `data.label_frame`.
        image_directory: The directory of the images, if they are apart from the labels.

    Returns:
        Whether a new project was created.
    """
    Settings().apply_overrides(overrides)  # validates them before anything is written
    version = template.read_interface_version(root_directory)
    previous = None
    if version is not None:
        template.check_interface_version(version)
        previous = _read_previous_params(root_directory)
    kept_data = previous and _keep_data_params(root_directory, previous.data, dataset_path)
    if kept_data:
        data, dataset_path = kept_data, dataset_path or kept_data.locate_dataset(root_directory)
    elif dataset_path:
        data = DataParams(path=_format_dataset_path(dataset_path, root_directory))
    else:
        raise CiodError(f"{root_directory} has no data set yet. Name one: ciod init --data PATH")
    images = image_directory and _format_dataset_path(image_directory, root_directory)
    data = data.model_copy(
        update={"images": images or data.images, "label_frame": label_frame or data.label_frame}
    )
    image_directory = data.locate_images(root_directory)
    dataset = load_dataset(dataset_path, images=image_directory, label_frame=data.label_frame)
    inputs = [dataset.root, *filter(None, [image_directory])]
    _reject_outputs_inside(root_directory, inputs)

    image_counts, appended = count_class_images(data.split_dataset(dataset)[0]), None
    if previous:
        groups = list(previous.groups.values())
        grouped_count = len(image_counts) - len(exclude_classes(image_counts, *groups))
        if kept_data or grouped_count == sum(map(len, groups)):
            appended = options.plan_appended_groups(image_counts, groups, previous.ignored_classes)
    grouping = appended or options.plan_groups(image_counts)
    if not (appended or grouping.groups):
        raise DatasetError(f"{dataset.root}: no class is left to learn.")

    if version is None:
        _create_project(root_directory)
    for location in inputs:
        template.ignore_dataset(root_directory, location)
    params = read_yaml(root_directory / paths.PARAMS)
    values = data.model_dump(exclude={"demo_seed", "ignored_classes"})
    params["data"].update(item for item in values.items() if item not in params["data"].items())
    if not appended:
        params["groups"], params["data"]["ignored_classes"] = {}, _create_flow_list([])
    _append_groups(params, *grouping)
    if previous:
        action = "Kept" if appended else "Replaced"
        log.info("%s the project's %d group(s).", action, len(previous.groups))
    for key, value in overrides.items():
        section, name = key.split(".")
        params.setdefault(section, {})[name] = value
    write_yaml(root_directory / paths.PARAMS, params)
    return version is None


def _read_previous_params(root_directory: Path) -> Params | None:
    """Return the sections that `init` reads, or None if the project has no data set or groups."""
    path = root_directory / paths.PARAMS
    content = read_yaml(path)
    sections = {name: content[name] for name in ("data", "detect", "groups") if content.get(name)}
    has_groups = "groups" in sections and sections.get("data", {}).get("path")
    return Params.parse(sections, str(path)) if has_groups else None


def _keep_data_params(
    root_directory: Path, data: DataParams, dataset_path: Path | None
) -> DataParams | None:
    """Return `data`, unless `dataset_path` is another data set."""
    location = data.locate_dataset(root_directory).resolve()
    return data if not dataset_path or dataset_path.expanduser().resolve() == location else None


def _reject_outputs_inside(root_directory: Path, inputs: Sequence[Path]) -> None:
    outputs = ((root_directory / name).resolve() for name in (paths.DATA, paths.REPORTS))
    for output, location in itertools.product(outputs, inputs):
        if output.is_relative_to(location.resolve()):
            raise CiodError(
                f"The pipeline in {root_directory} would write inside the data set {location}. "
                "Give it a directory of its own: ciod init DIR --data PATH"
            )


def _append_groups(params: Any, groups: list[list[str]], ignored_classes: list[str]) -> None:
    used_names = {name.casefold() for name in params["groups"]}
    names = (f"g{step}" for step in itertools.count(len(used_names) + 1))
    for classes in groups:
        name = next(name for name in names if name not in used_names)
        params["groups"][name] = _create_flow_list(classes)
        if used_names:
            log.info("Appending the group %s: %s", name, ", ".join(classes))
    if ignored_classes:
        listed_classes = params["data"].get("ignored_classes") or []
        params["data"]["ignored_classes"] = _create_flow_list([*listed_classes, *ignored_classes])


def _create_project(root_directory: Path) -> None:
    files = template.read_template(with_studies=False)
    names = [paths.PIPELINE, *(file for file in files if not file.is_relative_to(paths.PIPELINE))]
    if existing := [name.as_posix() for name in names if (root_directory / name).exists()]:
        raise CiodError(
            f"{root_directory} already has its own {', '.join(existing)}. Use an empty directory."
        )
    root_directory.mkdir(parents=True, exist_ok=True)
    if not (root_directory / ".git").exists():
        result = subprocess.run(
            ["git", "init", "--quiet"], cwd=root_directory, capture_output=True, text=True
        )
        if result.returncode:
            raise CiodError(f"{root_directory}: `git init` failed: {result.stderr.strip()}")
    for file, content in files.items():
        write_bytes(root_directory / file, content)
    template.ignore_plots(root_directory)


def _format_dataset_path(path: Path, root_directory: Path) -> str:
    """Keep a relative path relative, so that it is valid in a teammate's clone."""
    path = path.expanduser()
    if not path.is_absolute():
        path = Path(os.path.relpath(path, root_directory.resolve()))
    return path.as_posix()


def _create_flow_list(names: list[str]) -> CommentedSeq:
    # Quoted, a name such as `no` or `1` is a string to every YAML parser.
    sequence = CommentedSeq(map(DoubleQuotedScalarString, names))
    sequence.fa.set_flow_style()
    return sequence

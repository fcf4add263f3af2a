"""A DVC project for tests, driven through the commands that a user runs."""

import json
import re
import shutil
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml import YAML

from ciod.project.stages.index import write_dependencies
from ciod.project.workspace import load_workspace
from tests.support import NARROW_CONFIG, run_command

# The stages' equivalent of the fixture `narrow_heads`, for the project's own pipeline/__init__.py.
NARROW_HEADS_SOURCE = f"""
from ciod.methods.ridge.config import *
RIDGE_CONFIG.set({NARROW_CONFIG!r})
"""


@dataclass
class Project:
    directory: Path

    @classmethod
    def create(cls, directory, dataset_path, protocol, overrides, *, narrow_heads=False):
        options = ["--groups", protocol] if protocol else []
        run_command("ciod", "init", directory, "--data", dataset_path, *options)
        project = cls(directory)
        project.set_params(overrides)
        project.configure_git()
        if narrow_heads:
            with (directory / "pipeline/__init__.py").open("a") as file:
                file.write(NARROW_HEADS_SOURCE)
        return project

    def copy_to(self, directory):
        return Project(shutil.copytree(self.directory, directory))

    def configure_git(self):
        with (self.directory / ".git/config").open("a") as file:
            file.write("[user]\nname = Test\nemail = test@example.com\n")

    def set_params(self, values):
        """Set values by dotted key. `...` deletes a key."""
        params = YAML().load(self.directory / "params.yaml")
        for key, value in values.items():
            section, name = key.split(".", 1)
            params.setdefault(section, {})[name] = value
            if value is ...:
                del params[section][name]
        YAML().dump(params, self.directory / "params.yaml")

    def run_git(self, *arguments):
        return run_command("git", *arguments, cwd=self.directory)

    def commit(self):
        self.run_git("add", "--all")
        self.run_git("commit", "--message", "Work")

    def run_dvc(self, *arguments, **options):
        """The result also has the `stages` that ran, and the images' `computed_count`."""
        result = run_command("dvc", *arguments, cwd=self.directory, **options)
        result.stages = set(re.findall(r"Running stage '(.+)'", result.output))
        # `index` always runs, and `pictures` whenever this machine's pictures are out of date.
        result.stages -= {"index", "pictures"}
        counts = re.findall(r"(?:features|proposals|view-\d+): (\d+) images", result.output)
        result.computed_count = sum(map(int, counts))
        return result

    def run_index_in_process(self):
        with chdir(self.directory):
            write_dependencies(load_workspace())

    def read_files(self, pattern="**/*"):
        files = filter(Path.is_file, self.directory.glob(pattern))
        return {file.relative_to(self.directory).as_posix(): file.read_bytes() for file in files}

    @property
    def metrics(self):
        return json.loads((self.directory / "reports/metrics.json").read_text())

import shutil
import sys
from typing import NamedTuple

import pytest

from ciod import Detector
from ciod.cli import main


class CommandResult(NamedTuple):
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path, narrow_heads):
    """Run `ciod` in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run_arguments(*arguments, expect_success=True):
        monkeypatch.setattr(sys, "argv", ["ciod", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        stderr += str(exit_info.value.code or "")
        assert (not exit_info.value.code) == expect_success, stderr
        return CommandResult(stdout, stderr)

    return run_arguments


@pytest.fixture
def model_path(tiny_settings, shapes_dataset, narrow_heads, tmp_path, tmp_path_factory):
    """A model whose group `first` has red and green. It is learned once, and copied."""
    template_path = tmp_path_factory.getbasetemp() / "cli-model"
    if not template_path.exists():
        detector = Detector(settings=tiny_settings)
        detector.learn(shapes_dataset, classes=["red", "green"], group="first").save(template_path)
    return shutil.copytree(template_path, tmp_path / "model")

import tarfile
from pathlib import Path

import pytest

collect_ignore = ["record_release.py", "record_format_2.py"]  # they import older versions of ciod


@pytest.fixture
def release(tmp_path, monkeypatch):
    """The files that release 0.1.0 wrote, unpacked into the working directory."""
    with tarfile.open(Path(__file__).with_name("release-0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path

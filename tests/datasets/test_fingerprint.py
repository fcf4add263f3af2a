import os

import pytest

from ciod.datasets import fingerprint_directory, read_dataset
from tests.support import write_shapes


def rewrite_keeping_size_and_time(file):
    before = file.stat()
    file.write_text(file.read_text().replace("0 ", "1 ", 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        rewrite_keeping_size_and_time,
        lambda file: file.unlink(),
        lambda file: file.rename(file.with_stem("other")),
        lambda file: file.with_stem("new").touch(),
    ],
)
def test_any_change_shows(tmp_path, change):
    (write_shapes(tmp_path) / "loop").symlink_to(tmp_path)
    before = fingerprint_directory(tmp_path)
    assert fingerprint_directory(tmp_path) == before
    change(tmp_path / "train/labels/0.txt")
    assert fingerprint_directory(tmp_path) != before


def test_a_set_knows_whether_its_directory_holds_all_of_it(tmp_path):
    data = write_shapes(tmp_path / "set")
    assert read_dataset(data).self_contained
    (tmp_path / "train.txt").write_text(str(data / "train/images/0.png"))
    (data / "data.yaml").write_text(f"train: {tmp_path / 'train.txt'}\nnames: [a, b]")
    assert not read_dataset(data).self_contained

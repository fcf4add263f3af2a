import zipfile

import pytest

from ciod.datasets import read_dataset
from ciod.errors import DatasetError
from tests.datasets.builders import CAT, IMAGE, YOLO, get_boxes, write_files


def write_archive(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return path


@pytest.fixture
def entries(tmp_path):
    image = (write_files(tmp_path / "source", {"1.png": IMAGE}) / "1.png").read_bytes()
    files = {"é.png": image, "é.txt": YOLO, "classes.txt": "cat", "val.txt": "é.png"}
    return [(f"pets\\{name}", content) for name, content in files.items()]


def test_an_archive_of_a_directory_is_read_and_named_in_messages(tmp_path, entries):
    archive = write_archive(tmp_path / "a.zip", [*entries, ("__MACOSX/pets/._é.png", "")])
    assert get_boxes(read_dataset(archive).get_validation_samples()[0]) == [CAT]
    write_archive(archive, [*entries[:1], ("pets/é.txt", "0 1 x")])
    with pytest.raises(DatasetError, match=r"a\.zip/é\.txt:1: expected"):
        read_dataset(archive)


def test_an_archive_is_extracted_once_beside_the_cache_file(tmp_path, entries):
    archive, cache_file = write_archive(tmp_path / "a.zip", entries), tmp_path / "cache/images.json"
    (first,) = read_dataset(archive, cache_file=cache_file).get_validation_samples()
    inode = first.path.stat().st_ino
    (second,) = read_dataset(archive, cache_file=cache_file).get_validation_samples()
    assert (second.path.stat().st_ino, first.path.is_relative_to(cache_file.parent)) == (
        inode,
        True,
    )
    read_dataset(write_archive(archive, entries[:3]), cache_file=cache_file)
    assert not first.path.exists()


LINK = zipfile.ZipInfo("link")
LINK.external_attr = 0o120777 << 16


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../outside.txt", "outside the archive"),
        ("a\\..\\..\\outside.txt", "outside the archive"),
        ("/outside.txt", "outside the archive"),
        ("C:\\outside.txt", "outside the archive"),
        ("a/" * 40 + "b", "limit of 32 levels"),
        ("a" * 300, "cannot be extracted"),
        (LINK, "symbolic link"),
        ("pets/é.txt", "two entries conflict at pets/é.txt"),
        ("pets/é.txt/a", "two entries conflict"),
    ],
)
def test_invalid_entries_are_refused_and_leave_nothing(tmp_path, entries, name, message):
    archive = write_archive(tmp_path / "a.zip", [*entries, (name, "x")])
    with pytest.raises(DatasetError, match=rf"a\.zip: .*{message}"):
        read_dataset(archive, cache_file=tmp_path / "cache/images.json")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_ENTRY_COUNT", 3), ("MAX_TOTAL_BYTES", 10**6), ("_MIN_CHECKED_BYTES", 0)],
)
def test_size_limits(tmp_path, monkeypatch, entries, limit, value):
    monkeypatch.setattr(f"ciod.datasets.files.archive.{limit}", value)
    with pytest.raises(DatasetError, match="over the limit"):
        read_dataset(write_archive(tmp_path / "a.zip", [*entries, ("zeros", bytes(10**7))]))


def test_a_truncated_archive_is_refused(tmp_path, entries):
    archive = write_archive(tmp_path / "a.zip", entries)
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(DatasetError, match=r"a\.zip: cannot be extracted"):
        read_dataset(archive)

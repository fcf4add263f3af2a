import errno
import json
import os
import pickle
import shutil
from itertools import count
from pathlib import Path

import pytest

from ciod import ModelError
from ciod.model.storage import read_model, write_export, write_model
from ciod.model.transaction import open_transaction
from tests.model.builders import create_model


def commit_model(model, path):
    with open_transaction(path, create=True) as transaction:
        transaction.commit(model, lambda: model)


def read_group_names(path):
    """The names of a model's groups, decoded from their verified statistics."""
    model = read_model(path, verify=True)
    assert not model.fitted or model.fitted.heads["head"].shape == (9, len(model.groups))
    return "".join(chr(model.statistics[group.id].read_arrays()["x"][0]) for group in model.groups)


def list_stored_statistics(path):
    """The names of the groups whose statistics are in the directory, referenced or not."""
    model = create_model("abcd")
    return "".join(
        group.name
        for group in model.groups
        if (path / f"{model.statistics[group.id].digest}.safetensors").exists()
    )


@pytest.fixture
def model_path(tmp_path):
    write_model(create_model("ab"), tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def commit_with_snapshots(tmp_path, monkeypatch):
    """Commit a model, and return a copy of each state that a kill could leave, and the last."""

    def commit(old_names, new_names):
        (path := tmp_path / "live/model").parent.mkdir()
        if old_names:
            write_model(create_model(old_names), path)
        snapshots = []

        def wrap_operation(operation):
            def snapshot_and_call(*arguments, **options):
                snapshots.append(shutil.copytree(path.parent, tmp_path / str(len(snapshots))))
                return operation(*arguments, **options)

            return snapshot_and_call

        with monkeypatch.context() as patch:
            patch.setattr(Path, "touch", wrap_operation(Path.touch))
            for name in ("unlink", "replace", "fsync"):
                patch.setattr(os, name, wrap_operation(getattr(os, name)))
            commit_model(create_model(new_names), path)
        return [*(snapshot / "model" for snapshot in snapshots), path]

    return commit


def test_rewriting_leaves_only_the_referenced_files(model_path):
    write_model(create_model("bc"), model_path)
    assert read_group_names(model_path) == "bc"
    assert sorted(file.suffix for file in model_path.iterdir()) == [".json", *[".safetensors"] * 3]


@pytest.mark.parametrize(
    ("old_names", "new_names"),
    [(None, "bc"), ("ab", "bc"), ("abc", "ac"), ("abc", "a"), ("ab", "")],
)
def test_a_kill_leaves_the_old_model_or_the_new(commit_with_snapshots, old_names, new_names):
    observed = set()
    for path in commit_with_snapshots(old_names, new_names):
        names = read_group_names(path) if path.exists() else None
        observed.add(names)
        with open_transaction(path, create=True):  # the next writer deletes the leftovers
            pass
        assert list(path.parent.iterdir()) == [path] * (names is not None)
        if names is not None:
            body = json.loads((path / "model.json").read_text())["model"]
            assert "".join(group["name"] for group in body["groups"]) == names
            assert list_stored_statistics(path) == names
            assert {file.suffix for file in path.iterdir()} <= {".json", ".safetensors"}
    assert observed == {old_names, new_names}


def test_a_removed_group_never_has_statistics_on_disk(commit_with_snapshots):
    for path in commit_with_snapshots("abc", "ac"):
        assert list_stored_statistics(path) == read_group_names(path)


@pytest.mark.parametrize("writable_file_count", range(4))
def test_a_full_disk_leaves_the_old_model(model_path, monkeypatch, writable_file_count):
    expected_paths, file_numbers = sorted(model_path.iterdir()), count()

    def fsync(_):
        if next(file_numbers) == writable_file_count:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=str(model_path)):
        write_model(create_model("cd"), model_path)
    assert (read_group_names(model_path), sorted(model_path.iterdir())) == ("ab", expected_paths)


@pytest.mark.parametrize("damage", ["flip", "truncate", "empty", "delete"])
def test_damage_to_any_file_is_reported(model_path, tmp_path, damage):
    for name in [file.name for file in model_path.iterdir()]:
        copy = shutil.copytree(model_path, tmp_path / "copies" / name)
        content = bytearray((copy / name).read_bytes())
        content[-20] ^= 1
        (copy / name).write_bytes({"flip": content, "truncate": content[:50]}.get(damage, b""))
        if damage == "delete":
            (copy / name).unlink()
        with pytest.raises(ModelError, match=rf"{copy}.* (is damaged|is not a ciod model)"):
            read_model(copy, verify=True)


def test_any_flipped_byte_of_an_export_is_rejected_or_harmless(tmp_path):
    write_export(create_model("ab"), path := tmp_path / "export")
    original, rejected_count = path.read_bytes(), 0
    for offset in range(0, len(original), 3):
        content = bytearray(original)
        content[offset] ^= 0x41
        path.write_bytes(content)
        try:
            model = read_model(path)
        except ModelError:
            rejected_count += 1
        else:
            assert model.groups == create_model("ab").groups
            assert (model.fitted.heads["head"] == 1).all()
    assert rejected_count > len(original) / 4


def test_other_files_are_neither_opened_nor_overwritten(tmp_path):
    (path := tmp_path / "model.pt").write_bytes(pickle.dumps({}))
    with pytest.raises(ModelError, match="not a ciod model"):
        read_model(path)
    with pytest.raises(ModelError, match="not an export"):
        write_export(create_model("a"), path)
    assert path.read_bytes() == pickle.dumps({})

import json
from pathlib import Path

import pytest

from ciod import ModelError
from ciod.model import manifest
from ciod.model.manifest import parse_manifest, serialize_model
from ciod.runtime.hashing import hash_json
from tests.model.builders import create_model


def test_a_newer_version_asks_for_an_upgrade():
    document = {"format": "ciod model", "version": manifest.FORMAT_VERSION + 1}
    with pytest.raises(ModelError, match="newer ciod"):
        parse_manifest(json.dumps(document).encode(), Path("model"))


def test_each_older_version_has_a_migration():
    assert sorted(manifest.MIGRATIONS) == list(range(1, manifest.FORMAT_VERSION))


def test_migrations_run_in_order_from_the_stored_version(monkeypatch):
    content, _ = serialize_model(create_model("a"))
    stored_version = manifest.FORMAT_VERSION

    def create_migration(suffix):
        return lambda body: body | {"backbone_digest": body["backbone_digest"] + suffix}

    migrations = {stored_version + offset: create_migration(f" {offset}") for offset in (1, 0, -1)}
    monkeypatch.setattr(manifest, "MIGRATIONS", migrations)
    monkeypatch.setattr(manifest, "FORMAT_VERSION", stored_version + 2)
    assert parse_manifest(content, Path("model")).backbone_digest == "digest 0 1"


@pytest.mark.parametrize(
    "sums", [{"../id": {"digest": "0" * 64, "size": 1}}, {"0" * 24: {"digest": "../x", "size": 1}}]
)
def test_names_outside_the_directory_are_rejected(sums):
    document = json.loads(serialize_model(create_model("a"))[0])
    document["model"]["sums"] = sums
    document["checksum"] = hash_json(document["model"])
    with pytest.raises(ModelError, match="should match pattern"):
        parse_manifest(json.dumps(document).encode(), Path("model"))

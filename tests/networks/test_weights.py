import hashlib
import json
import shutil

import pytest
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import Dinov2Config

from ciod import CiodError, Detector
from ciod.backbones.architecture import DINOV2_DEFAULTS
from ciod.backbones.backbone import Backbone
from ciod.network_registry import TRANSFORMERS_FILES
from ciod.networks import hub
from ciod.networks.weights import Weights, is_same_weights
from ciod.settings import BackboneSettings

REPOSITORY_NAME = "facebook/dinov2-small"


@pytest.fixture
def weights_directory(tiny_settings, tmp_path):
    return shutil.copytree(tiny_settings["backbone.weights"], tmp_path / "weights")


def get_digest(directory):
    return Backbone(BackboneSettings(weights=str(directory))).weights_digest


def edit_config(directory, **values):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def edit_tensors(directory, factor, **metadata):
    path = directory / "model.safetensors"
    save_file({key: factor * value for key, value in load_file(path).items()}, path, metadata)


def test_a_model_opens_after_edits_that_leave_the_output(
    weights_directory, tiny_settings, shapes_dataset, tmp_path, narrow_heads
):
    settings = tiny_settings | {"backbone.weights": str(weights_directory)}
    detector = Detector(settings=settings).learn(shapes_dataset, classes=["red"])
    detector.save(tmp_path / "model")
    image = Image.open(shapes_dataset / "val/images/100.png")
    expected = detector.detect(image, min_score=0).scores.tolist()
    edit_config(weights_directory, transformers_version="9", drop_path_rate=0.1, note="new")
    edit_tensors(weights_directory, 1, format="pt", author="someone")
    assert Detector.load(tmp_path / "model").detect(image, min_score=0).scores.tolist() == expected


@pytest.mark.parametrize(
    "edit",
    [
        lambda directory: edit_config(directory, num_attention_heads=4),
        lambda directory: edit_config(directory, layer_norm_eps=0.1),
        lambda directory: edit_config(directory, hidden_act="relu"),
        lambda directory: edit_tensors(directory, 2),
    ],
)
def test_the_digest_follows_edits_that_change_the_output(weights_directory, edit):
    original_digest = get_digest(weights_directory)
    edit(weights_directory)
    assert not is_same_weights(original_digest, get_digest(weights_directory))


def test_the_dinov2_defaults_are_those_of_transformers():
    assert DINOV2_DEFAULTS.items() <= Dinov2Config().to_dict().items()


@pytest.mark.parametrize("file_name", TRANSFORMERS_FILES)
@pytest.mark.parametrize("content", [b"", b"[1]", b"\xff" * 50])
def test_an_invalid_file_is_named(weights_directory, file_name, content):
    (weights_directory / file_name).write_bytes(content)
    with pytest.raises(CiodError, match=f"{file_name} is not a"):
        get_digest(weights_directory)


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Replace the hub by one whose files hold their revision, and list what it serves."""
    requests, root = [], tmp_path / "hub" / f"models--{REPOSITORY_NAME.replace('/', '--')}"

    def download(repository, name, revision, force_download=False):
        requests.append((name, revision))
        content = revision.encode()
        git_id = hashlib.sha1(b"blob 40\0" + content)
        blob = root / (git_id if name.endswith(".json") else hashlib.sha256(content)).hexdigest()
        path = root / "snapshots" / revision / name
        path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(content)
        path.unlink(missing_ok=True)
        path.symlink_to(blob)
        return str(path)

    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return requests


@pytest.mark.parametrize("suffix", ["", "@" + "a" * 40])
def test_the_pinned_revision_is_downloaded_once(downloads, suffix):
    for _ in range(2):
        Weights(REPOSITORY_NAME + suffix, TRANSFORMERS_FILES, "backbone.weights")
    revision = suffix[1:] or hub.PINNED_REVISIONS[REPOSITORY_NAME]
    assert downloads == [(name, revision) for name in TRANSFORMERS_FILES]


@pytest.mark.parametrize("file_name", TRANSFORMERS_FILES)
def test_a_corrupt_download_is_replaced(downloads, file_name):
    weights = Weights(REPOSITORY_NAME, TRANSFORMERS_FILES, "backbone.weights")
    (weights.directory / file_name).write_bytes(b"corrupt")
    assert Weights(REPOSITORY_NAME, TRANSFORMERS_FILES, "backbone.weights").digest == weights.digest
    assert [name for name, _ in downloads[2:]] == [file_name]

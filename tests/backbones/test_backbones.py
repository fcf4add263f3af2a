import json
import sys

import numpy as np
import open_clip
import pytest
import torch
from huggingface_hub.constants import HF_HUB_CACHE
from PIL import Image
from safetensors.torch import save_file
from transformers import Dinov2Model

from ciod import CiodError
from ciod.backbones.backbone import Backbone
from ciod.datasets import read_dataset
from ciod.media.images import load_image
from ciod.networks import backends
from ciod.networks.crop_weights import locate_crop_weights
from ciod.networks.modules import FromPixels, Normalize
from ciod.proposals.proposer import Proposer
from ciod.settings import BackboneSettings, CropSettings, ProposalSettings, Settings
from ciod.store.artifact_store import ArtifactStore
from tests.support import run_command, save_tiny_dinov2

VISION_CONFIGS = {
    "clip_resnet": {"image_size": 64, "layers": [1, 1, 1, 1], "width": 8, "head_width": 8},
    "clip_vit": {"image_size": 64, "layers": 2, "width": 32, "head_width": 16, "patch_size": 16},
}


def create_noise_image(width, height):
    return Image.fromarray(np.random.RandomState(0).randint(0, 255, (height, width, 3), np.uint8))


def create_input_batch(backbone, image):
    return Normalize()(torch.tensor(backbone.preprocess_image(image)).permute(2, 0, 1)[None] / 255)


def compute_mean_cosine(tokens, expected):
    actual = torch.tensor(tokens).float().flatten(0, 1)
    return torch.cosine_similarity(actual, expected.reshape(actual.shape)).mean()


@torch.no_grad()
def run_reference_dinov2(backbone, image):
    model = Dinov2Model.from_pretrained(backbone.weights.directory)
    states = model(create_input_batch(backbone, image), output_hidden_states=True).hidden_states
    selected_states = states[-1], states[model.config.num_hidden_layers * 3 // 4]
    return torch.cat([model.layernorm(state) for state in selected_states], -1)[0, 1:]


@pytest.mark.parametrize(("name", "shape"), [("000007", (25, 37)), ("cropped", (37, 18))])
def test_real_dinov2_agrees_with_transformers(real_data, each_backend, name, shape):
    image = load_image(real_data / "voc2007/JPEGImages/000007.jpg")
    image = image.crop((200, 0, 360, 333)) if name == "cropped" else image
    backbone = Backbone(BackboneSettings())
    tokens = backbone(image)
    assert (tokens.shape, tokens.dtype) == ((*shape, 768), np.float16)
    assert tokens.nbytes == backbone.estimate_stored_bytes(*image.size)
    assert compute_mean_cosine(tokens, run_reference_dinov2(backbone, image)) >= 0.999


@pytest.mark.parametrize("swiglu", [False, True])
def test_other_dinov2_shapes_agree_with_transformers(tmp_path, swiglu):
    save_tiny_dinov2(tmp_path, use_swiglu_ffn=swiglu, layerscale_value=3.0, initializer_range=0.3)
    backbone = Backbone(BackboneSettings(weights=str(tmp_path), min_side=70, max_side=140))
    assert (
        compute_mean_cosine(
            backbone(create_noise_image(400, 90)),
            run_reference_dinov2(backbone, create_noise_image(400, 90)),
        )
        >= 0.995
    )
    assert backbone(create_noise_image(1, 5000)).shape == (10, 1, 32)
    for image in (create_noise_image(500, 10), create_noise_image(10, 500)):
        assert compute_mean_cosine(backbone(image), run_reference_dinov2(backbone, image)) >= 0.995


@pytest.mark.parametrize("name", VISION_CONFIGS)
def test_clip_agrees_with_open_clip(tmp_path, each_backend, name):
    torch.manual_seed(0)
    text = {"vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    config = {
        "embed_dim": 8,
        "quick_gelu": True,
        "vision_cfg": VISION_CONFIGS[name],
        "text_cfg": text,
    }
    model = open_clip.CLIP(**config).eval()
    save_file(model.state_dict(), tmp_path / "open_clip_model.safetensors")
    preprocess = {key: getattr(Normalize(), key).flatten().tolist() for key in ("mean", "std")}
    (tmp_path / "open_clip_config.json").write_text(
        json.dumps({"model_cfg": config, "preprocess_cfg": preprocess})
    )
    backbone = Backbone(
        BackboneSettings(name=name, weights=str(tmp_path), min_side=64, max_side=128)
    )
    (expected,) = model.visual.forward_intermediates(
        create_input_batch(backbone, create_noise_image(64, 64)),
        indices=1,
        intermediates_only=True,
        normalize_intermediates=True,
    )["image_intermediates"]
    assert (
        compute_mean_cosine(backbone(create_noise_image(64, 64)), expected.permute(0, 2, 3, 1))
        >= 0.999
    )
    assert backbone(create_noise_image(256, 64)).nbytes == backbone.estimate_stored_bytes(256, 64)
    assert backbone(create_noise_image(256, 64)).shape[:2] == (
        32 // backbone.stride,
        128 // backbone.stride,
    )
    # The graph is exported at one size, and must hold for a map of one row or one column.
    module = FromPixels(backbone.network.create_module()).eval()
    for image in (create_noise_image(500, 10), create_noise_image(10, 500)):
        (expected,) = module(torch.tensor(backbone.preprocess_image(image))[None])
        assert compute_mean_cosine(backbone(image), expected.float()) >= 0.999


def test_the_fingerprint_follows_weights_and_preprocessing_but_not_paths(tmp_path):
    def compute_fingerprint(directory_name, seed=0, **settings):
        weights = str(save_tiny_dinov2(tmp_path / directory_name, seed))
        return Backbone(BackboneSettings(weights=weights, **settings)).fingerprint

    assert compute_fingerprint("a") == compute_fingerprint("b")
    assert (
        len(
            {
                compute_fingerprint("a"),
                compute_fingerprint("a", seed=1),
                compute_fingerprint("a", max_side=700),
            }
        )
        == 3
    )


def test_another_backend_reuses_the_stored_maps(
    tiny_settings, shapes_dataset, tmp_path, monkeypatch, caplog
):
    caplog.set_level("INFO")
    settings = Settings().apply_overrides(tiny_settings).backbone
    samples = read_dataset(shapes_dataset).get_train_samples()
    ArtifactStore(tmp_path / "store").extract(Backbone(settings), samples[:9], tmp_path / "out")
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.setattr(backends, "_BACKEND_CACHE", backends.BackendCache())
    ArtifactStore(tmp_path / "store").extract(Backbone(settings), samples, tmp_path / "out")
    assert "3 images computed, 9 reused" in caplog.text


def test_pickled_weights_are_not_opened(tmp_path):
    (save_tiny_dinov2(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(
        CiodError, match=r"backbone.weights needs a directory with model.safetensors"
    ):
        Backbone(BackboneSettings(weights=str(tmp_path)))


def test_weights_of_another_network_are_rejected(tmp_path):
    save_file({"other": torch.ones(1)}, save_tiny_dinov2(tmp_path) / "model.safetensors")
    with pytest.raises(CiodError, match="does not hold the weights of a Dinov2Model"):
        Backbone(BackboneSettings(weights=str(tmp_path)))(create_noise_image(50, 50))


def test_a_failed_download_names_the_model_and_the_parameter(tmp_path, shapes_dataset):
    result = run_command(
        "ciod",
        "learn",
        tmp_path / "m",
        shapes_dataset,
        expect_success=False,
        HF_HOME=tmp_path,
        HF_HUB_OFFLINE=1,
    )
    assert "facebook/dinov2-small" in result.stderr
    assert "backbone.weights" in result.stderr


OFFLINE_SCRIPT = """
import os, sys
def exit_on_network_access(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "os.fork"):
        print(event, arguments, flush=True)
        os._exit(1)
sys.addaudithook(exit_on_network_access)
from ciod import Detector
data = sys.argv[1]
detector = Detector(settings={"learning.max_views": 1})
print(len(detector.learn(data).detect(data + "/val/images/100.png", min_score=0)))
"""


def test_with_weights_cached_nothing_opens_a_connection(real_data, tmp_path, shapes_dataset):
    Backbone(BackboneSettings()), Proposer(ProposalSettings()), locate_crop_weights(CropSettings())
    # A new home compiles the networks again, and outside CI OpenVINO's telemetry would be on.
    variables = {
        "HOME": tmp_path,
        "XDG_CACHE_HOME": tmp_path,
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "CI": "",
    }
    result = run_command(sys.executable, "-c", OFFLINE_SCRIPT, shapes_dataset, **variables)
    assert int(result.stdout) > 0
    assert "Warning" not in result.stderr
    assert not (tmp_path / "intel").exists()

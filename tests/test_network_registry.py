from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from ciod import CiodError
from ciod.backbones.backbone import Backbone
from ciod.network_registry import (
    BACKBONES,
    CLIP_DENSE,
    PROPOSAL_SOURCES,
    BackboneSpec,
    ProposalSpec,
)
from ciod.networks.hub import PINNED_REVISIONS
from ciod.proposals.proposer import Proposer
from ciod.settings import Settings

MODULE = "tests.networks.small_network"
IMAGE = Image.new("RGB", (128, 64), "red")


@pytest.mark.parametrize(
    "spec",
    [*BACKBONES.values(), CLIP_DENSE, *PROPOSAL_SOURCES.values()],
    ids=lambda spec: spec.module,
)
def test_a_spec_has_a_module_and_a_pinned_revision(spec):
    assert find_spec(spec.module)
    assert spec.default_weights in (None, *PINNED_REVISIONS) or "@" in spec.default_weights


def test_a_module_and_an_entry_add_a_backbone(monkeypatch):
    spec = BackboneSpec(
        "mean", MODULE, None, ("model.safetensors",), stride=8, channel_multiplier=3
    )
    monkeypatch.setitem(BACKBONES, "mean", spec)
    overrides = {"backbone.name": "mean", "backbone.min_side": 64}
    backbone = Backbone(Settings().apply_overrides(overrides).backbone)
    np.testing.assert_allclose(backbone(IMAGE), np.tile([1, 0, 0], (8, 16, 1)), atol=0.01)
    assert backbone(IMAGE).nbytes == backbone.estimate_stored_bytes(*IMAGE.size)


def test_a_module_and_an_entry_add_a_proposal_source(monkeypatch):
    monkeypatch.setitem(PROPOSAL_SOURCES, "fixed", ProposalSpec(MODULE, max_proposals=1))
    settings = Settings().apply_overrides({"proposals.source": "Fixed"})
    assert Proposer(settings.proposals)(IMAGE).tolist() == [[0, 0, 1, 1, 0.5]]


@pytest.mark.parametrize(
    ("key", "valid"), [("backbone.name", "dinov2"), ("proposals.source", "detr")]
)
def test_an_unknown_name_is_rejected_with_the_valid_ones(key, valid):
    with pytest.raises(CiodError, match=f"{key}: .*'{valid}'.* not 'other'"):
        Settings().apply_overrides({key: "other"})

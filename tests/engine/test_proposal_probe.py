"""`proposals.source=auto`, with a stand-in for DETR that finds only red squares."""

import shutil
from contextlib import chdir
from copy import copy

import numpy as np
import pytest

from ciod import Detector
from ciod.model.calibration import SCORE_VERSION, compute_score_key
from ciod.model.class_table import ClassTable
from ciod.network_registry import PROPOSAL_SOURCES, ProposalSpec
from ciod.project import paths
from ciod.project.index_files import read_groups
from ciod.project.stages.index import write_dependencies
from ciod.project.stages.proposals import store_proposals
from ciod.project.workspace import load_workspace
from ciod.runtime.hashing import hash_json
from ciod.settings import Settings
from tests.project.projects import Project

pytestmark = pytest.mark.usefixtures("narrow_heads")

PROPOSAL_CALLS = []


def propose_boxes(pixels, max_proposals):
    PROPOSAL_CALLS.append(pixels.shape)
    rows, columns = np.nonzero((pixels[..., 0] > 200) & (pixels[..., 1:] < 50).all(2))
    if not len(rows):
        return np.zeros((0, 4)), np.zeros(0)
    box = np.array([[columns.min(), rows.min(), columns.max(), rows.max()]])
    return box / np.tile(pixels.shape[1::-1], 2), np.ones(1)


@pytest.fixture
def learn(tiny_settings, shapes_dataset, monkeypatch):
    monkeypatch.setitem(PROPOSAL_SOURCES, "detr", ProposalSpec(__name__))

    def learn_class(class_name, source="auto"):
        detector = Detector(proposals=source, settings=tiny_settings)
        return detector.learn(shapes_dataset, classes=[class_name], group=class_name)

    return learn_class


@pytest.fixture
def detect(shapes_dataset):
    def detect_and_count_calls(detector):
        PROPOSAL_CALLS.clear()
        detections = detector.detect(shapes_dataset / "val/images/100.png", min_score=0)
        return detections, len(PROPOSAL_CALLS)

    return detect_and_count_calls


def test_the_source_runs_only_while_a_group_gains_from_it(learn, detect, tmp_path):
    red, green = learn("red"), learn("green")
    assert detect(red) == (detect(copy(red).configure({"proposals.source": "detr"}))[0], 1)
    assert detect(green) == (detect(copy(green).configure({"proposals.source": "none"}))[0], 0)
    copy(green).merge(red).save(tmp_path / "model")
    merged = Detector.load(tmp_path / "model")
    (first, first_count), (second, second_count) = detect(merged), detect(copy(red).merge(green))
    assert first.to_records("") == second.to_records("")
    assert first_count == second_count == 1
    assert detect(merged.forget("red")) == detect(green)


@pytest.mark.parametrize("source", ["none", "detr"])
def test_another_source_is_not_probed_and_merges_as_undecided(learn, detect, source, monkeypatch):
    monkeypatch.setenv("CIOD_CACHE_GB", "0")
    PROPOSAL_CALLS.clear()
    blue = learn("blue", source)
    assert not PROPOSAL_CALLS
    merged = blue.merge(learn("green"))
    assert merged.settings.proposals.source == "auto"
    assert detect(merged)[1] == 1


def test_auto_and_detr_share_their_weights():
    settings = Settings().apply_overrides({"proposals.weights": "owner/name"})
    assert settings.apply_overrides({"proposals.source": "detr"}).proposals.weights == "owner/name"
    assert settings.apply_overrides({"proposals.source": "rpn"}).proposals.weights is None


def test_the_score_key_of_a_model_with_detr_omits_its_source():
    settings = Settings().apply_overrides({"proposals.source": "detr"})
    assert compute_score_key(settings, [], ClassTable()) == hash_json([SCORE_VERSION, {}, []])


@pytest.mark.usefixtures("learn")
def test_the_pipeline_stores_validation_proposals_only_if_a_group_needs_them(
    tiny_settings, shapes_dataset, tmp_path
):
    def run_stages(class_name):
        project.set_params({"groups.g1": [class_name]})
        PROPOSAL_CALLS.clear()
        with chdir(project.directory):
            write_dependencies(load_workspace())
            store_proposals(load_workspace())
            return read_groups()[0].plan.proposal_source, len(PROPOSAL_CALLS)

    settings = tiny_settings | {"proposals.source": "auto"}
    project = Project.create(tmp_path / "project", shapes_dataset, None, settings)
    assert run_stages("green") == ("none", 6)  # its training images
    for name in (paths.STORE_DIRECTORY, paths.INDEX_CACHE_DIRECTORY):  # as after `dvc pull`
        shutil.rmtree(project.directory / name)
    assert run_stages("green") == ("none", 0)
    assert run_stages("red") == ("detr", 2 + 4)  # its other training images, and the validation's

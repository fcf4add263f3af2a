"""Statistics from a checkpoint have the bits of those computed from nothing."""

import os
from dataclasses import replace

import pytest

from ciod.backbones.backbone import Backbone
from ciod.engine.checkpoint import Checkpoint
from ciod.engine.resuming import KnownImages
from ciod.engine.trainer import Trainer
from ciod.errors import CiodError
from ciod.methods.ridge.config import RIDGE_CONFIG
from ciod.methods.ridge.method import RidgeMethod
from ciod.runtime import reduction
from tests.support import COLORS


@pytest.fixture
def learn(settings, samples, sources, tmp_path, monkeypatch):
    """Learn with a checkpoint, compare with no checkpoint, and return the count of row builds."""
    monkeypatch.setenv("CIOD_WORKERS", "2")
    built_samples, build_rows = [], RidgeMethod.build_rows

    def record_samples(method, class_names, plan, batch, images):
        built_samples.extend(batch)
        return build_rows(method, class_names, plan, batch, images)

    monkeypatch.setattr(RidgeMethod, "build_rows", record_samples)

    def learn_samples(chosen, key="key", known=samples, classes=COLORS):
        trainer = Trainer(settings)
        group, selected = trainer.plan_group("", chosen, classes, Backbone(settings.backbone))
        checkpoint = Checkpoint(tmp_path / "group", key, interval_seconds=0)
        built_samples.clear()
        actual = trainer.learn_group(
            group, selected, sources, checkpoint, KnownImages(known, sources)
        )
        build_count = len(built_samples)
        assert actual.digest == trainer.learn_group(group, selected, sources).digest
        assert len(list(checkpoint.directory.iterdir())) == 1
        return build_count

    return learn_samples


def test_only_new_and_corrected_images_are_computed(learn, samples):
    assert learn(samples[:9]) == 9
    assert learn(samples) == 3 + 1  # one unchanged image is verified
    moved = replace(samples[0], boxes=samples[0].boxes + 0.001)
    assert learn([moved, *samples[1:]]) == 2 + 1
    assert learn(samples[1:]) == 1 + 1
    assert learn(samples[2:], known=samples[2:]) == 10


def test_a_stale_or_damaged_checkpoint_is_replaced(learn, samples, narrow_heads, tmp_path):
    learn(samples[:4])
    assert learn(samples[:4], key="other") == 4
    os.truncate(*(tmp_path / "group").iterdir(), 1000)
    assert learn(samples[:4], key="other") == 4
    sampling = replace(narrow_heads.sampling, random_box_count=31)
    with RIDGE_CONFIG.set(replace(narrow_heads, sampling=sampling)):
        assert learn(samples[:4], key="other") == 1 + 4


def test_a_stratum_that_shrinks_to_rows_is_computed_again(learn, samples):
    def repeat_boxes(sample):
        fields = {name: getattr(sample, name).repeat(70, 0) for name in ("crowd", "difficult")}
        labels = tuple(label for label in sample.labels for _ in range(70))
        return replace(sample, boxes=sample.boxes.repeat(70, 0), labels=labels, **fields)

    labelled = [sample for sample in samples if sample.labels][:4]
    learn([repeat_boxes(labelled[0]), *labelled[1:]])
    assert learn(labelled) == 1 + 2 + 4


def test_interrupted_runs_resume(learn, samples, monkeypatch):
    monkeypatch.setattr(reduction._ThreadReducer, "BATCHES_PER_ROUND", 1)
    monkeypatch.setattr("ciod.engine.accumulation.IMAGES_PER_TASK", 1)
    save_progress = Checkpoint.save_progress

    def save_and_fail(checkpoint, arrays):
        save_progress(checkpoint, arrays)
        raise CiodError("interrupted")

    learn(samples[:3])
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save_progress", save_and_fail)
        for _ in range(3):
            with pytest.raises(CiodError, match="interrupted"):
                learn(samples)
    # Each run saved one round of two images. One image of each of the three files is verified.
    assert learn(samples) == 12 - 3 - 6 + 3

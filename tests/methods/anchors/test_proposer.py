import pytest

from ciod import CiodError, Detector
from tests.project.projects import Project

ANCHORS = {"proposals.source": "anchors", "proposals.boxes": 60}
ANCHORS_AND_PPCA = ANCHORS | {"classifier.method": "dissertation"}
NELDER_MEAD = {"anchors.strategy": "nelder_mead"}
AS_WRITTEN = {"anchors.padding": True, "anchors.selection": "dissertation"}


@pytest.mark.parametrize(
    "overrides",
    [{"anchors.strategy": "pair"}, NELDER_MEAD, NELDER_MEAD | AS_WRITTEN | {"anchors.alpha": 3e-6}],
    ids=["pair", "nelder_mead", "as written"],
)
def test_thresholds_are_independent_of_group_order(
    overrides, tiny_settings, shapes_dataset, tmp_path
):
    settings = tiny_settings | ANCHORS_AND_PPCA | overrides
    groups = ["red", "green"], ["blue", "yellow"]
    forward, backward = Detector(settings=settings), Detector(settings=settings)
    for classes, other_classes in zip(groups, groups[::-1], strict=True):
        forward.learn(shapes_dataset, classes=classes)
        backward.learn(shapes_dataset, classes=other_classes)
    backward.export(tmp_path / "export")
    image = shapes_dataset / "val/images/100.png"
    expected = forward.detect(image, min_score=0)
    assert len(expected) > 0
    assert Detector.load(tmp_path / "export").detect(image, min_score=0) == expected


def test_anchors_cannot_be_enabled_after_learning(tiny_settings, shapes_dataset, narrow_heads):
    detector = Detector(settings=tiny_settings).learn(shapes_dataset)
    with pytest.raises(CiodError, match="learned with another source"):
        detector.configure(ANCHORS).evaluate(shapes_dataset)


def test_the_pipeline_runs_anchors_and_ppca_on_a_pyramid(tiny_settings, shapes_dataset, tmp_path):
    sizes = {"anchors.sizes": 3, "anchors.min_side": 64, "anchors.max_side": 112}
    settings = tiny_settings | ANCHORS_AND_PPCA | AS_WRITTEN | sizes
    project = Project.create(tmp_path, shapes_dataset, "4", settings)
    project.run_dvc("repro")
    expected = Detector(settings=settings).learn(shapes_dataset).evaluate(shapes_dataset)
    assert project.metrics["ap50"] == expected["ap50"] > 0
    project.set_params({"anchors.strategy": "pair"})
    assert not {"features", "raves@g1"} & project.run_dvc("repro").stages

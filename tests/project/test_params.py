import pytest
import yaml

from ciod import CiodError
from ciod.datasets import read_dataset
from ciod.project.params import DataParams, Params
from ciod.settings import Settings
from tests.support import REPOSITORY_ROOT, write_shapes


def test_the_template_has_the_library_defaults():
    params = yaml.safe_load((REPOSITORY_ROOT / "params.yaml").read_text())
    defaults = Settings().model_dump()
    assert {section: params[section] for section in defaults} == defaults


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"groups": {}}, "groups"),
        ({"groups": {"g": []}}, "groups.g"),
        ({"groups": {"g": ["a"], "G": ["b"]}}, "letter case"),
        ({"pcca": {}}, "Did you mean 'ppca'"),
        ({"ppca": {"npc": 2.5}}, "ppca.npc"),
        ({"ppca": {"npc": True}}, "ppca.npc"),
        ({"ridge": {"lambda": float("nan")}}, "ridge.lambda"),
        ({"backbone": {"min_side": 900}}, "backbone.min_side"),
        ({"proposals": {"source": "yolo"}}, "proposals.source"),
        ({"classifier": {"method": "dissertation"}, "detect": {"unknown": True}}, "detect.unknown"),
        ({"classifier": {"method": "dissertation"}, "export": {"onnx": True}}, "export.onnx"),
    ],
)
def test_errors_name_the_key(values, message):
    with pytest.raises(CiodError, match=f"params.yaml: .*{message}"):
        Params.parse({"groups": {"g": ["a"]}} | values, "params.yaml")


def test_images_are_held_out_without_a_validation_split(tmp_path, caplog):
    dataset = read_dataset(write_shapes(tmp_path, range(40), []))
    train, validation = DataParams().split_dataset(dataset)
    assert len({sample.digest for sample in train + validation}) == 40 > len(train) > 20
    assert "held out" in caplog.text

"""Every study, on a tiny data set with tiny networks."""

import logging
import re

import torch
from ruamel.yaml import YAML
from safetensors.torch import save_file
from torchvision.models import resnet18

from ciod.project.workspace import load_workspace
from ciod.studies import STUDIES, write_study
from tests.support import run_command

DVC_FILE = "pipeline/studies/dvc.yaml"


def test_each_study_writes_its_tables_and_plots(
    project, tiny_settings, narrow_heads, real_data, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(project.directory)
    run_command("ciod", "upgrade", "--studies")
    torch.manual_seed(0)
    save_file(resnet18(zero_init_residual=True).state_dict(), tmp_path / "model.safetensors")
    file = project.directory / "pipeline/studies/params.yaml"
    params = YAML().load(file)
    params["sources"].update(slow_images=2, slow_side=96)
    overrides = tiny_settings | {
        "backbone.name": "dinov2",
        "proposals.source": "detr",
        "ppca.npc": 3,
    }
    params["ppca_detector"].update(settings=overrides, points=[0, 5], components=[1, 3], orders=2)
    params["fine_tuning"].update(weights=str(tmp_path), side=64, channels=8, regions=8)
    params["fine_tuning"].update(first_epochs=1, later_epochs=1)
    params["izsd"].update(epochs=2)
    YAML().dump(params, file)

    # DVC runs one study and plans the others, which share this process's imports and networks.
    with caplog.at_level(logging.INFO, "ciod"):
        for name in STUDIES.keys() - {"table_5_1"}:
            write_study(load_workspace(), name)
    computed_counts = re.findall(r"(?:features|proposals): (\d+) images", caplog.text)
    assert "features: 0 images computed" in caplog.text
    assert sum(map(int, computed_counts)) == 4 + 2 * 2  # DETR's and the two classical sources'
    result = project.run_dvc("repro", f"{DVC_FILE}:study@table_5_1")
    assert (len(result.stages), result.computed_count) == (1, 0)
    planned_stages = project.run_dvc("repro", "--dry", DVC_FILE).stages
    assert len(planned_stages | result.stages) == len(planned_stages) + 1 == 8

    tables = {path.stem: path for path in project.directory.glob("reports/studies/*/*.md")}
    numbers = "3.1", "3.2", *(f"5.{number}" for number in range(1, 7))
    assert tables.keys() >= {"izsd-ever", "idwcf", *(f"table-{number}" for number in numbers)}
    assert {path.parent.name for path in tables.values()} == STUDIES.keys()
    assert all(path.with_suffix(".png").stat().st_size for path in tables.values())
    assert tables["table-3.2"].read_text().count("not measured") == 3

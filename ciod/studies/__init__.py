"""The papers' tables, on a project's data set, groups and store.

`run_study` is the interface of a project's pipeline/studies/.
"""

from pkgutil import resolve_name

from ciod.errors import CiodError, suggest_name
from ciod.project.stages import open_stage
lazy from ciod.project.workspace import Workspace
lazy from ciod.studies.study import load_study

# By the key in pipeline/studies/dvc.yaml, which is also the directory in reports/studies/.
STUDIES = {
    "tables_3": "ciod.studies.anchor_recall:compare_anchor_recall",
    "table_5_1": "ciod.studies.ppca_tables:measure_forgetting",
    "table_5_2": "ciod.studies.fine_tuning:measure_forgetting",
    "table_5_3": "ciod.studies.ppca_tables:compare_sampling_ratios",
    "table_5_4": "ciod.studies.ppca_tables:compare_component_counts",
    "table_5_5": "ciod.studies.ppca_tables:compare_proposal_sources",
    "table_5_6": "ciod.studies.ppca_tables:compare_class_orders",
    "izsd_steps": "ciod.studies.izsd_steps:compare_izsd_variants",
}


def run_study(interface_version: int, name: str) -> None:
    """Run a study as this process's main program, as `run_stage` runs a stage."""
    with open_stage(interface_version, f"study@{name}") as workspace:
        write_study(workspace, name)


def write_study(workspace: Workspace, name: str) -> None:
    """Write the tables and plots of the study that has the key `name` in `STUDIES`."""
    if name not in STUDIES:
        raise CiodError(f"There is no study {name!r}. {suggest_name(name, STUDIES)}")
    resolve_name(STUDIES[name])(load_study(workspace, name))

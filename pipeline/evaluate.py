"""Write the metrics, the plots' data and the report."""

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "evaluate")

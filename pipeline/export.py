"""Write the files for deployment into data/export."""

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "export")

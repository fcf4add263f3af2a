"""Store the proposals of the validation images."""

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "proposals")

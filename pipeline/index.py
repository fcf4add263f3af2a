"""Validate the parameters and the data set, and write the other stages' dependencies."""

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "index")

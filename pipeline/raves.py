"""Accumulate the statistics of the group that the argument names."""

import sys

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "raves", sys.argv[1])

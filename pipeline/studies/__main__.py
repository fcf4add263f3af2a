"""Run the study that the argument names."""

import sys

from ciod.studies import run_study
from pipeline import INTERFACE_VERSION

run_study(INTERFACE_VERSION, sys.argv[1])

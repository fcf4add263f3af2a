"""Draw the report's crops and the detections, from this machine's images."""

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "pictures")

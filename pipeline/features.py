"""Store the backbone's feature map of every image."""

from ciod.project.stages import run_stage
from pipeline import INTERFACE_VERSION

run_stage(INTERFACE_VERSION, "features")

"""Class-incremental object detection from frozen networks and running sums."""

import sys

from ciod.errors import CiodError, DatasetError, ModelError, SettingsError
lazy from ciod.datasets import convert_dataset
lazy from ciod.detector import Detector
lazy from ciod.structures.detections import Detections

__version__ = "0.2.0"
__all__ = [
    "CiodError",
    "DatasetError",
    "Detections",
    "Detector",
    "ModelError",
    "SettingsError",
    "convert_dataset",
]

# A project of release 0.1.0 has no version check, and its next import from ciod would fail.
if getattr(sys.modules.get("pipeline"), "__doc__", None) == (
    "The stages of dvc.yaml. Each reads its parameters, calls ciod, and writes its outputs."
):
    sys.exit("Error: This project's pipeline is from ciod 0.1.0. Run `ciod upgrade`.")

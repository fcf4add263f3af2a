"""The entry points of dvc.yaml. The stages themselves are in `ciod.project.stages`."""

import sys
from importlib.util import find_spec

# The version of these files and of dvc.yaml. `ciod upgrade` replaces them when ciod needs another.
INTERFACE_VERSION = 2

if not all(map(find_spec, ("ciod", "zarr", "pycocotools"))):
    sys.exit(f"Error: {sys.executable} lacks ciod. Activate ciod's environment before running dvc.")

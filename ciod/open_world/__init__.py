"""Detection of classes that were never learned: by name (`zero_shot`), or as `unknown`.

Both start from the class-agnostic boxes of `objectness`. `extension` adds their results to the
detections of the learned classes.
"""

from ciod.open_world.extension import OpenWorld, create_open_world

__all__ = ["OpenWorld", "create_open_world"]

"""Run a network with torch, on the CPU or a GPU."""

from collections.abc import Callable

import numpy as np
import torch

from ciod.networks.export_lock import EXPORT_LOCK
from ciod.networks.modules import FromPixels


class TorchBackend:
    """A module in inference mode on one device."""

    def __init__(self, create_module: Callable[[], torch.nn.Module], device: str) -> None:
        """Create the module, and move it to `device`."""
        self._device = device
        with EXPORT_LOCK.acquire_shared():
            self._module = FromPixels(create_module()).eval().to(device)

    def run(self, pixels: np.ndarray, static_size: bool) -> list[np.ndarray]:
        """Map uint8 `pixels` of shape (N, H, W, 3) to the outputs. `static_size` is ignored."""
        with EXPORT_LOCK.acquire_shared(), torch.inference_mode():
            outputs = self._module(torch.tensor(pixels, device=self._device))
        return [output.cpu().numpy() for output in outputs]

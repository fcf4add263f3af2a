"""Shorten a cold start: compile the networks on one core while torch is imported on another."""

import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from ciod.methods.ridge.method import RidgeMethod
from ciod.model.state import Model
from ciod.networks.extractor import Extractor
from ciod.runtime.threads import PREFER_LATENCY


def preload_networks(model: Model, extractors: Iterable[Extractor]) -> None:
    """Import torch, and meanwhile compile the model's networks. If it is imported, do nothing."""
    if "torch" in sys.modules:
        return
    networks = [getattr(extractor, "network", None) for extractor in extractors]
    if model.crop_digests and model.settings.crops.enabled:
        networks.append(RidgeMethod(model.settings).crop_encoder.network)
    with ThreadPoolExecutor(1, initializer=PREFER_LATENCY.set, initargs=(True,)) as pool:
        futures = [pool.submit(network.preload) for network in networks if network]
        import_module("torch")
    for future in futures:
        future.result()

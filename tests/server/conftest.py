import contextvars
import shutil
import threading
from contextlib import ExitStack

import httpx
import pytest

from ciod import Detector
from ciod.server import ServerConfig
from ciod.server.runner import create_server, open_listener


@pytest.fixture
def model_path(tiny_settings, shapes_dataset, narrow_heads, tmp_path, tmp_path_factory):
    """A model with the groups `red` and `green`. It is learned once, and copied."""
    template_path = tmp_path_factory.getbasetemp() / "server-model"
    if not template_path.exists():
        detector = Detector(settings=tiny_settings)
        for name in ("red", "green"):
            detector.learn(shapes_dataset, classes=[name], group=name)
        detector.save(template_path)
    return shutil.copytree(template_path, tmp_path / "model")


@pytest.fixture
def image_path(shapes_dataset):
    """An image with a red and a green square."""
    return shapes_dataset / "val/images/100.png"


@pytest.fixture
def start_server(model_path):
    """A function that serves the model on a free loopback port, and returns a client for it."""
    with ExitStack() as stack:

        def start_with_config(path=model_path, **values):
            config = ServerConfig(port=0, **values)
            listener = stack.enter_context(open_listener(config))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = create_server(path, config)
            thread = threading.Thread(
                target=server.run, args=([listener],), context=contextvars.copy_context()
            )
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))

        yield start_with_config

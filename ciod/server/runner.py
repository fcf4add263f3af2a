"""Run the application on uvicorn."""

import logging
import socket

import uvicorn

from ciod.errors import CiodError
from ciod.runtime.arguments import PathLike
from ciod.server.app import create_app
from ciod.server.config import ServerConfig

log = logging.getLogger(__name__)


def serve_model(model_path: PathLike, config: ServerConfig | None = None) -> None:
    """Serve a model until SIGINT or SIGTERM, and then finish the admitted requests.

    Raises:
        CiodError: The address is unavailable, or the model cannot detect.
    """
    config = config or ServerConfig()
    with open_listener(config) as listener:
        server = create_server(model_path, config)
        host = f"[{config.host}]" if ":" in config.host else config.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log.info("Serving %s at %s, with the API's docs at %s/docs", model_path, url, url)
        server.run([listener])


def open_listener(config: ServerConfig) -> socket.socket:
    """Listen on the configured address. Raise `CiodError` if it is unavailable."""
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server((config.host, config.port), family=family)
    except OSError as error:
        raise CiodError(
            f"Cannot listen on --host {config.host} --port {config.port}: {error.strerror}"
        ) from error
    # Connections inherit it. Without it, a response's body waits for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(model_path: PathLike, config: ServerConfig) -> uvicorn.Server:
    """Load the model, and return a server that has not started."""
    app = create_app(model_path, config)
    return uvicorn.Server(
        uvicorn.Config(app, ws="none", lifespan="on", proxy_headers=False, log_level="warning")
    )

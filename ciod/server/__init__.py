"""The HTTP server of `ciod serve`. All but `ServerConfig` needs the `serve` extra."""

from ciod.server.config import ServerConfig
lazy from ciod.server.app import create_app
lazy from ciod.server.runner import serve_model

__all__ = ["ServerConfig", "create_app", "serve_model"]

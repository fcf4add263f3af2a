"""The server's validated configuration."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ciod.errors import CiodError

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """Where the server listens, whom it answers, and its limits.

    Attributes:
        host: The address to listen on. One that is not loopback requires `token`.
        port: 0 selects a free port.
        token: The secret that clients must send. None accepts any local client but a web page.
        max_body_megabytes: The limit on a request body, and on an image from Label Studio.
        max_queue_length: The number of requests that may wait for a worker.
        transfer_timeout: The seconds that a request body or an image download may take.
        reload_interval: The seconds between two checks of the model's files.
        label_studio_url: The only address from which images are downloaded.
        label_studio_api_key: A personal access token or legacy token for that address.
        settings: Overrides of the model's settings, as for `Detector.configure`.
        detect_options: Keyword arguments of `Detector.detect`, which a query can override.
        device: As for `Detector`.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    max_body_megabytes: float = 32
    max_queue_length: int = 32
    transfer_timeout: float = 60
    reload_interval: float = 1
    label_studio_url: str | None = None
    label_studio_api_key: str | None = field(default=None, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict)
    detect_options: Mapping[str, Any] = field(default_factory=dict)
    device: str | None = None

    def __post_init__(self) -> None:
        """Raise `CiodError` if a value is invalid or unsafe."""
        if self.token is None and not is_loopback(self.host):
            raise CiodError(
                f"host {self.host!r} is not a loopback address, so it requires a token. Set "
                "CIOD_TOKEN, for example to the output of `openssl rand -hex 16`."
            )
        if self.token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", self.token):
            raise CiodError(
                f"token must have at least {MIN_TOKEN_LENGTH} ASCII characters, and no whitespace."
            )
        if not re.fullmatch("[!-~]*", self.label_studio_api_key or ""):
            raise CiodError("LABEL_STUDIO_API_KEY must be ASCII, and have no whitespace.")
        for name, minimum, maximum in (
            ("port", 0, 65535),
            ("max_body_megabytes", 0.001, 10_000),
            ("max_queue_length", 0, 10_000),
            ("transfer_timeout", 0.01, 86_400),
            ("reload_interval", 0.01, 86_400),
        ):
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise CiodError(f"{name} must be between {minimum} and {maximum}, not {value}.")

    @property
    def max_body_bytes(self) -> int:
        """`max_body_megabytes` in bytes."""
        return round(self.max_body_megabytes * 1e6)


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address, without a DNS lookup."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

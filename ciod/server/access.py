"""Decide whom the server answers.

Any page in the user's browser can send requests to a loopback port, and with DNS rebinding it can
read the responses. Browsers identify such requests by headers that a page cannot forge.
"""

import base64
import hmac
import re
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ciod.server.config import is_loopback
from ciod.server.responses import create_error_response

STATIC_PATH = "/static"
# These reveal nothing about the model, and a browser cannot send a token when it opens /docs.
PUBLIC_PATHS = "/", "/health", "/docs", "/openapi.json"
SECURITY_HEADERS = {
    # Swagger UI has an inline script, inline styles and images in data URLs.
    "Content-Security-Policy": (
        "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class AccessMiddleware:
    """Rejects a request before its body is read, and adds `SECURITY_HEADERS` to every response."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        request, handler = Request(scope), self.app
        try:
            _check_origin(request)
            if self.token is None:
                _check_host(request)
            elif not _is_public(request):
                _check_token(request, self.token)
        except HTTPException as error:
            handler = create_error_response(error)
        await handler(scope, receive, send_with_headers)


def _is_public(request: Request) -> bool:
    path = request.scope["path"]
    return request.method == "GET" and (path in PUBLIC_PATHS or path.startswith(f"{STATIC_PATH}/"))


def _check_origin(request: Request) -> None:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        is_link = headers.get("sec-fetch-dest") == "document" and _is_public(request)
        is_allowed = site in ("same-origin", "none") or is_link
    else:  # an older browser, plain HTTP to a remote host, or not a browser
        host = headers.get("host")
        is_allowed = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    if not is_allowed:
        raise HTTPException(403, "Cross-origin requests from web pages are refused.")


def _check_host(request: Request) -> None:
    header = request.headers.get("host", "")
    if not is_loopback(re.sub(r":\d+$", "", header).removeprefix("[").removesuffix("]")):
        raise HTTPException(
            403,
            f"The Host header {header!r} is not localhost or a loopback address. To serve another "
            "host name, start the server with a token.",
        )


def _check_token(request: Request, token: str) -> None:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    secret = b""
    if scheme.lower() == "bearer":
        secret = credentials.strip().encode()
    elif scheme.lower() == "basic":  # the only scheme that Label Studio sends
        try:
            secret = base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            secret = b""
    if not hmac.compare_digest(secret, token.encode()):
        raise HTTPException(
            401,
            "The token is missing or incorrect. Send `Authorization: Bearer TOKEN`, or the token "
            "as the password of Basic authentication.",
            {"WWW-Authenticate": "Bearer"},
        )

"""Download a task's image from the configured Label Studio address, and from no other."""

import asyncio
import base64
import json
import re
import ssl
from typing import Any
from urllib.parse import quote, unquote

import httpx
from starlette.exceptions import HTTPException

from ciod.errors import CiodError
from ciod.server.config import ServerConfig
from ciod.server.limits import read_limited

HOST_PATTERN = re.compile(r"[\w.:-]+")
CLOUD_SCHEMES = "s3", "gs", "azure-blob"
# The routes that serve files. A task cannot direct the API key at the rest of the API.
FILE_ROUTES = re.compile(r"/(data|storage-data|static|(tasks|projects)/\d+/(resolve|presign))/")


class LabelStudioClient:
    """It follows no redirect and uses no proxy. Failures are `HTTPException`s for the caller."""

    def __init__(self, config: ServerConfig) -> None:
        """Raise `CiodError` if `config.label_studio_url` is set and is invalid."""
        self._config = config
        self._base_url = _parse_base_url(url) if (url := config.label_studio_url) else None
        self._access_token: str | None = None
        self.http_client = httpx.AsyncClient(
            headers={"Accept-Encoding": "identity"},
            verify=ssl.create_default_context(),
            follow_redirects=False,
            trust_env=False,
            timeout=None,  # `download_image` limits the total time
        )

    def require_base_url(self) -> httpx.URL:
        """Return the configured address."""
        if self._base_url is None:
            raise HTTPException(
                409, "Start `ciod serve` with --label-studio-url to use it as an ML backend."
            )
        return self._base_url

    async def download_image(self, location: str, task_id: int | None) -> bytes:
        """Return the content of the file at `location`, which is a value of a task's `data`."""
        try:
            async with asyncio.timeout(self._config.transfer_timeout):
                return await self._download_file(self._resolve_location(location, task_id))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise HTTPException(422, f"{location[:200]!r} is not a valid URL: {error}") from error
        except TimeoutError:
            detail = f"Label Studio sent no image within {self._config.transfer_timeout:g} seconds."
            raise HTTPException(504, detail) from None
        except httpx.HTTPError as error:
            raise HTTPException(502, f"The request to Label Studio failed: {error!r}") from error

    def _resolve_location(self, location: str, task_id: int | None) -> httpx.URL:
        base_url = self.require_base_url()
        if location.partition("://")[0] in CLOUD_SCHEMES and task_id is not None:
            encoded_uri = base64.urlsafe_b64encode(location.encode()).decode()
            return self._build_url(f"/tasks/{task_id}/resolve/?fileuri={encoded_uri}")
        if location.startswith("upload/"):  # the key of an upload in Label Studio's own storage
            return self._build_url(f"/storage-data/uploaded/?filepath={quote(location)}")
        url = httpx.URL(location)
        path = url.raw_path.decode()
        if not FILE_ROUTES.match(path):
            path = path.removeprefix(base_url.raw_path.decode().rstrip("/"))
        is_own_origin = (url.scheme, url.netloc) in (("", b""), (base_url.scheme, base_url.netloc))
        has_parent_segment = ".." in re.split(r"[/\\]", unquote(path.partition("?")[0]))
        if not is_own_origin or has_parent_segment or not FILE_ROUTES.match(path):
            raise HTTPException(
                403,
                f"{location[:200]!r} is not a file of the Label Studio at {base_url}, which is the "
                "only address that images are downloaded from.",
            )
        return self._build_url(path)

    def _build_url(self, path: str) -> httpx.URL:
        base_url = self.require_base_url()
        return base_url.copy_with(raw_path=base_url.raw_path.rstrip(b"/") + path.encode())

    async def _download_file(self, url: httpx.URL) -> bytes:
        key = self._config.label_studio_api_key
        if not key or key.count(".") != 2:  # a legacy token
            headers = {"Authorization": f"Token {key}"} if key else {}
            return await self._send_request("GET", url, headers=headers)
        # A personal access token is a JWT refresh token, for which access tokens are issued.
        if self._access_token:
            try:
                return await self._download_with_access_token(url)
            except _UnauthorizedError:
                self._access_token = None  # it has expired
        refresh_url = self._build_url("/api/token/refresh/")
        content = await self._send_request("POST", refresh_url, json={"refresh": key})
        try:
            self._access_token = json.loads(content)["access"]
        except (ValueError, LookupError, TypeError) as error:
            raise HTTPException(502, f"{refresh_url} returned no access token.") from error
        return await self._download_with_access_token(url)

    async def _download_with_access_token(self, url: httpx.URL) -> bytes:
        headers = {"Authorization": f"Bearer {self._access_token}"}
        return await self._send_request("GET", url, headers=headers)

    async def _send_request(self, method: str, url: httpx.URL, **arguments: Any) -> bytes:
        async with self.http_client.stream(method, url, **arguments) as response:
            if response.is_success:
                return await read_limited(response.aiter_raw(), self._config.max_body_bytes)
        detail = f"Label Studio answered {url} with status {response.status_code}."
        if response.status_code in (401, 403):
            raise _UnauthorizedError(502, f"{detail} Check LABEL_STUDIO_API_KEY.")
        if response.is_redirect:
            detail += " Redirects are not followed: turn off a cloud storage's pre-signed URLs."
        raise HTTPException(502, detail)


class _UnauthorizedError(HTTPException):
    """Label Studio rejected the credentials."""


def _parse_base_url(text: str) -> httpx.URL:
    message = "--label-studio-url must have the form http[s]://HOST[:PORT][/PATH]."
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise CiodError(message) from error
    has_extras = url.userinfo or url.query or url.fragment or (url.port or 0) > 65535
    if url.scheme not in ("http", "https") or not HOST_PATTERN.fullmatch(url.host) or has_extras:
        raise CiodError(message)
    return url

"""Bound the memory and the threads that requests use."""

import asyncio
from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ciod.server.config import ServerConfig
from ciod.server.responses import create_error_response


@dataclass
class LimitMiddleware:
    """Admits a bounded number of POST requests, each with a body of bounded size and duration."""

    app: ASGIApp
    config: ServerConfig
    worker_count: int
    _request_count: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""
        if scope["type"] != "http" or scope["method"] != "POST":  # no other route reads a body
            await self.app(scope, receive, send)
            return
        self._request_count += 1
        try:
            body = await self._admit_request(Request(scope, receive))
            messages: list[Message] = [{"type": "http.request", "body": body}]

            async def replay_body() -> Message:
                return messages.pop() if messages else await receive()

            await self.app(scope, replay_body, send)
        except HTTPException as error:
            await create_error_response(error)(scope, receive, send)
        except ClientDisconnect:
            return
        finally:
            self._request_count -= 1

    async def _admit_request(self, request: Request) -> bytes:
        config = self.config
        if self._request_count > self.worker_count + config.max_queue_length:
            detail = f"The queue is full: --max-queue is {config.max_queue_length}. Retry later."
            raise HTTPException(429, detail, {"Retry-After": "1"})
        declared_size = int(request.headers.get("content-length", 0))
        try:
            async with asyncio.timeout(config.transfer_timeout):
                return await read_limited(request.stream(), config.max_body_bytes, declared_size)
        except TimeoutError:
            detail = f"The request body did not arrive within {config.transfer_timeout:g} seconds."
            raise HTTPException(408, detail, {"Connection": "close"}) from None


async def read_limited(
    chunks: AsyncIterable[bytes], max_bytes: int, declared_size: int = 0
) -> bytes:
    """Join `chunks`. Raise `HTTPException` once they or `declared_size` exceed `max_bytes`."""
    if declared_size <= max_bytes:
        content = bytearray()
        async for chunk in chunks:
            content += chunk
            if len(content) > max_bytes:
                break
        else:
            return bytes(content)
    raise HTTPException(413, f"The body exceeds the limit of {max_bytes:,} bytes (--max-body-mb).")


class WorkerPool:
    """Runs blocking jobs on at most `worker_count` threads, in order of arrival."""

    def __init__(self, worker_count: int) -> None:
        """Create an idle pool."""
        self._semaphore = asyncio.Semaphore(worker_count)

    async def run_job[Result](self, request: Request, job: Callable[[], Result]) -> Result:
        """Return the job's result, unless the client of `request` disconnected while it waited."""
        async with self._semaphore:
            if await request.is_disconnected():
                raise ClientDisconnect
            return await asyncio.to_thread(job)

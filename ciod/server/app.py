"""The ASGI application: the detection routes, Label Studio's routes, and the middleware."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from ciod import __version__
from ciod.errors import CiodError
from ciod.runtime.arguments import PathLike, parse_path
from ciod.runtime.parallel import get_local_worker_count
from ciod.runtime.threads import limit_blas_threads
from ciod.server.access import STATIC_PATH, AccessMiddleware
from ciod.server.config import ServerConfig
from ciod.server.label_studio.client import LabelStudioClient
from ciod.server.label_studio.routes import create_label_studio_router
from ciod.server.limits import LimitMiddleware, WorkerPool
from ciod.server.model_watcher import ModelWatcher
from ciod.server.responses import create_error_response
from ciod.server.schemas import DetectionRecord, DetectQuery, ErrorResponse, ModelDescription

IMAGE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


def create_app(model_path: PathLike, config: ServerConfig) -> FastAPI:
    """Load a model directory or export, and return the application that serves it.

    Raises:
        CiodError: The model cannot detect, or an option or the Label Studio URL is invalid.
    """
    label_studio = LabelStudioClient(config)
    watcher = ModelWatcher(parse_path("model_path", model_path).absolute(), config)
    worker_count = get_local_worker_count()
    pool = WorkerPool(worker_count)

    @asynccontextmanager
    async def run_lifespan(_app: FastAPI) -> AsyncIterator[None]:
        # The limit is process-wide, so a detection that ends would lift it for the others.
        with limit_blas_threads():
            async with label_studio.http_client, asyncio.TaskGroup() as tasks:
                watch_task = tasks.create_task(watcher.watch_files())
                yield
                watch_task.cancel()

    app = FastAPIOffline(
        title="ciod",
        version=__version__,
        lifespan=run_lifespan,
        redoc_url=None,  # ReDoc loads a logo from the web
        static_url=STATIC_PATH,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"auto_configure": False},
        responses={"4XX": {"model": ErrorResponse, "description": "The request is refused."}},
    )
    for error_type in (HTTPException, RequestValidationError, CiodError):
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(LimitMiddleware, config=config, worker_count=worker_count)
    app.add_middleware(AccessMiddleware, token=config.token)  # the last one added runs first

    @app.get("/", include_in_schema=False)
    @app.get("/health")
    async def get_health() -> dict[str, str]:
        """Answer with status 200, even while the queue is full."""
        return {"status": "UP"}

    # This only adds the token's input to the docs. `AccessMiddleware` checks the token.
    security = [Depends(HTTPBearer(auto_error=False))] if config.token else []
    app.include_router(_create_detection_router(watcher, pool), dependencies=security)
    app.include_router(
        create_label_studio_router(watcher, pool, label_studio), dependencies=security
    )
    return app


def _create_detection_router(watcher: ModelWatcher, pool: WorkerPool) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/detect", response_model=list[DetectionRecord], openapi_extra={"requestBody": IMAGE_BODY}
    )
    async def detect_objects(request: Request, query: Annotated[DetectQuery, Query()]) -> Any:
        """Detect in the image file that is the request body."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(
                415, "Send the image as the request body, not in a form: curl --data-binary @FILE"
            )
        options = query.model_dump(exclude={"file_name"}, exclude_none=True)
        content = await request.body()
        job = partial(watcher.current.detect_encoded, content, "The request body", **options)
        detections, _ = await pool.run_job(request, job)
        return detections.to_records(query.file_name)

    @router.get("/model")
    async def describe_model() -> ModelDescription:
        """Return the version and the classes of the model in service."""
        model = watcher.current
        return ModelDescription(version=model.version, classes=list(model.classes))

    return router


async def _handle_error(_request: Request, error: Exception) -> Any:
    return create_error_response(error)

"""The routes that Label Studio calls, besides `/health`."""

import logging
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from ciod.datasets.annotations import Box
from ciod.datasets.formats.label_studio import create_result
from ciod.errors import DatasetError
from ciod.server.label_studio.client import LabelStudioClient
from ciod.server.label_studio.label_config import BoxControl, find_box_control
from ciod.server.limits import WorkerPool
from ciod.server.model_watcher import ModelWatcher, ServedModel

log = logging.getLogger(__name__)


class SetupRequest(BaseModel):
    """Its `hostname` and `access_token` are ignored: a request cannot choose the image source."""

    label_config: str = Field(alias="schema")


class Task(BaseModel):
    """One item to label."""

    id: int | None = None
    data: dict[str, Any]


class PredictRequest(BaseModel):
    """The tasks, and their project's labeling configuration in XML."""

    tasks: list[Task]
    label_config: str


class WebhookRequest(BaseModel):
    """An event of a project."""

    action: str


def create_label_studio_router(
    watcher: ModelWatcher, pool: WorkerPool, client: LabelStudioClient
) -> APIRouter:
    """Return the routes. They keep no state, so any number of projects can share them."""
    router = APIRouter(tags=["Label Studio"])

    @router.post("/setup")
    async def set_up_project(body: SetupRequest) -> dict[str, str]:
        """Check the labeling configuration, and return the model's version."""
        client.require_base_url()
        model = watcher.current
        find_box_control(body.label_config, model.classes)
        return {"model_version": model.version}

    @router.post("/predict")
    async def predict_tasks(request: Request, body: PredictRequest) -> dict[str, Any]:
        """Return one prediction for each task, or `[]` for a task that fails while others work."""
        client.require_base_url()
        model = watcher.current
        control = find_box_control(body.label_config, model.classes)
        results: list[Any] = []
        first_error = None
        for task in body.tasks:
            try:
                location = task.data.get(control.data_key)
                if not isinstance(location, str):
                    raise HTTPException(422, f"The task's data has no URL at {control.data_key!r}.")
                content = await client.download_image(location, task.id)
                job = partial(_create_prediction, model, control, content)
                results.append(await pool.run_job(request, job))
            except (HTTPException, DatasetError) as error:
                log.warning("Label Studio task %s has no prediction: %s", task.id, error)
                first_error = first_error or error
                results.append([])  # an empty prediction would claim that there are no objects
        if first_error and not any(results):
            raise first_error
        return {"results": results, "model_version": model.version}

    @router.post("/webhook", status_code=201)
    async def receive_event(body: WebhookRequest) -> dict[str, str]:
        """Acknowledge an event. The server never changes the model."""
        if body.action == "START_TRAINING":
            raise HTTPException(422, "The server does not train. Use `ciod learn` on an export.")
        return {"status": "ignored"}

    return router


def _create_prediction(model: ServedModel, control: BoxControl, content: bytes) -> dict[str, Any]:
    detections, size = model.detect_encoded(content, "The task's image")
    rows = zip(
        detections.labels, detections.boxes.tolist(), detections.scores.tolist(), strict=True
    )
    boxes = [
        Box(control.labels_by_class[name], tuple(xyxy), score=score)
        for name, xyxy, score in rows
        if name in control.labels_by_class
    ]
    results = [
        create_result(box, size, f"box{index}", control.name, control.image_name)
        for index, box in enumerate(boxes)
    ]
    mean_score = sum(result["score"] for result in results) / max(1, len(results))
    return {"result": results, "score": mean_score, "model_version": model.version}

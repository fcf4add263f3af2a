"""The command that serves a model over HTTP."""

import os
from typing import Annotated

from typer import Option

from ciod.cli.options import (
    AgnosticNmsOption,
    ClassesOption,
    DeviceOption,
    MaxDetectionsOption,
    MinScoreOption,
    ModelArgument,
    ProposalsOption,
    SetOption,
    UnknownOption,
    UnseenOption,
    parse_names,
    parse_overrides,
)
from ciod.errors import require_extra
from ciod.server.config import ServerConfig
from ciod.settings import MAX_DETECTIONS
lazy from ciod.server.runner import serve_model


def run_server(
    model_path: ModelArgument,
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = ServerConfig.host,
    port: Annotated[
        int, Option("--port", metavar="N", help="0 selects a free port.")
    ] = ServerConfig.port,
    token: Annotated[
        str | None,
        Option("--token", metavar="SECRET", envvar="CIOD_TOKEN", help="Clients must send this."),
    ] = None,
    max_body_megabytes: Annotated[
        float, Option("--max-body-mb", metavar="MB", help="Refuse a larger request body.")
    ] = ServerConfig.max_body_megabytes,
    max_queue_length: Annotated[
        int, Option("--max-queue", metavar="N", help="Refuse requests while N wait for a worker.")
    ] = ServerConfig.max_queue_length,
    label_studio_url: Annotated[
        str | None,
        Option(
            "--label-studio-url",
            metavar="URL",
            envvar="LABEL_STUDIO_URL",
            help="Be an ML backend for this Label Studio, with the key in LABEL_STUDIO_API_KEY.",
        ),
    ] = None,
    min_score: MinScoreOption = None,
    max_detections: MaxDetectionsOption = MAX_DETECTIONS,
    classes: ClassesOption = None,
    agnostic_nms: AgnosticNmsOption = False,
    unseen: UnseenOption = None,
    unknown: UnknownOption = False,
    proposal_source: ProposalsOption = None,
    assignments: SetOption = None,
    device: DeviceOption = None,
) -> None:
    """Serve the model over HTTP, and reload it when it changes."""
    config = ServerConfig(
        host=host,
        port=port,
        token=token,
        max_body_megabytes=max_body_megabytes,
        max_queue_length=max_queue_length,
        label_studio_url=label_studio_url,
        label_studio_api_key=os.environ.get("LABEL_STUDIO_API_KEY"),
        settings=parse_overrides(assignments, proposal_source),
        device=device,
        detect_options={
            "min_score": min_score,
            "max_detections": max_detections,
            "classes": parse_names(classes) if classes else None,
            "agnostic_nms": agnostic_nms,
            "unseen": parse_names(unseen),
            "unknown": unknown,
        },
    )
    with require_extra("serve", "ciod serve"):
        serve = serve_model  # resolves the lazy import
    serve(model_path, config)

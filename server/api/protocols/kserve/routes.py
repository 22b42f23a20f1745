"""Health, metadata, the model repository, statistics and inference."""

from collections.abc import Callable
from importlib import metadata
from typing import Any

from flask import Response, jsonify, request
from pydantic import BaseModel

from ct2serve.api.protocol import (
    Protocol,
    View,
    admin_route,
    open_route,
    plain_error,
    read_json,
    service,
    upload_route,
    with_status,
)
from ct2serve.api.protocols.kserve.inference import infer
from ct2serve.api.protocols.kserve.tensors import INPUT, LENGTH_HEADER, OUTPUT, VERSION
from ct2serve.batching.statistics import Timed
from ct2serve.config.validation import parse_request
from ct2serve.errors import InvalidRequest, NotFound
from ct2serve.hosting.status import ModelStatus, State

BACKEND = "ctranslate2"
EXTENSIONS = (
    "binary_tensor_data",
    "model_configuration",
    "model_repository",
    "parameters",
    "statistics",
)
_STATES = {State.READY: "READY", State.LOADING: "LOADING", State.DRAINING: "UNLOADING"}

routes = Protocol("kserve", plain_error, prefix="/v2")


class IndexRequest(BaseModel):
    ready: bool = False


class LoadRequest(BaseModel):
    parameters: dict[str, Any] | None = None


def model_route(method: str, suffix: str) -> Callable[[View], View]:
    """A route under a model, with and without a version."""

    def register(view: View) -> View:
        for version in ("", "/versions/<version>"):
            routes.add_url_rule(f"/v2/models/<name>{version}{suffix}", None, view, methods=[method])
        return view

    return register


def find_model(name: str, version: str = VERSION) -> ModelStatus:
    model = service().model(name)
    if version != VERSION:
        raise NotFound(f"Model '{model.name}' has only version {VERSION}.")
    return model


@routes.get("/v2/health/live")
@open_route
def live() -> Response:
    return jsonify(live=True)


@routes.get("/v2/health/ready")
@open_route
def ready() -> Response:
    is_ready = service().is_ready
    return with_status(jsonify(ready=is_ready), 200 if is_ready else 400)


@routes.get("/v2")
def server_metadata() -> Response:
    return jsonify(name="ct2serve", version=metadata.version("ct2serve"), extensions=EXTENSIONS)


@model_route("GET", "/ready")
def model_ready(**path: str) -> Response:
    model = find_model(**path)
    if model.state is not State.READY:
        raise InvalidRequest(f"Model '{model.name}' is not ready: it is {model.state}.")
    return jsonify(name=model.name, ready=True)


@model_route("GET", "")
def model_metadata(**path: str) -> Response:
    tensor = {"datatype": "BYTES", "shape": [-1]}
    return jsonify(
        name=find_model(**path).name,
        versions=[VERSION],
        platform=BACKEND,
        inputs=[{"name": INPUT} | tensor],
        outputs=[{"name": OUTPUT} | tensor],
    )


@model_route("GET", "/config")
def model_config(**path: str) -> Response:
    tensor = {"data_type": "TYPE_STRING", "dims": [-1]}
    return jsonify(
        name=find_model(**path).name,
        platform=BACKEND,
        backend=BACKEND,
        # Shapes need no batch dimension: the server forms its batches from sentences and windows.
        max_batch_size=0,
        input=[{"name": INPUT} | tensor],
        output=[{"name": OUTPUT} | tensor],
    )


@model_route("POST", "/infer")
@upload_route
def model_infer(**path: str) -> Response:
    return infer(find_model(**path), request.headers.get(LENGTH_HEADER), {})


@routes.post("/v2/repository/index")
def repository_index() -> Response:
    only_ready = parse_request(IndexRequest, read_json({})).ready
    entries = [_index_entry(model) for model in service().models()]
    return jsonify([entry for entry in entries if entry["state"] == "READY" or not only_ready])


@routes.post("/v2/repository/models/<name>/load")
@admin_route
def load_model(name: str) -> Response:
    model = find_model(name)
    if parse_request(LoadRequest, read_json({})).parameters:
        raise InvalidRequest("A load takes no config or files: the server's configuration rules.")
    service().reload_model(model.name)
    return Response()


@routes.post("/v2/repository/models/<name>/unload")
@admin_route
def unload_model(name: str) -> Response:
    service().unload_model(name)
    return Response()


@routes.get("/v2/models/stats")
def all_statistics() -> Response:
    return jsonify(model_stats=[_statistics(model) for model in service().models()])


@model_route("GET", "/stats")
def model_statistics(**path: str) -> Response:
    return jsonify(model_stats=[_statistics(find_model(**path))])


def _index_entry(model: ModelStatus) -> dict[str, str]:
    state = model.state
    return {
        "name": model.name,
        "version": VERSION,
        "state": _STATES.get(state, "UNAVAILABLE"),
        "reason": "" if state in _STATES else model.error or state,
    }


def _statistics(model: ModelStatus) -> dict[str, Any]:
    totals = model.statistics.totals()
    computed = Timed(totals.batch_count, sum(timed.seconds for timed in totals.batches.values()))
    return {
        "name": model.name,
        "version": VERSION,
        "last_inference": int(totals.last_batch_time * 1000),
        "inference_count": totals.job_count,
        "execution_count": totals.batch_count,
        "inference_stats": {
            "success": _duration(totals.succeeded),
            "fail": _duration(totals.failed),
            "queue": _duration(totals.queued),
            **_compute(computed),
            "cache_hit": _duration(Timed(totals.events["cache_hit"])),
            "cache_miss": _duration(Timed(totals.events["cache_miss"])),
        },
        "response_stats": {},
        "batch_stats": [
            {"batch_size": size, **_compute(timed)}
            for size, timed in sorted(totals.batches.items())
        ],
        "memory_usage": [],
    }


def _compute(batches: Timed) -> dict[str, dict[str, int]]:
    """The engine's time is one figure, which includes its input and output."""
    untimed = _duration(Timed(batches.count))
    return {
        "compute_input": untimed,
        "compute_infer": _duration(batches),
        "compute_output": untimed,
    }


def _duration(timed: Timed) -> dict[str, int]:
    return {"count": timed.count, "ns": round(timed.seconds * 1e9)}

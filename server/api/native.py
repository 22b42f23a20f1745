"""ct2serve's own routes: translation, and the models."""

from dataclasses import asdict
from typing import Any

from flask import Response, jsonify

from ct2serve.api.openai import find_model
from ct2serve.api.protocol import (
    Protocol,
    admin_route,
    new_ticket,
    openai_error,
    read_json,
    service,
    status_route,
)
from ct2serve.config.schema import Device
from ct2serve.config.validation import Settings, parse_request
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.hosted import HostedModel
from ct2serve.text import pipeline

MAX_TEXTS = 100_000

routes = Protocol("native", openai_error, prefix="/v1")


class LoadRequest(Settings):
    device: Device | None = None


class UnloadRequest(Settings):
    to_cpu: bool = False


@routes.post("/v1/translate")
def translate() -> Response:
    body = read_json()
    if not isinstance(body, dict):
        raise InvalidRequest('The body must be a JSON object, such as {"text": "Hello"}.')
    given = body.pop("text", None)
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise InvalidRequest("text must be a string or a list of strings.", param="text")
    if len(texts) > MAX_TEXTS:
        raise InvalidRequest(f"text has more than {MAX_TEXTS} items.", param="text")
    options = parse_request(pipeline.TextOptions, body)
    translations = pipeline.translate(service().registry, texts, options, new_ticket())
    return jsonify(translations=[asdict(translation) for translation in translations])


@routes.get("/v1/models")
@status_route
def list_models() -> Response:
    return jsonify(object="list", data=[describe(model) for model in service().registry])


@routes.get("/v1/models/<path:name>")
def show_model(name: str) -> Response:
    return jsonify(describe(find_model(name)))


@routes.post("/v1/models/<path:name>/load")
@admin_route
def load_model(name: str) -> Response:
    model = service().registry.find(name)
    model.load(new_ticket(), device=parse_request(LoadRequest, read_json({})).device)
    return jsonify(describe(model))


@routes.post("/v1/models/<path:name>/unload")
@admin_route
def unload_model(name: str) -> Response:
    model = service().registry.find(name)
    model.unload(to_cpu=parse_request(UnloadRequest, read_json({})).to_cpu)
    return jsonify(describe(model))


def describe(model: HostedModel) -> dict[str, Any]:
    totals = model.statistics.totals()
    return {
        "id": model.name,
        "object": "model",
        "created": model.created,
        "owned_by": "ct2serve",
        "kind": model.description.kind,
        "state": model.state,
        "error": model.error,
        "device": model.device,
        "aliases": model.config.aliases,
        "languages": model.description.languages,
        "statistics": {
            "requests_in_progress": model.requests,
            "queue_depth": model.queue_depth,
            "jobs": totals.job_count,
            "batches": totals.batch_count,
            "jobs_per_second": model.statistics.jobs_per_second(),
            "events": totals.events,
        },
    }

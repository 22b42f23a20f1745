"""The REST API of OpenNMT-py's `onmt_server`."""

import os
import re
import time
from collections import defaultdict
from typing import Any

from flask import Response, jsonify, request

from ct2serve.api.gate import gate
from ct2serve.api.headers import with_warnings
from ct2serve.api.native import MAX_TEXTS
from ct2serve.api.protocol import (
    HttpError,
    Protocol,
    admin_route,
    new_ticket,
    open_route,
    read_json,
    service,
    with_status,
)
from ct2serve.config.opennmt import OpenNmtModelConfig, clone_config
from ct2serve.config.validation import Settings, parse_request
from ct2serve.errors import Ct2serveError, Forbidden, InvalidRequest, RateLimited, Unauthorized
from ct2serve.hosting.hosted import HostedModel, State
from ct2serve.hosting.session import open_session
from ct2serve.text.model import TextModel
from ct2serve.text.opennmt import Output, translate_as_given
from ct2serve.text.pipeline import CUT_OFF


def render_error(error: Ct2serveError) -> Response:
    """These clients look for errors in a reply with status 200."""
    body: dict[str, Any] = {"status": "error", "error": str(error)}
    if "model_id" in (request.view_args or {}):
        body |= request.view_args or {}
    is_http = isinstance(error, HttpError | Unauthorized | Forbidden | RateLimited)
    return with_status(jsonify(body), error.status if is_http else 200)


routes = Protocol("opennmt", render_error, prefix=lambda: service().config.server.url_root)


class CloneRequest(Settings):
    opt: dict[str, Any] | None = None
    timeout: float | None = None


@routes.get("/health")
@open_route
def health() -> Response:
    if gate().draining:
        raise HttpError("The server is shutting down.", 503, "not_ready")
    if service().registry.wait_until_started(0):
        return jsonify(status="ok")
    raise HttpError("The start-up models are loading.", 503, "not_ready")


@routes.get("/models")
def list_models() -> Response:
    return jsonify([_describe(model) for model in service().registry.of_kind("translation")])


@routes.post("/translate")
def translate() -> Response:
    inputs = read_json()
    ticket = new_ticket(admission_timeout_s=service().config.server.queue_timeout)
    replies: dict[int, list[dict[str, Any]]] = {}
    cut_off = 0
    for hosted, positions in _group_by_model(inputs).items():
        with open_session(hosted, TextModel, ticket) as session:
            results = translate_as_given(session, (inputs[position] for position in positions))
            for position, ranked in zip(positions, results, strict=True):
                source = inputs[position]["src"]
                replies[position] = [_reply(hosted, source, one, len(ranked)) for one in ranked]
                cut_off += any(output.cut_off for output in ranked)
    if len(set(map(len, replies.values()))) > 1:
        raise InvalidRequest("These models differ in n_best; send a request for each.")
    response = jsonify(list(zip(*(replies[position] for position in sorted(replies)), strict=True)))
    return with_warnings(response, [f"{cut_off} cut off at the length limit."] if cut_off else [])


@routes.post("/clone_model/<int:original_id>")
@admin_route
def clone_model(original_id: int) -> Response:
    registry, started = service().registry, time.monotonic()
    original = registry.find_id(original_id).config
    changes = parse_request(CloneRequest, read_json({}))
    clone = registry.add_clone(
        lambda free: clone_config(original, free, changes.opt, changes.timeout)
    )
    return jsonify(status="ok", model_id=clone.config.id, load_time=time.monotonic() - started)


@routes.get("/unload_model/<int:model_id>")
@admin_route
def unload_model(model_id: int) -> Response:
    service().registry.find_id(model_id).unload()
    return jsonify(status="ok", model_id=model_id)


@routes.get("/to_cpu/<int:model_id>")
@admin_route
def to_cpu(model_id: int) -> Response:
    service().registry.find_id(model_id).unload(to_cpu=True)
    return jsonify(status="ok", model_id=model_id)


@routes.get("/to_gpu/<int:model_id>")
@admin_route
def to_gpu(model_id: int) -> Response:
    service().registry.find_id(model_id).load(new_ticket())
    return jsonify(status="ok", model_id=model_id)


def _group_by_model(inputs: object) -> dict[HostedModel, list[int]]:
    """Checks the inputs. One without an id goes where the first one goes."""
    if not isinstance(inputs, list):
        raise InvalidRequest('The body must be a list, such as [{"id": 100, "src": "Hello"}].')
    if not 1 <= len(inputs) <= MAX_TEXTS:
        raise InvalidRequest(f"There is no input, or more than {MAX_TEXTS}.")
    positions: defaultdict[int, list[int]] = defaultdict(list)
    for position, given in enumerate(inputs):
        if not isinstance(given, dict) or not isinstance(given.get("src"), str):
            raise InvalidRequest(f"Input {position} must be an object whose src is a string.")
        number = given.get("id", inputs[0].get("id", 0))
        if not re.fullmatch(r"-?\d{1,18}", str(number)):
            raise InvalidRequest(f"The id of input {position} must be an integer.")
        positions[int(number)].append(position)
    return {service().registry.find_id(number): its for number, its in positions.items()}


def _reply(hosted: HostedModel, source: str, output: Output, n_best: int) -> dict[str, Any]:
    reply = {"src": source, "tgt": output.text, "n_best": n_best, "pred_score": output.score}
    if any(output.alignments):
        pairs, scores = zip(*(both or (None, None) for both in output.alignments), strict=True)
        reply |= {"align": pairs, "align_score": scores}
    config = hosted.config
    # A max_length of the operator's own gives exactly the reply that onmt_server gives.
    asked = isinstance(config, OpenNmtModelConfig) and "max_length" in config.opt.given()
    return reply | {"warnings": [CUT_OFF]} if output.cut_off and not asked else reply


def _describe(model: HostedModel) -> dict[str, Any]:
    config = model.config
    timeout = -1 if config.idle_timeout is None else config.idle_timeout
    described: dict[str, Any] = {
        "model_id": config.id,
        "models": [config.hub or str(config.path)],
        "opt": {"beam_size": config.decoding.beam_size, "n_best": config.decoding.num_hypotheses},
        "loaded": model.state in (State.READY, State.PARKED),
        "timeout": int(timeout) if timeout == int(timeout) else timeout,
    }
    if not isinstance(config, OpenNmtModelConfig):
        return described
    entry = config.entry
    names = entry.checkpoints or (entry.ct2_model or "",)
    # Not pathlib, which would drop the "./" that onmt_server shows.
    described["models"] = [os.path.join(entry.model_root or "", name) for name in names]  # noqa: PTH118
    described["opt"] = entry.opt
    if tokenizer := entry.tokenizer:
        described["tokenizer"] = (
            tokenizer if "src" in tokenizer else {"src": tokenizer, "tgt": tokenizer}
        )
    return described

"""Routes for load balancers, monitoring and operators."""

from flask import Response, jsonify
from prometheus_client import CONTENT_TYPE_LATEST

from ct2serve.api.gate import gate
from ct2serve.api.protocol import (
    Protocol,
    admin_route,
    open_route,
    openai_error,
    service,
    status_route,
    with_status,
)

routes = Protocol("operations", openai_error)


@routes.get("/health")
@open_route
def health() -> Response:
    return jsonify(status="ok")


@routes.get("/ready")
@open_route
def ready() -> Response:
    if service().is_ready:
        return jsonify(status="ready")
    waiting = {model.name: model.state for model in service().not_ready()}
    status = "temporary_folder_full" if service().is_out_of_disk else "not_ready"
    status = "draining" if service().draining else status
    return with_status(jsonify(status=status, models=waiting), 503)


@routes.post("/v1/reload")
@admin_route
def reload() -> Response:
    return jsonify(service().reload())


@routes.get("/metrics")
@status_route
def metrics() -> Response:
    return Response(gate().metrics.render(), content_type=CONTENT_TYPE_LATEST)

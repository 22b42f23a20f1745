"""The methods other than inference: each gives its reply's fields, from its HTTP route."""

import io
import json
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import grpc

from ct2serve.transport.grpc.call import Call, CallFailed, model_path

Method = Callable[[Call, Any], Any]
_REPOSITORY = "/v2/repository/models"


def _readiness(call: Call, path: str) -> dict[str, bool]:
    try:
        call.request("GET", path)
    except CallFailed as failure:
        if failure.code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND):
            return {"ready": False}
        raise
    return {"ready": True}


def _about_model(call: Call, message: Any, suffix: str = "") -> Any:
    return call.request("GET", model_path(message.name, message.version) + suffix).json


def _statistics(call: Call, message: Any) -> Any:
    if message.name:
        return _about_model(call, message, "/stats")
    return call.request("GET", "/v2/models/stats").json


def _post(call: Call, path: str, **fields: object) -> Any:
    return call.request("POST", path, io.BytesIO(json.dumps(fields).encode())).json or {}


def _load(call: Call, message: Any) -> Any:
    path = model_path(message.model_name, under=_REPOSITORY)
    return _post(call, f"{path}/load", parameters=dict.fromkeys(message.parameters))


def _unload(call: Call, message: Any) -> Any:
    return _post(call, f"{model_path(message.model_name, under=_REPOSITORY)}/unload")


# These need no key, and their messages have no fields.
OPEN_METHODS = ("ServerLive", "ServerReady")
METHODS: Mapping[str, Method] = MappingProxyType(
    {
        "ServerLive": lambda call, _: call.request("GET", "/v2/health/live").json,
        "ServerReady": lambda call, _: _readiness(call, "/v2/health/ready"),
        "ServerMetadata": lambda call, _: call.request("GET", "/v2").json,
        "ModelReady": lambda call, message: _readiness(
            call, model_path(message.name, message.version) + "/ready"
        ),
        "ModelMetadata": _about_model,
        "ModelConfig": lambda call, message: {"config": _about_model(call, message, "/config")},
        "ModelStatistics": _statistics,
        "RepositoryIndex": lambda call, message: {
            "models": _post(call, "/v2/repository/index", ready=message.ready) or []
        },
        "RepositoryModelLoad": _load,
        "RepositoryModelUnload": _unload,
    }
)

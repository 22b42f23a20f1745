"""One call's way through the HTTP routes, which gives it their keys, limits, log and metrics."""

import io
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO

import grpc
from flask import Flask, Response
from werkzeug.test import EnvironBuilder

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    499: grpc.StatusCode.CANCELLED,
    503: grpc.StatusCode.UNAVAILABLE,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
    507: grpc.StatusCode.RESOURCE_EXHAUSTED,
}
# A status travels in a header, and clients drop one above 8 KB.
_MAX_MESSAGE_CHARACTERS = 600


class CallFailed(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message[:_MAX_MESSAGE_CHARACTERS])
        self.code = _CODES.get(status, grpc.StatusCode.INTERNAL)


@dataclass(frozen=True)
class Call:
    app: Flask
    headers: Mapping[str, str]
    left: threading.Event = field(default_factory=threading.Event)

    def request(
        self,
        method: str,
        path: str,
        body: IO[bytes] | None = None,
        headers: Mapping[str, str] = {},
    ) -> Response:
        """The whole reply of a route that succeeded."""
        environ = EnvironBuilder(
            method=method,
            input_stream=body or io.BytesIO(),
            headers=[*self.headers.items(), *headers.items()],
        ).get_environ()
        # Set as it is, since the builder would read "%" and "?" in a model's name.
        environ["PATH_INFO"] = path.encode().decode("latin-1")
        environ["waitress.client_disconnected"] = self.left.is_set
        reply = self.app.response_class.from_app(self.app, environ, buffered=True)
        if reply.status_code >= 400:
            raise CallFailed(reply.get_json().get("error", ""), reply.status_code)
        assert isinstance(reply, Response)
        return reply


def model_path(name: str, version: str = "", under: str = "/v2/models") -> str:
    if not name or "/" in name + version:  # A slash would lead to another route.
        raise CallFailed(f"There is no model '{name[:100]}' of that version.", 404)
    return f"{under}/{name}/versions/{version}" if version else f"{under}/{name}"

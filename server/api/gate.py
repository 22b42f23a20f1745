"""What happens around every route: admission, access, errors, and the log line."""

import logging
import random
import re
import time
import traceback
from typing import Any

from flask import Flask, Response, current_app, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestEntityTooLarge

from ct2serve.api.access import Access
from ct2serve.api.metrics import Metrics
from ct2serve.api.overload import RetryAfter
from ct2serve.api.protocol import HttpError, Protocol, body_too_large, plain_error, service
from ct2serve.errors import Ct2serveError, Overloaded, RateLimited, StorageFull, Unauthorized
from ct2serve.hosting.resources.disk import is_disk_full
from ct2serve.logs import request_id
from ct2serve.service import Service

log = logging.getLogger(__name__)
access_log = logging.getLogger("ct2serve.requests")

# Set by the HTTP server in place of a body that it would not take.
REFUSED_BODY = "ct2serve.refused_body"


class Gate:
    """Admits fewer requests than there are threads, so that the open routes always get one."""

    def __init__(self, app: Flask) -> None:
        self._service: Service = app.extensions["ct2serve"]
        self.metrics = Metrics(self._service)
        self.retry_after = RetryAfter()
        self._access = Access()
        self._refusal_logged_at = -1
        # Not uuid4, whose system call costs each request a wait for the interpreter lock.
        self._ids = random.Random()
        app.extensions["ct2serve.gate"] = self
        app.before_request(self._enter)
        app.after_request(self._leave)
        app.register_error_handler(Exception, _answer_error)

    def _enter(self) -> None:
        g.started = time.monotonic()
        given_id = request.headers.get("X-Request-Id", "")
        is_harmless = re.fullmatch(r"[\w.-]{1,64}", given_id, re.A)
        request_id.set(given_id if is_harmless else self._ids.randbytes(16).hex())
        view = current_app.view_functions.get(request.endpoint or "")
        config = service().config.server
        is_upload = hasattr(view, "is_upload")
        request.max_content_length = config.max_upload_size if is_upload else config.max_text_size
        request.max_form_memory_size = config.max_text_size
        if refusal := request.environ.get(REFUSED_BODY):
            raise refusal
        if view is None or hasattr(view, "is_open") or request.method == "OPTIONS":
            return
        if not hasattr(view, "is_status"):
            left = request.environ.get("waitress.client_disconnected", lambda: False)
            g.context = self._service.admit(left)
        admin, metered = hasattr(view, "is_admin"), not hasattr(view, "is_unmetered")
        g.caller = self._access.check(config, _protocol_key(), admin=admin, metered=metered)

    def check_key_again(self) -> None:
        """For a request that may outlive its key."""
        self._access.check(service().config.server, _protocol_key(), admin=False, metered=False)

    def _leave(self, response: Response) -> Response:
        identifier, admitted, started = request_id.get(), g.get("context"), g.started
        # The rule and not the path, which can hold a caller's text.
        method, rule = request.method, request.url_rule.rule if request.url_rule else "(none)"
        response.headers["X-Request-Id"] = identifier
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.direct_passthrough = False  # Or closing a file's response would skip `finish`.

        @response.call_on_close
        def finish() -> None:
            seconds, status = time.monotonic() - started, response.status_code
            if admitted:
                self._service.release(admitted)
            if admitted and status < 400:
                self.retry_after.count(refused=False)
            self.metrics.record_request(rule, status, seconds)
            fields = {
                "method": method,
                "route": rule,
                "status": status,
                "seconds": round(seconds, 4),
            }
            is_news = (
                self.is_new_second(time.monotonic()) if status == 429 else admitted or status >= 400
            )
            level = logging.INFO if is_news else logging.DEBUG
            access_log.log(level, "%s %s %d %.3f s", *fields.values(), extra={"fields": fields})

        return response

    def is_new_second(self, now: float) -> bool:
        """With a log line for each refusal, every request's thread would queue for the log."""
        last, self._refusal_logged_at = self._refusal_logged_at, int(now)
        return int(now) != last


def gate() -> Gate:
    found: Gate = current_app.extensions["ct2serve.gate"]
    return found


def _protocol_key() -> str | None:
    protocol = _protocol()
    return protocol.find_key() if protocol else None


def _protocol() -> Protocol | None:
    """The route's own, or else the one that has this path for another method, or its prefix."""
    name, error = request.blueprint, request.routing_exception
    if isinstance(error, MethodNotAllowed) and error.valid_methods:
        endpoint, _ = current_app.url_map.bind("").match(
            request.path, min(set(error.valid_methods) - {"OPTIONS"})
        )
        name = endpoint.rpartition(".")[0]
    claims: dict[str, Protocol] = {}
    for protocol in current_app.blueprints.values():
        if isinstance(protocol, Protocol):
            if protocol.name == name:
                return protocol
            root = protocol.root(service().config.server)
            prefix = protocol.prefix if root is None else root
            if prefix is not None and f"{request.path}/".startswith(f"{prefix}/"):
                claims[prefix] = protocol
    return claims[max(claims, key=len)] if claims else None


def as_own_error(error: Exception) -> Ct2serveError:
    """Any failure as one that a protocol can render. Streaming replies use this too."""
    if isinstance(error, Ct2serveError):
        return error
    if is_disk_full(error):
        return StorageFull()
    if isinstance(error, RequestEntityTooLarge):
        view = current_app.view_functions.get(request.endpoint or "")
        key = "max_upload_size" if hasattr(view, "is_upload") else "max_text_size"
        if (request.content_length or 0) > (request.max_content_length or 0):
            return body_too_large(key, request.max_content_length)
        message = "The form has too many fields, or one above server.max_text_size."
        return HttpError(message, 413, "too_large")
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        return HttpError(f"{error.name}: {error.description}", error.code or 400, code)
    # Without the message, which may quote a caller's text.
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("A bug in ct2serve: %s\n%s", type(error).__name__, frames)
    return Ct2serveError(f"Internal error; the log has it under {request_id.get()}.")


def _answer_error(error: Exception) -> Any:
    own, protocol = as_own_error(error), _protocol()
    response = (protocol.render_error if protocol else plain_error)(own)
    if isinstance(own, Overloaded):
        extra_s = 0 if isinstance(own, RateLimited) else gate().retry_after.count(refused=True)
        response.headers["Retry-After"] = str(own.retry_after_s + extra_s)
    if isinstance(own, Unauthorized) and response.status_code == own.status:
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, MethodNotAllowed):
        response.headers["Allow"] = ", ".join(error.valid_methods or ())
    return response

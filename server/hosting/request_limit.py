"""The limit on requests in progress, which all models share."""

import threading

from ct2serve.batching.context import POLL_S, RequestContext
from ct2serve.errors import ModelUnavailable, Overloaded
from ct2serve.hosting.resources.request_memory import RequestMemory, Reservation


class Admission:
    def __init__(self, max_requests: int, memory: RequestMemory) -> None:
        self._memory = memory
        self.draining = False
        self._max_requests = max_requests
        self._changed = threading.Condition()
        self._admitted = 0

    def enter(self, context: RequestContext, *, wait: bool) -> None:
        """Gives the request its permit. Without `wait`, a full server refuses it."""
        with self._changed:
            while wait and self._admitted >= self._max_requests:
                self._changed.wait(POLL_S)
                context.check()
            if self.draining:
                raise ModelUnavailable("The server is shutting down.")
            if self._admitted >= self._max_requests:
                raise Overloaded(f"The server has its limit of {self._max_requests} requests.")
            self._admitted += 1
            context.permit = Reservation(self._memory)

    def leave(self, context: RequestContext) -> None:
        permit, context.permit = context.permit, None
        if permit:
            permit.release()
        with self._changed:
            self._admitted -= 1
            self._changed.notify_all()

    def drain(self, timeout_s: float) -> bool:
        """Refuses new requests. True if those in progress ended in time."""
        with self._changed:
            self.draining = True
            return self._changed.wait_for(lambda: not self._admitted, timeout_s)

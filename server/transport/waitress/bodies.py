"""Limits on request bodies inside waitress, which spools each one whole before the app sees it."""

import weakref
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import WSGITask
from waitress.utilities import RequestEntityTooLarge

from ct2serve.api.gate import REFUSED_BODY
from ct2serve.api.protocol import body_too_large
from ct2serve.errors import Ct2serveError, Overloaded

# All bodies that are being received or worked on may add up to this many of the largest.
SPOOLED_UPLOADS = 8
_CHECK_EVERY_BYTES = 256 * 1024


class _Task(WSGITask):
    def get_environment(self) -> Any:
        environ: Any = super().get_environment()
        environ[REFUSED_BODY] = getattr(self.request, "refusal", None)
        return environ


def limited_channel(max_body_bytes: int) -> type[HTTPChannel]:
    """A connection that stops reading a body that is too much, and lets the app say why."""
    spooling: weakref.WeakSet[HTTPRequestParser] = weakref.WeakSet()

    class Parser(HTTPRequestParser):
        refusal: Ct2serveError | None = None

        def received(self, data: bytes) -> int:
            before = self.body_bytes_received // _CHECK_EVERY_BYTES
            consumed = super().received(data)
            if isinstance(self.error, RequestEntityTooLarge):
                self._refuse(body_too_large("max_upload_size", max_body_bytes))
            elif self.body_bytes_received // _CHECK_EVERY_BYTES > before:
                spooling.add(self)
                total = sum(parser.body_bytes_received for parser in spooling)
                if total > SPOOLED_UPLOADS * max_body_bytes:
                    self._refuse(
                        Overloaded("The server holds all the uploads that it has room for.")
                    )
            return consumed

        def close(self) -> None:
            super().close()
            self.body_bytes_received = 0

        def _refuse(self, refusal: Ct2serveError) -> None:
            self.refusal, self.error = refusal, None
            self.completed, self.expect_continue, self.body_bytes_received = True, False, 0
            # The rest of the body is no next request.
            self.headers = {**self.headers, "CONNECTION": "close"}

    class Channel(HTTPChannel):
        parser_class = Parser
        task_class = _Task

    return Channel

"""One thin blueprint per protocol. Another protocol is one file and one line here."""

from ct2serve.api import native, opennmt, operations
from ct2serve.api.protocol import Protocol

PROTOCOLS: list[Protocol] = [
    native.routes,
    opennmt.routes,
    operations.routes,
]

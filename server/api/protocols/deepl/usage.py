"""How much each key has had translated through DeepL's routes."""

import threading
from collections import Counter

from flask import Response
from pydantic import BaseModel

from ct2serve.api.protocol import app_state, caller
from ct2serve.api.protocols.deepl.protocol import deepl_protocol, reply

# How DeepL says that there is no limit.
NO_LIMIT = 10**12

routes = deepl_protocol("usage")


class Usage:
    """Source characters since the process started. It limits nothing, so it is not stored."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._characters: Counter[str] = Counter()

    def add(self, owner: str, characters: int) -> None:
        with self._lock:
            self._characters[owner] += characters

    def of(self, owner: str) -> int:
        return self._characters[owner]


@routes.route("/v2/usage", methods=["GET", "POST"])
def usage() -> Response:
    count = app_state(Usage).of(caller())
    return reply({"character_count": count, "character_limit": NO_LIMIT}, BaseModel)

"""How long to keep refused callers away, since refusing a crowd takes the engine's cores."""

import math
import threading
import time
from collections.abc import Callable

# Counts fade with this time constant.
MEMORY_S = 10
# A slow server can still afford this many refusals a second.
LEAST_RATE = 25
MAX_EXTRA_S = 29


class Crowd:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._answers = self._refusals = 0.0
        self._counted_at = clock()

    def count_answer(self) -> None:
        with self._lock:
            self._fade()
            self._answers += 1

    def count_refusal(self) -> int:
        """The seconds that it would take to answer everyone who was refused lately."""
        with self._lock:
            self._fade()
            self._refusals += 1
            rate = max(LEAST_RATE, self._answers / MEMORY_S)
            return min(MAX_EXTRA_S, int(self._refusals / rate))

    def _fade(self) -> None:
        now = self._clock()
        share = math.exp((self._counted_at - now) / MEMORY_S)
        self._answers *= share
        self._refusals *= share
        self._counted_at = now

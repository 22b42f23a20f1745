"""Keeps refusals cheap and few, since refusing a crowd takes the engine's cores."""

import math
import time
from collections.abc import Callable

# Counts fade with this time constant.
MEMORY_S = 10
# A slow server can still afford this many refusals a second.
LEAST_RATE = 25
MAX_EXTRA_S = 29
LOG_EVERY_S = 1


class Crowd:
    """Has no lock: a lost count does no harm, while hundreds of threads would queue for one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._answers = self._refusals = 0.0
        self._counted_at = self._next_line_at = clock()

    def count_answer(self) -> None:
        self._fade()
        self._answers += 1

    def count_refusal(self) -> int:
        """The seconds that it would take to answer everyone who was refused lately."""
        self._fade()
        self._refusals += 1
        rate = max(LEAST_RATE, self._answers / MEMORY_S)
        return min(MAX_EXTRA_S, int(self._refusals / rate))

    def is_time_to_log(self) -> bool:
        """With a line for each refusal, every request's thread ends up queuing for the log."""
        if is_time := (now := self._clock()) >= self._next_line_at:
            self._next_line_at = now + LOG_EVERY_S
        return is_time

    def _fade(self) -> None:
        now = self._clock()
        share, self._counted_at = math.exp((self._counted_at - now) / MEMORY_S), now
        self._answers *= share
        self._refusals *= share

"""Moving and freeing CTranslate2's weights, which takes more than asking once."""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ct2serve.errors import EngineError

_PARK_TRIES = 200
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class Ct2Weights:
    """The part of an engine that is the same for text and speech."""

    def __init__(self, ct2_model: Any) -> None:
        self.ct2_model = ct2_model

    def park(self) -> None:
        # The call does nothing, in silence, until the last batch has quite left its thread.
        for _ in range(_PARK_TRIES):
            self.ct2_model.unload_model(to_cpu=True)
            if not self.ct2_model.model_is_loaded:
                return
            time.sleep(0.01)
        raise EngineError("The engine did not give up its GPU memory.")

    def unpark(self) -> None:
        self.ct2_model.load_model()


def return_freed_memory() -> None:
    """glibc keeps freed memory for the process unless it is told not to."""
    _call_glibc("malloc_trim", 0)


def use_one_heap() -> None:
    """Call before starting threads: each of glibc's further heaps keeps up to 64 MB for good."""
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


@contextmanager
def fresh_pages() -> Iterator[None]:
    """A packed matrix leaves megabytes of its block unwritten, which are free only on new pages."""
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 4 * 2**20)
    try:
        yield
    finally:
        # glibc no longer adapts these, so they get the values that it would rise to.
        _call_glibc("mallopt", _M_MMAP_THRESHOLD, 32 * 2**20)
        _call_glibc("mallopt", _M_TRIM_THRESHOLD, 64 * 2**20)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)

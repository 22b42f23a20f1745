"""Changes the threads of a batch that is running. CTranslate2 itself fixes them at load."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache

_SOFT_PAUSE = 1


@cache
def _runtime() -> ctypes.PyDLL | None:
    """The copy of GNU OpenMP that CTranslate2 is linked to; other packages bring their own."""
    if sys.platform != "linux":
        return None
    from ctranslate2 import _ext

    library = ctypes.PyDLL(_ext.__file__)
    return library if hasattr(library, "omp_pause_resource_all") else None


class Team:
    """The threads of one batch on a single-threaded replica.

    OpenMP's setting belongs to a thread, so call this on the engine's own: in a token callback.
    """

    def __init__(self, allowed: Callable[[], int]) -> None:
        self._allowed = allowed
        self._size: int | None = None

    def adjust(self) -> None:
        """Starts with the threads that are allowed, then only shrinks: starting them is slow."""
        if self._size != 1:
            allowed = self._allowed()
            if self._size is None or allowed < self._size:
                self._resize(allowed)

    def release(self) -> None:
        if self._size != 1:
            self._resize(1)

    def _resize(self, size: int) -> None:
        self._size = size
        if (runtime := _runtime()) and runtime.omp_get_max_threads() != size:
            # Ends the helpers, since even idle ones slow down the next replica that has some.
            runtime.omp_pause_resource_all(_SOFT_PAUSE)
            runtime.omp_set_num_threads(size)

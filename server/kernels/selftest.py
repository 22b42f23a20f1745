"""Holds each kernel against the engine's own function, on this CPU, before any is used."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ct2serve.kernels.functions import Array, Functions


def first_disagreement(kernels: ctypes.CDLL, engine: ctypes.CDLL) -> str | None:
    """The name of a function whose results differ, if there is one."""
    # On a thread that ends: its OpenMP helpers and settings end with it.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_compare, kernels, engine).result()


def _compare(kernels: ctypes.CDLL, engine: ctypes.CDLL) -> str | None:
    engine.omp_set_num_threads(1)
    kernels.ct2serve_set_trial(True)
    for name, *arguments in _cases():
        ours, theirs = (getattr(Functions(each), name)(*arguments) for each in (kernels, engine))
        pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
        if not all(_agree(*pair) for pair in pairs):
            return str(name)
    return None


def _agree(ours: Array, theirs: Array) -> bool:
    if ours.dtype == np.float32:
        return np.allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    return np.array_equal(ours, theirs)


def _cases() -> Iterator[tuple[Any, ...]]:
    """Shapes that reach every size of tile, and every kind of tail."""
    random = np.random.default_rng(0)

    def floats(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    for rows in (1, 2, 3, 7, 21):
        # Weights this small cannot saturate, which differs between instruction sets.
        weights = random.integers(-64, 65, (37, 192), np.int8)
        offsets = random.integers(-(10**6), 10**6, 37, np.int32)
        yield "gemm_int8", random.integers(0, 256, (rows, 192), np.uint8), weights, offsets
        yield "gemm_batch", floats(2, rows, 64), floats(2, 19, 64), 0.125, True
        yield "gemm_batch", floats(2, rows, 19), floats(2, 19, 72), 1.0, False
    yield "quantize", floats(3, 96)
    for log in (False, True):
        yield "softmax", 5 * floats(3, 77), np.array([77, 5, 0], np.int32), log
    for k in (1, 8):
        yield "top_k", floats(3, 333), k

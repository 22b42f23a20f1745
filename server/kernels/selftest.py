"""Holds each kernel against the engine's own function, on this CPU, before any is used."""

import ctypes
import math
import random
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
    both = Functions(kernels, engine), Functions(engine, engine)
    for name, *arguments in _cases():
        ours, theirs = (getattr(each, name)(*arguments) for each in both)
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
    source = random.Random(0)  # NumPy's generators would add megabytes to the process.

    def integers(dtype: type, *shape: int) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return np.frombuffer(source.randbytes(size), dtype).reshape(shape)

    def floats(*shape: int) -> Array:
        return (integers(np.int32, *shape) / 2**31).astype(np.float32)

    for rows in (1, 2, 3, 7, 14):
        # Weights this small cannot saturate, which differs between instruction sets.
        weights, offsets = integers(np.int8, 37, 192) // 2, integers(np.int32, 37) // 4
        yield "gemm_int8", integers(np.uint8, rows, 192), weights, offsets
        yield "gemm_float", floats(rows, 72), floats(37, 72)
        yield "gemm_batch", floats(2, rows, 64), floats(2, 19, 64), 0.125, True
        yield "gemm_batch", floats(2, rows, 41), floats(2, 41, 72), 1.0, False
    yield "quantize", floats(3, 96)
    for log in (False, True):
        yield "softmax", 9 * floats(3, 77), np.array([77, 5, 0], np.int32), log
    for k in (1, 8):
        yield "top_k", floats(3, 333), k
    yield "gather", floats(6, 2, 5), np.array([1, 0, 0, 3, 5, 2], np.int32)

"""Calls the replaced functions on NumPy arrays, in the engine or in a library of kernels."""

import ctypes
from ctypes import c_bool, c_float, c_int, c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_PRIMITIVES = "_ZN11ctranslate210primitivesILNS_6DeviceE0EE"
_GEMM_INT8 = _PRIMITIVES + "4gemmIaiEEvbbbblllfPKT_lS6_lfPT0_lPKS7_"
_GEMM_FLOAT = _PRIMITIVES + "4gemmIffEEvbbbblllfPKT_lS6_lfPT0_lPKS7_"
_GEMM_BATCH = _PRIMITIVES + "18gemm_batch_stridedIffEEvbblllfPKT_llS6_llfPT0_lll"
_QUANTIZE = "_ZN11ctranslate23cpu11quantize_s8ILNS0_6CpuIsaE2EEEvPKfPaPfllbb"
_SOFTMAX = "_ZN11ctranslate23cpu7softmaxILNS0_6CpuIsaE2EEEvPKfPKiPfllb"
_TOP_K = "_ZNK11ctranslate23ops4TopK7computeILNS_6DeviceE0EfiEEvRKNS_11StorageViewERS4_S7_"
_GATHER = "_ZNK11ctranslate23ops6GatherclERNS_11StorageViewERKS2_"
_NEW_TOP_K, _NEW_GATHER = "_ZN11ctranslate23ops4TopKC1Ell", "_ZN11ctranslate23ops6GatherC1Ell"
_COPY_TENSOR = "_ZN11ctranslate211StorageViewC1ERKS0_b"
_FREE_TENSOR = "_ZN11ctranslate211StorageViewD1Ev"
_ENGINE_TYPES = ("float32", "int8", "int16", "int32")


class _Tensor(ctypes.Structure):
    """`Tensor` of src/engine.h, as a view of an array."""

    _fields_ = (
        *((name, c_int) for name in ("dtype", "device", "device_index")),
        *((name, c_void_p) for name in ("allocator", "data")),
        *((name, c_int64) for name in ("allocated_size", "size")),
        *((name, c_void_p) for name in ("shape_begin", "shape_end", "shape_capacity")),
    )

    def __init__(self, array: Array) -> None:
        self._shape = np.array(array.shape, np.int64)
        begin, size = self._shape.ctypes.data, array.size
        end, dtype = begin + self._shape.nbytes, _ENGINE_TYPES.index(array.dtype.name)
        super().__init__(dtype, 0, 0, None, array.ctypes.data, size, size, begin, end, end)


class Functions:
    """Arrays must be contiguous, and of the types that src/exports.cpp declares."""

    def __init__(self, library: ctypes.CDLL, engine: ctypes.CDLL) -> None:
        self._library = library
        self._engine = engine

    def gemm_int8(self, a: Array, b: Array, offsets: Array) -> Array:
        (m, k), n = a.shape, len(b)
        c = np.full((m, n), -1, np.int32)
        self._call(
            _GEMM_INT8, False, False, False, True, m, n, k, 1.0, a, k, b, k, 0.0, c, n, offsets
        )
        return c

    def gemm_float(self, a: Array, b: Array) -> Array:
        (m, k), n = a.shape, len(b)
        c = np.full((m, n), np.nan, np.float32)
        self._call(
            _GEMM_FLOAT, False, False, False, True, m, n, k, 1.0, a, k, b, k, 0.0, c, n, None
        )
        return c

    def gemm_batch(self, a: Array, b: Array, alpha: float, transpose_b: bool) -> Array:
        (count, m, k), n = a.shape, b.shape[1 if transpose_b else 2]
        c = np.full((count, m, n), np.nan, np.float32)
        operands = (a, k, m * k, b, b.shape[2], n * k, 0.0, c, n, m * n)
        self._call(_GEMM_BATCH, False, transpose_b, m, n, k, alpha, *operands, count)
        return c

    def quantize(self, x: Array) -> tuple[Array, Array]:
        y, scales = np.zeros(x.shape, np.uint8), np.zeros(len(x), np.float32)
        self._call(_QUANTIZE, x, y, scales, *x.shape, True, True)
        return y, scales

    def softmax(self, x: Array, lengths: Array | None, log: bool) -> Array:
        y = x.copy()  # The engine mostly works in place.
        self._call(_SOFTMAX, y, lengths, y, *x.shape, log)
        return y

    def top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        values, places = np.zeros((len(x), k), np.float32), np.zeros((len(x), k), np.int32)
        operation = self._construct(_NEW_TOP_K, k, -1)
        self._call(_TOP_K, operation, _Tensor(x), _Tensor(values), _Tensor(places))
        return values, places

    def gather(self, x: Array, sources: Array) -> Array:
        # This one may replace its tensor's memory, so it gets a copy that the engine owns.
        owned = _Tensor(x)
        self._engine[_COPY_TENSOR](ctypes.byref(owned), ctypes.byref(_Tensor(x)), False)
        operation = self._construct(_NEW_GATHER, 0, 0)
        self._call(_GATHER, operation, owned, _Tensor(sources))
        y = np.frombuffer(ctypes.string_at(owned.data, owned.size * x.itemsize), x.dtype)
        self._engine[_FREE_TENSOR](ctypes.byref(owned))
        return y.reshape(len(sources), *x.shape[1:])

    def _construct(self, symbol: str, *arguments: int) -> Array:
        memory = np.zeros(256, np.uint8)  # Ample for any of the engine's operations.
        self._engine[symbol](*map(_to_c, (memory, *arguments)))
        return memory

    def _call(self, symbol: str, *arguments: object) -> None:
        self._library[symbol](*map(_to_c, arguments))


def _to_c(value: object) -> object:
    match value:
        case bool():
            return c_bool(value)
        case int():
            return c_int64(value)
        case float():
            return c_float(value)
        case np.ndarray():
            return c_void_p(value.ctypes.data)
        case _Tensor():
            return ctypes.byref(value)
    return value

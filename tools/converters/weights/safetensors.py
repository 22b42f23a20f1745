"""The safetensors format. Its own library cannot give bfloat16 to NumPy."""

import json
import math
from pathlib import Path
from typing import Any

from ct2serve.converters.folder.files import refuse_placeholder
from ct2serve.converters.weights.tensor import Storage, Tensor
from ct2serve.errors import ConversionError

_MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
_TYPES = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def read_safetensors(path: Path) -> dict[str, Tensor]:
    refuse_placeholder(path)
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        if header_size > _MAX_HEADER_BYTES:
            raise ConversionError(f"{path} is not a safetensors file")
        header = file.read(header_size)
    try:
        return {
            name: _locate(path, 8 + header_size, entry)
            for name, entry in json.loads(header).items()
            if name != "__metadata__"
        }
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ConversionError(f"{path} is cut off or damaged: its header is unreadable") from error


def _locate(path: Path, data_start: int, entry: dict[str, Any]) -> Tensor:
    begin, end = map(int, entry["data_offsets"])
    if not 0 <= begin <= end <= path.stat().st_size - data_start:
        raise ConversionError(f"{path} is cut off or damaged: a tensor lies outside the file")
    shape = tuple(map(int, entry["shape"]))
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    dtype = _TYPES.get(entry["dtype"], entry["dtype"])
    return Tensor(Storage(path, data_start + begin, end - begin), dtype, shape, strides)

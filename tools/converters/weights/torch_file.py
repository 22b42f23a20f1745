"""Both containers of `torch.save`: a zip since torch 1.6, and a row of pickles before it."""

import io
import mmap
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from ct2serve.converters.folder.files import check_member_name, refuse_placeholder
from ct2serve.converters.weights.tensor import Storage, Tensor
from ct2serve.converters.weights.unpickle import RestrictedUnpickler
from ct2serve.errors import ConversionError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_STORAGE_TYPES = {
    "DoubleStorage": ("float64", 8),
    "FloatStorage": ("float32", 4),
    "HalfStorage": ("float16", 2),
    "BFloat16Storage": ("bfloat16", 2),
    "LongStorage": ("int64", 8),
    "IntStorage": ("int32", 4),
    "ShortStorage": ("int16", 2),
    "CharStorage": ("int8", 1),
    "ByteStorage": ("uint8", 1),
    "BoolStorage": ("bool", 1),
}


def read_torch(path: Path) -> Any:
    """The saved object, with a Tensor for each tensor and a StandIn for each class's instance."""
    refuse_placeholder(path)
    with path.open("rb") as file:
        head = file.read(32)
        if not head.startswith(b"PK\x03\x04") and not head.startswith(b"\x80"):
            raise ConversionError(f"{path} is not a checkpoint: torch did not write it")
        try:
            return _read_zip(path, file) if head.startswith(b"PK") else _read_legacy(path, file)
        except ConversionError:
            raise
        except Exception as error:  # A damaged pickle or zip can raise nearly anything.
            raise ConversionError(
                f"{path} is cut off or damaged ({type(error).__name__}: {error!s:.100})"
            ) from error


def _read_zip(path: Path, file: BinaryIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            check_member_name(path, name)
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if "data.pkl" not in entries:
        raise ConversionError(f"{path} is not a checkpoint: it is a zip without data.pkl")

    def locate(name: str) -> Storage:
        entry = entries[name]
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ConversionError(f"{path} was compressed after torch wrote it; use the original")
        file.seek(entry.header_offset)
        header = struct.Struct("<26xHH")  # It ends in the lengths of the two fields that follow.
        start = entry.header_offset + header.size + sum(header.unpack(file.read(header.size)))
        if start + entry.file_size > path.stat().st_size:
            raise EOFError(name)
        # torch can be told to leave checksums out.
        return Storage(path, start, entry.file_size, entry.CRC or None)

    def read(name: str) -> bytes:
        storage = locate(name)
        return storage.read(0, storage.size).tobytes()

    if "byteorder" in entries and read("byteorder") != b"little":
        raise ConversionError(f"{path} was saved on a big-endian machine")
    return _unpickle(io.BytesIO(read("data.pkl")), lambda key, _: locate(f"data/{key}"))


def _read_legacy(path: Path, file: BinaryIO) -> Any:
    sizes: dict[str, int] = {}

    def measure(key: str, size: int) -> Storage:
        sizes[key] = size
        return Storage(path, 0, size)

    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        _unpickle(data, measure)
        if _LEGACY_MAGIC not in data[:32]:
            raise ConversionError(f"{path} is not a checkpoint: it is a plain pickle")
        _unpickle(data, measure)  # The container's version.
        if not _unpickle(data, measure)["little_endian"]:
            raise ConversionError(f"{path} was saved on a big-endian machine")
        # A storage's offset depends on the sizes of those before it, so unpickle twice.
        checkpoint_start = data.tell()
        _unpickle(data, measure)
        keys = _unpickle(data, measure)
        position = data.tell()
        storages = {}
        for key in keys:
            position += 8  # The element count.
            storages[key] = Storage(path, position, sizes[key])
            position += sizes[key]
        if position > len(data):
            raise EOFError("the tensors end after the file does")
        data.seek(checkpoint_start)
        return _unpickle(data, lambda key, _: storages[key])


def _unpickle(file: Any, locate: Callable[[str, int], Storage]) -> Any:
    def load_storage(reference: Any) -> tuple[Storage, str] | None:
        if reference[0] != "storage":
            return None  # The old container also keeps the source text of modules here.
        _, storage_type, key, _device, count = reference[:5]
        dtype, width = _STORAGE_TYPES.get(storage_type.pickled_name.split(".")[-1], ("unknown", 1))
        return locate(key, count * width), dtype

    def rebuild_tensor(typed: Any, offset: int, shape: Any, strides: Any, *_: Any) -> Tensor:
        storage, dtype = typed
        return Tensor(storage, dtype, tuple(shape), tuple(strides), offset)

    functions: dict[str, Callable[..., Any]] = {
        "torch._utils._rebuild_tensor": rebuild_tensor,
        "torch._utils._rebuild_tensor_v2": rebuild_tensor,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    }
    return RestrictedUnpickler(file, functions, load_storage).load()

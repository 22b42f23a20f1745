"""An inference request's body: decompressed, within its limit, and on disk if it is large."""

from __future__ import annotations

import io
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from flask import request

from ct2serve.api.protocol import HttpError, app_state, body_too_large, service
from ct2serve.errors import InvalidRequest, Overloaded

CHUNK_BYTES = 2**16
IN_MEMORY_BYTES = 2**20
# A small body can unpack to a thousand times its size, so few may do that at once.
MAX_LARGE_UNPACKED = 8


class LargeUnpacked(threading.BoundedSemaphore):
    def __init__(self) -> None:
        super().__init__(MAX_LARGE_UNPACKED)


class Span(io.RawIOBase):
    """A range of the body, as a file of its own. Several threads may each read theirs."""

    def __init__(self, file: IO[bytes], lock: threading.Lock, start: int, size: int) -> None:
        self._file, self._lock, self._start = file, lock, start
        self._position = 0
        self.size = size

    @classmethod
    def whole(cls, file: IO[bytes]) -> Span:
        return cls(file, threading.Lock(), 0, file.seek(0, io.SEEK_END))

    @property
    def remaining(self) -> int:
        return self.size - self._position

    def take(self, size: int, what: str) -> Span:
        """The next bytes, unread. `what` names them if there are too few."""
        if size > self.remaining:
            raise InvalidRequest(f"{what} needs {size} bytes, but {self.remaining} are left.")
        self._position += size
        return Span(self._file, self._lock, self._start + self._position - size, size)

    def readinto(self, buffer: Any) -> int:
        if self.remaining <= 0:
            return 0
        with self._lock:
            self._file.seek(self._start + self._position)
            data = self._file.read(min(len(buffer), self.remaining))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise ValueError("negative position")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@contextmanager
def open_body(limit_key: str) -> Iterator[Span]:
    """`limit_key` is the key of the `server` section that bounds the decompressed size."""
    config = service().config.server
    limit = getattr(config, limit_key)
    chunks: Iterator[bytes] = iter(partial(request.stream.read, CHUNK_BYTES), b"")
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity"):
        chunks = _decompressed(chunks, encoding)
    with ExitStack() as stack:
        file = stack.enter_context(SpooledTemporaryFile(IN_MEMORY_BYTES))
        free_size = max(config.max_text_size, request.content_length or 0)
        for chunk in chunks:
            size = file.tell() + len(chunk)
            if size > limit:
                raise body_too_large(limit_key, limit)
            if encoding and file.tell() <= free_size < size:
                if not app_state(LargeUnpacked).acquire(blocking=False):
                    raise Overloaded("Too many large compressed bodies are in progress.")
                stack.callback(app_state(LargeUnpacked).release)
            file.write(chunk)
        yield Span.whole(file)


def _decompressed(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    if encoding not in ("gzip", "deflate"):
        message = f"Content-Encoding '{encoding[:20]}' is not supported; use gzip or deflate."
        raise HttpError(message, 415, "unsupported_encoding")
    stream = zlib.decompressobj(zlib.MAX_WBITS | (16 if encoding == "gzip" else 0))
    try:
        for data in chunks:
            while not stream.eof and (piece := stream.decompress(data, CHUNK_BYTES)):
                yield piece
                data = stream.unconsumed_tail
            if stream.eof:
                break
    except zlib.error as error:
        raise InvalidRequest(f"The body is not valid {encoding} data: {error}") from None
    if not stream.eof:
        raise InvalidRequest(f"The body's {encoding} data is cut short.")
    if stream.unused_data or next(chunks, None):
        raise InvalidRequest(f"The body goes on after the end of its {encoding} data.")

"""Uploads as ranges of the body that the transport has spooled, so that none is on disk twice."""

from __future__ import annotations

import io
import threading
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, cast

from flask import Request, request
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.formparser import FormDataParser, MultiPartParser
from werkzeug.sansio import multipart

from ct2serve.api.protocol import reserve_for_parsing
from ct2serve.errors import InvalidRequest

CHUNK_BYTES = 2**16
_NO_MORE = (multipart.Epilogue, multipart.NeedData)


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
        return self.between(self._position - size, self._position)

    def between(self, start: int, end: int) -> Span:
        return Span(self._file, self._lock, self._start + start, end - start)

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


def spooled_body() -> Span:
    """The whole body. Both transports have received all of it before the application runs."""
    request.stream  # noqa: B018  Refuses a body above the route's limit.
    return Span(request.environ["wsgi.input"], threading.Lock(), 0, request.content_length or 0)


class _FormParser(FormDataParser):
    def parse(
        self,
        stream: IO[bytes],
        mimetype: str,
        content_length: int | None,
        options: dict[str, str] | None = None,
    ) -> Any:
        boundary = (options or {}).get("boundary")
        if mimetype != "multipart/form-data" or not boundary:
            return super().parse(stream, mimetype, content_length, options)
        body, fields, files = spooled_body(), [], []
        try:
            for part, content in self._parts(body, boundary.encode("ascii")):
                if isinstance(part, multipart.File):
                    file = cast(IO[bytes], io.BufferedReader(content))
                    upload = FileStorage(file, part.filename, part.name, headers=part.headers)
                    files.append((part.name, upload))
                else:
                    fields.append((part.name, self._text(part, content)))
        except ValueError:  # As in Werkzeug: the route then names the field that it lacks.
            fields, files = [], []
        return io.BytesIO(), self.cls(fields), self.cls(files)

    def _text(self, field: multipart.Field, content: Span) -> str:
        if self.max_form_memory_size is not None and content.size > self.max_form_memory_size:
            raise RequestEntityTooLarge
        reserve_for_parsing(data := content.readall(), b"")
        return data.decode(MultiPartParser().get_part_charset(field.headers), "replace")

    def _parts(
        self, body: Span, boundary: bytes
    ) -> Iterator[tuple[multipart.Field | multipart.File, Span]]:
        decoder = multipart.MultipartDecoder(
            boundary, self.max_form_memory_size, max_parts=self.max_form_parts
        )
        part, start, size = None, None, 0
        for chunk in chain(iter(partial(body.read, CHUNK_BYTES), b""), [None]):
            decoder.receive_data(chunk)
            while not isinstance(event := decoder.next_event(), _NO_MORE):
                if isinstance(event, multipart.Field | multipart.File):
                    part, start, size = event, None, 0
                elif isinstance(event, multipart.Data) and part:
                    size += len(event.data)
                    if event.more_data:
                        # The decoder holds just the bytes that follow those it has handed out.
                        start = body.tell() - len(decoder.buffer) - size if size else None
                    elif start is None:
                        # It lies within one chunk, and the decoder has passed its end by now.
                        reserve_for_parsing(event.data, b"")
                        yield part, Span.whole(io.BytesIO(event.data))
                    else:
                        yield part, body.between(start, start + size)


class InPlaceRequest(Request):
    form_data_parser_class = _FormParser

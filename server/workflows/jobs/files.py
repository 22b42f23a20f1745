"""Uploads and results on disk, and a reader for them that works from any machine."""

import io
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

Role = Literal["input", "result"]

# What one call to the store carries.
CHUNK_BYTES = 2**20


class JobFiles:
    """Named by the job's id alone, so that no caller's text reaches a path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def write(self, job_id: str, role: Role, offset: int, data: bytes) -> None:
        with self._path(job_id, role).open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)

    def sync(self, job_id: str, role: Role) -> None:
        """Makes the file and its name survive a power cut."""
        with self._path(job_id, role).open("r+b") as file:
            os.fsync(file.fileno())
        if os.name == "posix":
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def read(self, job_id: str, role: Role, offset: int, size: int) -> bytes:
        with self._path(job_id, role).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def size(self, job_id: str, role: Role) -> int:
        return self._path(job_id, role).stat().st_size

    def remove(self, job_id: str, *roles: Role) -> None:
        for role in roles or ("input", "result"):
            self._path(job_id, role).unlink(missing_ok=True)

    def keep_only(self, wanted: Collection[tuple[str, Role]]) -> None:
        """Removes what a crash has left behind."""
        paths = {self._path(*one) for one in wanted}
        for path in (*self.folder.glob("*.input"), *self.folder.glob("*.result")):
            if path not in paths:
                with suppress(OSError):
                    path.unlink()

    def _path(self, job_id: str, role: Role) -> Path:
        return self.folder / f"{job_id}.{role}"


def chunks(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each offset and its bytes. An empty file has one too, so that it gets written."""
    for offset in range(0, file.seek(0, io.SEEK_END) or 1, CHUNK_BYTES):
        file.seek(offset)
        yield offset, file.read(CHUNK_BYTES)


def open_ranges(size: int, read: Callable[[int, int], bytes]) -> IO[bytes]:
    """A seekable file whose bytes come from `read(offset, size)`."""
    return io.BufferedReader(_Ranges(size, read), CHUNK_BYTES // 4)


class _Ranges(io.RawIOBase):
    def __init__(self, size: int, read: Callable[[int, int], bytes]) -> None:
        self._size, self._read, self._position = size, read, 0

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._position, CHUNK_BYTES)
        data = self._read(self._position, wanted) if wanted > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(CHUNK_BYTES), b""))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("negative position")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

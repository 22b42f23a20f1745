"""Translated files that wait to be fetched. They are on disk, outside the memory limit."""

import io
import secrets
import shutil
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import IO

from ct2serve.errors import NotFound, TooLarge

LIFETIME_S = 30 * 60
MAX_FILES = 1000
MAX_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Download:
    name: str
    path: Path
    size: int
    expires_at: float


class Downloads:
    """When it is full, the oldest files make room."""

    def __init__(
        self, lifetime_s: float = LIFETIME_S, max_files: int = MAX_FILES, max_bytes: int = MAX_BYTES
    ) -> None:
        self._lifetime_s, self._max_files, self._max_bytes = lifetime_s, max_files, max_bytes
        self._lock = threading.Lock()
        self._files: dict[str, Download] = {}  # The oldest first.
        self._is_sweeping = False
        self._folder: Path | None = None
        self.size = 0

    def add(self, name: str, content: IO[bytes]) -> str:
        """Returns the file's key, which cannot be guessed and ends with its name."""
        size = content.seek(0, io.SEEK_END)
        if size > self._max_bytes:
            raise TooLarge(
                f"A stored file may have {self._max_bytes} bytes; use POST /v1/translate/file."
            )
        path = self._private_folder() / secrets.token_hex(16)
        content.seek(0)
        try:
            with path.open("xb") as stored:
                shutil.copyfileobj(content, stored)
        except OSError:
            path.unlink(missing_ok=True)
            raise
        key = f"{secrets.token_hex(16)}.{name}"
        with self._lock:
            self._files[key] = Download(name, path, size, time.monotonic() + self._lifetime_s)
            self.size += size
            while len(self._files) > self._max_files or self.size > self._max_bytes:
                self._drop_oldest()
            if not self._is_sweeping:
                self._is_sweeping = True
                threading.Thread(target=self._sweep, name="downloads", daemon=True).start()
        return key

    def open(self, key: str) -> tuple[str, IO[bytes]]:
        """The file's name and content. Once it is open, it can be read even if it expires."""
        if found := self._files.get(key):
            with suppress(FileNotFoundError):
                return found.name, found.path.open("rb")
        raise NotFound(
            f"No such file. Translated files are kept for {self._lifetime_s / 60:g} minutes, "
            "or less if newer ones need the room."
        )

    def _private_folder(self) -> Path:
        """Removed when the process ends. Made anew if the system has cleaned it away."""
        with self._lock:
            if not (self._folder and self._folder.is_dir()):
                self._folder = Path(mkdtemp(prefix="ct2serve-downloads-"))
                weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            return self._folder

    def _sweep(self) -> None:
        """Frees each file when it expires, even if no request comes. Ends with the last."""
        while True:
            with self._lock:
                if not self._files:
                    self._is_sweeping = False
                    return
                left_s = next(iter(self._files.values())).expires_at - time.monotonic()
                if left_s <= 0:
                    self._drop_oldest()
            time.sleep(max(left_s, 0))

    def _drop_oldest(self) -> None:
        oldest = self._files.pop(next(iter(self._files)))
        oldest.path.unlink(missing_ok=True)
        self.size -= oldest.size

"""Translated files that wait to be fetched. They are in memory, so none outlives the process."""

import secrets
import threading
import time
from dataclasses import dataclass

from ct2serve.errors import NotFound, TooLarge

LIFETIME_S = 30 * 60
MAX_FILES = 1000
MAX_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Download:
    name: str
    content: bytes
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
        self.size = 0

    def add(self, name: str, content: bytes) -> str:
        """Returns the file's key, which cannot be guessed and ends with its name."""
        if len(content) > self._max_bytes:
            raise TooLarge(
                f"A stored file may have {self._max_bytes} bytes; use POST /v1/translate/file."
            )
        key = f"{secrets.token_hex(16)}.{name}"
        with self._lock:
            self._files[key] = Download(name, content, time.monotonic() + self._lifetime_s)
            self.size += len(content)
            while len(self._files) > self._max_files or self.size > self._max_bytes:
                self._drop_oldest()
            if not self._is_sweeping:
                self._is_sweeping = True
                threading.Thread(target=self._sweep, name="downloads", daemon=True).start()
        return key

    def get(self, key: str) -> Download:
        if found := self._files.get(key):
            return found
        raise NotFound(
            f"No such file. Translated files are kept for {self._lifetime_s / 60:g} minutes, "
            "or less if newer ones need the room."
        )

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
        self.size -= len(self._files.pop(next(iter(self._files))).content)

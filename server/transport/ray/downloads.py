"""A stored file's link is fetched from whichever replica is free, so all use one store."""

from typing import Any

from ct2serve.api.protocols.libretranslate.downloads import Download, Downloads
from ct2serve.errors import Ct2serveError


class Store:
    """A deployment of its own."""

    def __init__(self) -> None:
        self._downloads = Downloads()

    def __call__(self, method: str, *arguments: object) -> object:
        try:
            return getattr(self._downloads, method)(*arguments)
        except Ct2serveError as error:
            return error  # Ray would log a raised one as a fault.


class SharedDownloads(Downloads):
    def __init__(self, store: Any) -> None:
        self._store = store

    def add(self, name: str, content: bytes) -> str:
        return str(self._call("add", name, content))

    def get(self, key: str) -> Download:
        found: Download = self._call("get", key)
        return found

    def _call(self, *arguments: object) -> Any:
        result = self._store.remote(*arguments).result()
        if isinstance(result, Ct2serveError):
            raise result
        return result

"""Turns a model's name or path into a CTranslate2 folder on this machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from ct2serve.converters import source_files
from ct2serve.converters.folder.recognition import is_ready
from ct2serve.converters.huggingface.hub import is_hub_name
from ct2serve.errors import ConversionError
from ct2serve.hosting.store import child
from ct2serve.hosting.store.cache import Cache

__all__ = ["Source", "fetch", "locate"]


@dataclass(frozen=True)
class Source:
    """A model on the Hugging Face hub, or else on disk."""

    hub: str | None = None
    revision: str | None = None
    path: Path | None = None


def locate(source: Source, cache_dir: Path | None = None) -> Path | None:
    """The model's folder, if it needs no download or conversion. Writes nothing."""
    cache = Cache.at(cache_dir)
    try:
        if source.path is None:
            folder = cache.hub_folder(source.hub or "", source.revision)
            return folder if is_ready(folder) else None
        if is_ready(source.path):
            return source.path
        return cache.recall(source.path, source_files(source.path))
    except (ConversionError, OSError):  # `fetch` says what is wrong.
        return None


def fetch(source: Source, cache_dir: Path | None = None) -> Path:
    """The model's folder, downloaded and converted first if need be."""
    if folder := locate(source, cache_dir):
        return folder
    cache = Cache.at(cache_dir)
    if source.path is not None:
        source_files(source.path)  # Refuses what is no model before a process is started for it.
        return child.run(cache, {"path": os.fspath(source.path.absolute())})
    if not is_hub_name(source.hub or ""):
        raise ConversionError(
            f"{source.hub!r} is not a name like google-t5/t5-small; for local files, use `path`"
        )
    return child.run(cache, {"hub": source.hub, "revision": source.revision})

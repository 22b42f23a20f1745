"""The one object behind the routes, the command line and a user's own program."""

import atexit
import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, overload

from ct2serve.batching.ticket import Ticket
from ct2serve.config.files import find_config, read_config
from ct2serve.config.schema import Config, ServerConfig
from ct2serve.config.validation import parse_request
from ct2serve.errors import ConfigError, Overloaded
from ct2serve.hosting.hosted import Host
from ct2serve.hosting.registry import Registry
from ct2serve.loader import FolderLoader
from ct2serve.speech.options import Audio, SpeechOptions
from ct2serve.speech.transcript import Transcript
from ct2serve.subtitling import transcribe_into
from ct2serve.text import pipeline
from ct2serve.text.pipeline import Result, TextOptions, Translation

__all__ = ["Service", "Transcript", "Translation"]


log = logging.getLogger(__name__)

# Keys of the `server` section that a reload cannot change.
FIXED_AT_START = (
    "host",
    "port",
    "url_root",
    "cache_dir",
    "log_format",
    "max_requests",
    "max_upload_size",
)
RELOAD_WAIT_S = 120


class Service:
    """Hosts the models of one configuration. Calls from many threads share batches.

    `config` is a YAML file, OpenNMT's conf.json, or the name of a packaged configuration.
    `server` replaces keys of its `server` section. Models load when they are first used.
    """

    def __init__(
        self,
        config: str | Path | Config | None = None,
        *,
        server: Mapping[str, Any] | None = None,
        host: Host | None = None,
    ) -> None:
        self.config_file: Path | None = None
        if not isinstance(config, Config):
            self.config_file = find_config(config)
            config = read_config(self.config_file)
        self._overrides = dict(server or {})
        self._reloading = threading.Semaphore()
        settings = config.server.updated(**self._overrides)
        loader = FolderLoader(settings.cache_dir)
        self.registry = Registry(config.models, host or Host(loader, estimate=loader.footprint))
        self._adopt(config, settings)
        # Python aborts if it exits while a thread is inside the engine.
        atexit.register(self.close)

    def reload(self) -> dict[str, list[str]]:
        """Reads the file again. New models load before old ones go; a bad file changes nothing."""
        if self.config_file is None:
            raise ConfigError("This service was not started from a file.")
        with self._one_reload():
            config = read_config(self.config_file)
            server, now = config.server.updated(**self._overrides), self.config.server
            fixed = {key: getattr(now, key) for key in FIXED_AT_START}
            stale = [key for key, value in fixed.items() if getattr(server, key) != value]
            memory = self.registry.host.memory
            memory.set_limits(server.memory_limit, server.gpu_memory_limit)
            try:
                changes = self.registry.replace(config.models) | {"needs_restart": stale}
            finally:
                memory.set_limits(now.memory_limit, now.gpu_memory_limit)
            self._adopt(config, server.model_copy(update=fixed))
        log.info("Reloaded: %s", {key: names for key, names in changes.items() if names})
        return changes

    def reload_model(self, name: str) -> None:
        """Loads a model, and replaces it without a gap if its files have changed."""
        with self._one_reload():
            self.registry.refresh(self.registry.find(name))
        self.registry.find(name).load()

    def _adopt(self, config: Config, server: ServerConfig) -> None:
        self.config = config.model_copy(update={"server": server})
        self.registry.host.memory.set_limits(server.memory_limit, server.gpu_memory_limit)

    @contextmanager
    def _one_reload(self) -> Iterator[None]:
        """Only other reloads wait for this, never a request."""
        if not self._reloading.acquire(timeout=RELOAD_WAIT_S):
            raise Overloaded("Another reload is still loading its models.")
        try:
            yield
        finally:
            self._reloading.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Finishes the queued work and frees every model."""
        atexit.unregister(self.close)
        self.registry.close()

    @overload
    def translate(self, text: str, **fields: Any) -> Translation: ...

    @overload
    def translate(self, text: Sequence[str], **fields: Any) -> list[Translation]: ...

    def translate(
        self, text: str | Sequence[str], **fields: Any
    ) -> Translation | list[Translation]:
        """Takes the fields of POST /v1/translate: `model`, `source`, `target` and the rest."""
        texts = [text] if isinstance(text, str) else text
        options = parse_request(TextOptions, fields)
        translations = list(pipeline.translate(self.registry, texts, options, Ticket()))
        return translations[0] if isinstance(text, str) else translations

    def translate_file(self, path: str | Path, **fields: Any) -> Result[bytes]:
        """The extension chooses the format. The result's `text` is the translated file's bytes."""
        path, options = Path(path), parse_request(TextOptions, fields)
        content = path.read_bytes()
        return pipeline.translate_file(self.registry, path.name, content, options, Ticket())

    def transcribe(self, audio: Audio, **fields: Any) -> Transcript:
        """Takes a path, a file, its bytes or float samples, and the options in docs/speech.md."""
        return Transcript.join(self.transcribe_stream(audio, **fields))

    def transcribe_stream(
        self, audio: Audio, *, target: str | None = None, **fields: Any
    ) -> Iterator[Transcript]:
        """The transcript in parts, each as soon as it is done. The last has the warnings."""
        options = parse_request(SpeechOptions, fields)
        return transcribe_into(self.registry, audio, options, target, Ticket())

"""The one object behind the routes, the command line and a user's own program."""

import atexit
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, overload

from ct2serve.batching.ticket import Ticket
from ct2serve.config.files import find_config, read_config
from ct2serve.config.schema import Config
from ct2serve.config.validation import parse_request
from ct2serve.hosting.hosted import Host
from ct2serve.hosting.registry import Registry
from ct2serve.loader import FolderLoader
from ct2serve.speech.options import Audio, SpeechOptions
from ct2serve.speech.transcript import Transcript
from ct2serve.text import pipeline
from ct2serve.text.pipeline import TextOptions, Translation

__all__ = ["Service", "Transcript", "Translation"]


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
        self.config = config = config.model_copy(
            update={"server": config.server.updated(**server or {})}
        )
        self.registry = Registry(config.models, host or Host(FolderLoader(config.server.cache_dir)))
        # Python aborts if it exits while a thread is inside the engine.
        atexit.register(self.close)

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

    def transcribe(self, audio: Audio, **fields: Any) -> Transcript:
        """Takes a path, a file, its bytes or float samples, and the options in docs/speech.md."""
        return Transcript.join(self.transcribe_stream(audio, **fields))

    def transcribe_stream(self, audio: Audio, **fields: Any) -> Iterator[Transcript]:
        """The transcript in parts, each as soon as it is done. The last has the warnings."""
        from ct2serve.speech.pipeline import transcribe  # Slow to import, and large.

        return transcribe(self.registry, audio, SpeechOptions.parse(**fields), Ticket())

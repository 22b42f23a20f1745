"""From a model's entry in the configuration to its folder, and to the object for its kind."""

import pkgutil
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.config.opennmt import OpenNmtModelConfig
from ct2serve.config.schema import ModelConfig
from ct2serve.converters.manifest import Kind, Manifest, read_manifest
from ct2serve.errors import ConfigError, Ct2serveError
from ct2serve.hosting import store
from ct2serve.hosting.devices import Placement
from ct2serve.hosting.footprint import Footprint, estimate
from ct2serve.hosting.interfaces import Description, Model

# By name, so that a server without speech never imports its libraries.
MODEL_CLASSES: dict[Kind, str] = {
    "translation": "ct2serve.text.model:TextModel",
    "speech": "ct2serve.speech.model:SpeechModel",
}


@dataclass(frozen=True)
class FolderLoader:
    cache_dir: Path | None = None

    def locate(self, config: ModelConfig) -> Path | None:
        return store.locate(_source(config), self.cache_dir)

    def fetch(self, config: ModelConfig) -> Path:
        if isinstance(config, OpenNmtModelConfig) and config.refusal:
            raise ConfigError(config.refusal)
        return store.fetch(_source(config), self.cache_dir)

    def describe(self, config: ModelConfig) -> Description:
        try:
            folder = self.locate(config)
            manifest = read_manifest(folder) if folder else _guess(config)
            version = folder and {(path, path.stat().st_mtime_ns) for path in folder.iterdir()}
        except (Ct2serveError, OSError):  # Loading will say what is wrong.
            folder, manifest, version = None, _guess(config), None
        languages = manifest.languages
        if config.languages is not None:
            languages = {source: list(targets) for source, targets in config.languages.items()}
        elif isinstance(config, OpenNmtModelConfig) and manifest.family != "plain":
            languages = {}  # Its text goes as given, so a pair could not be obeyed.
        return Description(manifest.kind, languages, folder is not None, version)

    def open(self, config: ModelConfig) -> Model:
        folder = self.fetch(config)
        manifest = read_manifest(folder)
        model: Model = pkgutil.resolve_name(MODEL_CLASSES[manifest.kind])(config, folder, manifest)
        return model

    def footprint(
        self, config: ModelConfig, placements: Sequence[Placement], policy: BatchPolicy
    ) -> Footprint:
        return estimate(self.fetch(config), placements, policy, beam_size=config.decoding.beam_size)


def _source(config: ModelConfig) -> store.Source:
    return store.Source(config.hub, config.revision, config.path)


def _guess(config: ModelConfig) -> Manifest:
    """What the name suggests, which saves downloading a model only to learn that it is no use."""
    name = (config.hub or Path(config.path or "").name).lower()
    if "whisper" in name or config.short_clips is not None:
        return Manifest(kind="speech")
    pair = re.search(r"opus-mt-(?:tc-[a-z]+-)?([a-z]{2})-([a-z]{2})$", name)
    return Manifest(languages={pair[1]: [pair[2]]} if pair else {})

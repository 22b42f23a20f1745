"""An opened Whisper model: its vocabulary, its shape, and the settings that follow from them."""

from pathlib import Path

import ctranslate2

from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.config.schema import ModelConfig
from ct2serve.converters.folder.files import read_json
from ct2serve.converters.folder.manifest import Manifest
from ct2serve.converters.folder.model_bin import read_contents
from ct2serve.errors import ConfigError
from ct2serve.hosting.interfaces import Engine
from ct2serve.hosting.resources.cores import Width
from ct2serve.hosting.resources.devices import Placement
from ct2serve.speech.model import short_clips
from ct2serve.speech.model.engine import SpeechEngine
from ct2serve.speech.model.features import FULL_POSITIONS
from ct2serve.speech.model.vocabulary import Vocabulary

_DECODING_OPTIONS = (
    "beam_size",
    "patience",
    "length_penalty",
    "repetition_penalty",
    "no_repeat_ngram_size",
)


class SpeechModel:
    # One thread for each replica serves more clips, and leaves no thread waiting on another
    # while requests decode their audio on the same cores.
    width = Width.NARROW

    def __init__(self, config: ModelConfig, folder: Path, manifest: Manifest) -> None:
        self.config = config
        self.folder = folder
        self.vocabulary = Vocabulary(folder)
        self.can_align = "alignment_heads" in read_json(folder / "config.json")
        shapes = read_contents(folder / "model.bin").shapes
        self._width, self.mel_bins, _ = shapes["encoder/conv1/weight"]
        encoder_layers, decoder_layers = (
            len({name.split("/")[1] for name in shapes if name.startswith(f"{side}/layer_")})
            for side in ("encoder", "decoder")
        )
        # The turbo and distilled models, whose decoders were retrained on transcription alone.
        self.has_cut_decoder = decoder_layers < encoder_layers
        if unusable := config.decoding.given().keys() - set(_DECODING_OPTIONS):
            raise ConfigError(
                f"decoding.{min(unusable)} does not apply to Whisper, which takes "
                f"{', '.join(_DECODING_OPTIONS)}."
            )

    def uses_short_clips(self, device: str) -> bool:
        if self.config.short_clips is not None:
            return self.config.short_clips
        return short_clips.holds_quality(device, self._width, self.has_cut_decoder)

    def default_policy(self, device: str) -> BatchPolicy:
        # On a CPU, few full windows at a time: a short clip has to wait for the running batch.
        if device == "cpu":
            return BatchPolicy(6, 6 * short_clips.BUCKETS[0])
        return BatchPolicy(32, 32 * FULL_POSITIONS)

    def create_engine(self, placement: Placement) -> Engine:
        whisper = ctranslate2.models.Whisper(str(self.folder), **placement.arguments())
        decoding = self.config.decoding.given()
        return SpeechEngine(
            whisper, self.vocabulary, decoding, short=self.uses_short_clips(placement.device)
        )

"""An opened translation model: makes jobs of text, and text of their results."""

import json
from pathlib import Path

from ct2serve.batching.job import Job
from ct2serve.batching.scheduler import BatchPolicy
from ct2serve.config.decoding import Decoding
from ct2serve.config.opennmt import OpenNmtModelConfig
from ct2serve.config.schema import ModelConfig
from ct2serve.converters.manifest import Manifest, TokenizerSpec
from ct2serve.errors import ConfigError, InvalidRequest
from ct2serve.hosting.devices import Placement
from ct2serve.hosting.interfaces import Engine
from ct2serve.text.engine import Hypothesis, Segment, TextEngine, width_for
from ct2serve.text.families import FAMILIES
from ct2serve.text.families.base import Frame
from ct2serve.text.opennmt_features import SourceFeatures
from ct2serve.text.opennmt_hooks import Hooks
from ct2serve.text.tokenizers import Tokenizer, open_tokenizer

TextJob = Job[Segment, list[Hypothesis]]

# For models with no limit of their own: attention's memory grows with the square of the length.
DEFAULT_MAX_POSITIONS = 1024
# Unless told otherwise, output may be this many times as long as its source, plus the margin.
LENGTH_RATIO = 3
LENGTH_MARGIN = 24


class TextModel:
    def __init__(self, config: ModelConfig, folder: Path, manifest: Manifest) -> None:
        self.config = config
        self.folder = folder
        self.manifest = manifest
        self.source_tokenizer, self.target_tokenizer = _open_tokenizers(config, folder, manifest)
        # From conf.json: the text goes to the model as given, with no splitting and no prefix.
        self.opennmt = config if isinstance(config, OpenNmtModelConfig) else None
        family = "plain" if self.opennmt and self.opennmt.entry.ct2_model else manifest.family
        if family not in FAMILIES:
            raise ConfigError(f"The model family '{family}' needs a newer ct2serve.")
        self.family = FAMILIES[family](manifest, self.source_tokenizer)
        recommended = {} if self.opennmt else manifest.decoding
        self.decoding = Decoding().updated(**recommended | config.decoding.given())
        self.width = width_for(self.decoding)
        self.features = SourceFeatures(manifest.source_features, self.opennmt)
        self.hooks = Hooks(self.opennmt, self.source_tokenizer, self.target_tokenizer)

        settings_file = folder / "config.json"
        settings = json.loads(settings_file.read_bytes()) if settings_file.exists() else {}
        self.end_token: str = settings.get("eos_token", "</s>")
        adds_end = settings.get("add_source_eos", False)
        self._source_end = [self.end_token] * (self.family.needs_source_end and not adds_end)
        asked = self.opennmt and self.opennmt.max_input_length
        self._max_positions = manifest.max_positions or max(asked or 0, DEFAULT_MAX_POSITIONS)
        added = len(self._source_end) + adds_end + settings.get("add_source_bos", False)
        self._max_source_tokens: int = (
            min(self._max_positions, asked or self._max_positions) - added
        )

    def max_tokens(self, frame: Frame) -> int:
        """The most tokens of text that fit in one job."""
        return self._max_source_tokens - len(frame.before)

    def job(
        self, tokens: list[str], frame: Frame, decoding: Decoding, prefix: list[str] | None = None
    ) -> TextJob:
        """`tokens` come from `source_tokenizer`. `prefix` forces the start of the translation."""
        if len(tokens) > self.max_tokens(frame):
            raise InvalidRequest(
                f"A segment has {len(tokens)} tokens, and the model takes at most "
                f"{self.max_tokens(frame)}. Split it, or use /v1/translate with a YAML model."
            )
        if problem := decoding.too_many_hypotheses:
            raise InvalidRequest(problem, param="num_hypotheses")
        target_prefix = frame.target_prefix + (prefix or [])
        longest = decoding.max_decoding_length or max(
            LENGTH_RATIO * len(tokens) + LENGTH_MARGIN + len(target_prefix),
            decoding.min_decoding_length + 1,
        )
        longest = min(longest, self._max_positions - 1)
        if max(len(target_prefix), decoding.min_decoding_length - 1) >= longest:
            raise InvalidRequest(
                f"The output is limited to {longest} tokens, which leaves no room for the target "
                "prefix or the minimum length."
            )
        source = self.features.complete(frame.before + tokens + self._source_end)
        width = max(decoding.beam_size, decoding.num_hypotheses)
        cost = max(len(source), decoding.min_decoding_length) * width
        return Job(Segment(source, longest, target_prefix), decoding, cost)

    def tokens_of(self, hypothesis: Hypothesis, frame: Frame) -> list[str]:
        """The translation's own tokens."""
        return hypothesis.tokens[len(frame.target_prefix) :]

    def text_of(self, hypothesis: Hypothesis, frame: Frame) -> str:
        tokens = self.family.text_tokens(self.tokens_of(hypothesis, frame))
        return self.target_tokenizer.decode(tokens)

    def default_policy(self, device: str) -> BatchPolicy:
        return BatchPolicy(64, 16384) if device == "cpu" else BatchPolicy(128, 32768)

    def create_engine(self, placement: Placement) -> Engine:
        trial = Segment(self.features.complete(["."], filler="."), 2)
        flash = bool(self.opennmt and self.opennmt.entry.ct2_translator_args.flash_attention)
        return TextEngine(self.folder, placement, self.end_token, trial, flash_attention=flash)


def _open_tokenizers(
    config: ModelConfig, folder: Path, manifest: Manifest
) -> tuple[Tokenizer, Tokenizer]:
    source, target = manifest.source_tokenizer, manifest.target_tokenizer
    if config.tokenizer:
        source, target = (
            TokenizerSpec(**side.model_dump(mode="json"))
            for side in (config.tokenizer.src, config.tokenizer.tgt)
        )
    if source is None or target is None:
        raise ConfigError(
            f"{folder} holds no tokenizer. Put its SentencePiece model there, or set 'tokenizer:' "
            "to that file, to a pyonmttok entry, or to 'space' for text that is tokenized already."
        )
    opened = open_tokenizer(source, folder)
    return opened, opened if target == source else open_tokenizer(target, folder)

"""Whisper. The folder also opens in faster-whisper, which needs the two files added here."""

import json
import logging
from pathlib import Path
from typing import Any

from ctranslate2.specs import WhisperSpec
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from ct2serve.converters.folder.manifest import Manifest
from ct2serve.converters.folder.recognition import read_optional_json, require_file
from ct2serve.converters.huggingface import layers, vocabulary
from ct2serve.converters.huggingface.checkpoint import Checkpoint
from ct2serve.errors import ConversionError

log = logging.getLogger(__name__)

_TIMESTAMPS = [f"<|{step * 0.02:.2f}|>" for step in range(1501)]
# The special tokens of a prompt. The engine assumes that their ids are in this order.
_PROMPT_TOKENS = (
    "<|endoftext|>",
    "<|startoftranscript|>",
    "<|en|>",
    "<|translate|>",
    "<|transcribe|>",
    "<|notimestamps|>",
)
_FEATURES = {"sampling_rate": 16000, "chunk_length": 30, "hop_length": 160, "n_fft": 400}


class _Settings(layers.LayerSettings):
    tie_word_embeddings: bool = True
    suppress_tokens: list[int] = []  # noqa: RUF012 (pydantic copies it)
    begin_suppress_tokens: list[int] | None = None
    alignment_heads: list[tuple[int, int]] | None = None
    no_timestamps_token_id: int | None = None


def write(checkpoint: Checkpoint, folder: Path) -> Manifest:
    settings = checkpoint.settings(_Settings)
    if settings.activation_function != "gelu":
        raise ConversionError("CTranslate2 runs Whisper only with the activation_function 'gelu'")
    if checkpoint.options.tokenizer:
        raise ConversionError(
            "a Whisper model takes its tokenizer from its folder, not --tokenizer"
        )
    _write_tokenizer(checkpoint.folder, folder)
    spec = WhisperSpec(
        settings.encoder_layers,
        settings.encoder_attention_heads,
        settings.decoder_layers,
        settings.decoder_attention_heads,
    )
    _set_weights(spec, checkpoint, settings)
    words = _words(folder / "tokenizer.json", len(spec.decoder.embeddings.weight), settings)
    spec.register_vocabulary(words)
    _set_config(spec.config, words, settings)
    features = _FEATURES | read_optional_json(checkpoint.folder / "preprocessor_config.json")
    features.pop("mel_filters", None)
    features["feature_size"] = spec.encoder.conv1.weight.shape[1]
    (folder / "preprocessor_config.json").write_text(json.dumps(features, indent=2), "utf-8")
    limit = len(spec.decoder.position_encodings.encodings)
    checkpoint.save(spec, folder)
    return Manifest(
        kind="speech", family="whisper", source_format="huggingface", max_positions=limit
    )


def _set_weights(spec: Any, checkpoint: Checkpoint, settings: _Settings) -> None:
    tensors, width = checkpoint.tensors, settings.d_model
    layers.set_layers(spec, tensors, settings)
    for name, inputs in (("conv1", None), ("conv2", width)):
        convolution = getattr(spec.encoder, name)
        convolution.weight = tensors.take(f"model.encoder.{name}.weight", width, inputs, 3)
        convolution.bias = tensors.take(f"model.encoder.{name}.bias", width)
    for side in ("encoder", "decoder"):
        encodings = tensors.take(f"model.{side}.embed_positions.weight", None, width)
        getattr(spec, side).position_encodings.encodings = encodings
    names = ["model.decoder.embed_tokens.weight", "proj_out.weight"]
    if settings.tie_word_embeddings:
        checkpoint.tie(names)
    kept = 2 if settings.tie_word_embeddings else 1
    table = spec.decoder.embeddings.weight = checkpoint.token_table(names[:kept], None, width)
    spec.decoder.projection.weight = checkpoint.token_table(names[::-1][:kept], *table.shape)


def _write_tokenizer(source: Path, folder: Path) -> None:
    """Copies `tokenizer.json`, or builds it from the older files that fine-tunes often have."""
    if (source / "tokenizer.json").is_file() or not (source / "vocab.json").is_file():
        require_file(source, "tokenizer.json")
        vocabulary.copy_tokenizer_json(source / "tokenizer.json", folder)
        return
    require_file(source, "merges.txt")
    tokens = vocabulary.from_vocab_json(source / "vocab.json")
    added = vocabulary.added_tokens(source)
    ids = {token: index for index, token in (tokens | added).items()}
    try:
        lines = (source / "merges.txt").read_text("utf-8-sig").splitlines()
        pairs = [line.split() for line in lines if line.strip() and line[:8] != "#version"]
        merges = [(left, right) for left, right in pairs]
        tokenizer = Tokenizer(models.BPE(ids, merges))
    except Exception as error:  # The library raises nothing narrower.
        raise ConversionError(f"{source / 'merges.txt'} does not fit vocab.json: {error}") from None
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(
        [token for token in ids if token[:2] == "<|" and token[-2:] == "|>"]
    )
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8")


def _words(tokenizer: Path, rows: int, settings: _Settings) -> list[str]:
    tokens = vocabulary.from_tokenizer_json(tokenizer)
    ids = {token: index for index, token in tokens.items()}
    if missing := [token for token in _PROMPT_TOKENS if token not in ids]:
        raise ConversionError(f"its tokenizer lacks {missing[0]}: copy in that of the base model")
    if sorted(_PROMPT_TOKENS, key=ids.__getitem__) != list(_PROMPT_TOKENS):
        raise ConversionError("its tokenizer has Whisper's special tokens in another order")
    last = ids["<|notimestamps|>"]
    if settings.no_timestamps_token_id not in (None, last):
        raise ConversionError(
            f"its tokenizer belongs to another Whisper: <|notimestamps|> is {last} there, "
            f"and {settings.no_timestamps_token_id} in the model's settings"
        )
    timestamps = dict(zip(range(last + 1, rows), _TIMESTAMPS, strict=False))
    words = vocabulary.as_list(timestamps | tokens, rows)
    if len(timestamps | tokens) < rows:
        log.warning(
            "The model has tokens that its tokenizer lacks; check that they belong together."
        )
    return words


def _set_config(config: Any, words: list[str], settings: _Settings) -> None:
    config.lang_ids = list(
        range(words.index("<|startoftranscript|>") + 1, words.index("<|translate|>"))
    )
    config.suppress_ids = settings.suppress_tokens
    config.suppress_ids_begin = settings.begin_suppress_tokens
    if config.suppress_ids_begin is None:
        config.suppress_ids_begin = [words.index(t) for t in ("Ġ", "<|endoftext|>") if t in words]
    for index in config.suppress_ids + config.suppress_ids_begin:
        vocabulary.token_at(words, index, "suppress_tokens")
    depth, heads = settings.decoder_layers, settings.decoder_attention_heads
    config.alignment_heads = settings.alignment_heads
    # A distilled model may list the heads of the larger model that it was made from. The engine
    # does not check them, and crashes on a layer that it lacks.
    if not config.alignment_heads or not all(
        0 <= layer < depth and 0 <= head < heads for layer, head in config.alignment_heads
    ):
        log.warning(
            "The model has no usable alignment_heads, so word times come from the upper half of "
            "its decoder and may be less exact."
        )
        config.alignment_heads = [(i, j) for i in range(depth // 2, depth) for j in range(heads)]

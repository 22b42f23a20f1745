"""Marian, the architecture of the OPUS-MT models."""

from pathlib import Path

import numpy as np

from ct2serve.converters.folder.manifest import Manifest
from ct2serve.converters.folder.recognition import require_file
from ct2serve.converters.huggingface import layers, vocabulary
from ct2serve.converters.huggingface.checkpoint import Checkpoint
from ct2serve.converters.huggingface.translation import TranslationSettings, finish
from ct2serve.converters.weights import Array

# A logit that rules a token out, and that float16 can still hold.
_NEVER = -1e4


class _Settings(layers.LayerSettings, TranslationSettings):
    max_position_embeddings: layers.Positions = 1024
    share_encoder_decoder_embeddings: bool = True
    eos_token_id: int | tuple[int] = 0


def write(checkpoint: Checkpoint, folder: Path) -> Manifest:
    settings = checkpoint.settings(_Settings)
    source_tokens, target_tokens = _tokens(checkpoint)
    spec = layers.translation_spec(checkpoint, settings, pre_norm=False)
    layers.set_token_tables(
        spec,
        checkpoint,
        settings.d_model,
        shared=settings.share_encoder_decoder_embeddings,
        tied=settings.tie_word_embeddings,
    )
    spec.encoder.position_encodings.encodings = _positions(checkpoint, "encoder", settings)
    spec.decoder.position_encodings.encodings = _positions(checkpoint, "decoder", settings)
    source = vocabulary.as_list(source_tokens, len(spec.encoder.embeddings[0].weight))
    target = vocabulary.as_list(target_tokens, len(spec.decoder.embeddings.weight))
    bias = np.zeros(len(target), spec.decoder.projection.weight.dtype)
    if "final_logits_bias" in checkpoint.tensors:
        bias = checkpoint.tensors.take("final_logits_bias", 1, len(target))[0]
    # Decoding starts from <pad>, which must never be written. Its embedding is zero in the
    # published models, but fine-tuning moves it, so it is kept.
    if "<pad>" in target:
        bias[target.index("<pad>")] = _NEVER
    spec.decoder.projection.bias = bias
    limit = settings.max_position_embeddings
    return finish(checkpoint, folder, spec, settings, "marian", (source, target), limit)


def _tokens(checkpoint: Checkpoint) -> tuple[vocabulary.TokensById, vocabulary.TokensById]:
    folder = checkpoint.folder
    require_file(folder, "vocab.json")
    source = vocabulary.added_tokens(folder) | vocabulary.from_vocab_json(folder / "vocab.json")
    if not checkpoint.tokenizer_config.get("separate_vocabs"):
        return source, source
    require_file(folder, "target_vocab.json")
    return source, vocabulary.from_vocab_json(folder / "target_vocab.json")


def _positions(checkpoint: Checkpoint, side: str, settings: _Settings) -> Array:
    name = f"model.{side}.embed_positions.weight"
    count, width = settings.max_position_embeddings, settings.d_model
    if name in checkpoint.tensors:
        return checkpoint.tensors.take(name, count, width)
    return layers.sinusoids(np.arange(count), 1e4 ** (-np.arange(0, width, 2) / width), width)

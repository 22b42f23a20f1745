"""T5, and Flan and MADLAD, which have gated feed-forward layers and an untied output table."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import TransformerSpec
from pydantic import Field, PositiveFloat, PositiveInt

from ct2serve.converters.folder.language_tokens import t5_family
from ct2serve.converters.folder.manifest import ORIGINAL_T5_THRESHOLDS, Manifest
from ct2serve.converters.huggingface import vocabulary
from ct2serve.converters.huggingface.checkpoint import Checkpoint, activation
from ct2serve.converters.huggingface.layers import Count
from ct2serve.converters.huggingface.translation import TranslationSettings, finish, tokenizer_files
from ct2serve.converters.weights import TensorTable


class _Settings(TranslationSettings):
    d_model: PositiveInt = 512
    d_kv: PositiveInt = 64
    d_ff: PositiveInt = 2048
    num_heads: Count = 8
    num_layers: Count = 6
    num_decoder_layers: Count | None = None
    relative_attention_num_buckets: int = Field(32, ge=4)
    relative_attention_max_distance: int = Field(128, gt=0, lt=2**31)
    layer_norm_epsilon: PositiveFloat = 1e-6
    feed_forward_proj: str = "relu"
    dense_act_fn: str | None = None
    scale_decoder_outputs: bool | None = None
    decoder_start_token_id: int = 0
    eos_token_id: int | tuple[int] = 1


def write(checkpoint: Checkpoint, folder: Path) -> Manifest:
    settings = checkpoint.settings(_Settings)
    tokens = _tokens(checkpoint)
    gate, _, function = settings.feed_forward_proj.rpartition("-")
    if settings.feed_forward_proj == "gated-gelu":
        function = "gelu_new"
    spec = TransformerSpec.from_config(
        (settings.num_layers, settings.num_decoder_layers or settings.num_layers),
        settings.num_heads,
        activation=activation(settings.dense_act_fn or function),
        ffn_glu=gate == "gated",
        relative_attention_bias=True,
        rms_norm=True,
    )
    spec.config.layer_norm_epsilon = settings.layer_norm_epsilon
    rows = _set_token_tables(spec, checkpoint, settings)
    _set_stack(spec.encoder, checkpoint.tensors, "encoder", settings)
    _set_stack(spec.decoder, checkpoint.tensors, "decoder", settings)
    # Early releases saved this table, but never added it to the attention.
    checkpoint.tensors.discard("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.*")
    words = vocabulary.as_list(tokens, rows)
    manifest = finish(checkpoint, folder, spec, settings, t5_family(words), (words, words), None)
    # Of the T5 models that know the three original pairs, only the original has no gated layers.
    if manifest.languages and gate != "gated":
        return manifest.model_copy(update={"thresholds": ORIGINAL_T5_THRESHOLDS})
    return manifest


def _tokens(checkpoint: Checkpoint) -> vocabulary.TokensById:
    if (checkpoint.folder / "tokenizer.json").is_file():
        return vocabulary.from_tokenizer_json(checkpoint.folder / "tokenizer.json")
    pieces = vocabulary.sentencepiece_pieces(tokenizer_files(checkpoint, "t5")[0])
    return dict(enumerate(pieces)) | vocabulary.added_tokens(checkpoint.folder)


def _set_token_tables(spec: Any, checkpoint: Checkpoint, settings: _Settings) -> int:
    encoder, decoder = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
    shared = ["shared.weight", decoder, encoder]
    output = ["lm_head.weight", *(shared if settings.tie_word_embeddings else [])]
    # Transformers 4 scales the outputs if the tables are tied. Transformers 5 has a setting for
    # that, and marks every T5 as tied, even Flan and MADLAD with their own output tables.
    scales = settings.scale_decoder_outputs
    if settings.tie_word_embeddings if scales is None else scales:
        spec.decoder.scale_outputs = settings.d_model**-0.5
        if settings.tie_word_embeddings:
            checkpoint.tie([*shared, "lm_head.weight"], trust_saved=True)
    table = checkpoint.token_table([encoder, *shared], None, settings.d_model)
    spec.encoder.embeddings[0].weight = table
    spec.decoder.embeddings.weight = checkpoint.token_table([decoder, *shared], *table.shape)
    spec.decoder.projection.weight = checkpoint.token_table(output, *table.shape)
    checkpoint.tensors.discard("shared.weight")
    return len(table)


def _set_stack(stack: Any, tensors: TensorTable, side: str, settings: _Settings) -> None:
    width, inner = settings.d_model, settings.num_heads * settings.d_kv

    def set_attention(attention: Any, scope: str, kind: str, fused: list[str]) -> None:
        attention.queries_scale = 1.0
        attention.layer_norm.gamma = tensors.take(f"{scope}.layer_norm.weight", width)
        for linear, parts in zip(attention.linear, fused, strict=False):
            weights = [
                tensors.take(f"{scope}.{kind}.{part}.weight", inner, width) for part in parts
            ]
            linear.weight = np.concatenate(weights)
        attention.linear[-1].weight = tensors.take(f"{scope}.{kind}.o.weight", width, inner)

    stack.scale_embeddings = False
    stack.layer_norm.gamma = tensors.take(f"{side}.final_layer_norm.weight", width)
    position_bias = tensors.take(
        f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        settings.relative_attention_num_buckets,
        settings.num_heads,
    )
    for index, layer in enumerate(stack.layer):
        scope = f"{side}.block.{index}.layer"
        set_attention(layer.self_attention, f"{scope}.0", "SelfAttention", ["qkv"])
        layer.self_attention.relative_attention_bias = position_bias
        layer.self_attention.relative_attention_max_distance = np.int32(
            settings.relative_attention_max_distance
        )
        if side == "decoder":
            set_attention(layer.attention, f"{scope}.1", "EncDecAttention", ["q", "kv"])
        _set_feed_forward(layer.ffn, tensors, f"{scope}.{2 if side == 'decoder' else 1}", settings)


def _set_feed_forward(ffn: Any, tensors: TensorTable, scope: str, settings: _Settings) -> None:
    shape = (settings.d_ff, settings.d_model)
    ffn.layer_norm.gamma = tensors.take(f"{scope}.layer_norm.weight", settings.d_model)
    if hasattr(ffn, "linear_0_noact"):
        ffn.linear_0.weight = tensors.take(f"{scope}.DenseReluDense.wi_0.weight", *shape)
        ffn.linear_0_noact.weight = tensors.take(f"{scope}.DenseReluDense.wi_1.weight", *shape)
    else:
        ffn.linear_0.weight = tensors.take(f"{scope}.DenseReluDense.wi.weight", *shape)
    ffn.linear_1.weight = tensors.take(f"{scope}.DenseReluDense.wo.weight", *shape[::-1])

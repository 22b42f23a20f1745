"""Fills Transformer layers from a checkpoint, checking each shape that the engine will trust."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
from ctranslate2.specs.common_spec import LayerNormSpec

from ct2serve.converters.opennmt.checkpoint import Stack, TensorNames
from ct2serve.converters.weights import TensorTable
from ct2serve.errors import ConversionError


@dataclass(frozen=True)
class LayerReader:
    tensors: TensorTable
    stack: Stack
    names: TensorNames
    width: int

    def __post_init__(self) -> None:
        if not self.stack.head_dim and self.width % self.stack.heads:
            raise ConversionError(f"{self.stack.heads} heads do not divide its width, {self.width}")

    @property
    def is_gated(self) -> bool:
        return self.stack.mlp_activation_fn.startswith("gated-")

    @property
    def _head_width(self) -> int:
        return self.stack.head_dim or self.width // self.stack.heads

    def fill(self, layer: Any, index: int) -> None:
        scope = f"{self.names.layers}.{index}"
        layer.self_attention = self._attention(f"{scope}.self_attn", is_self=True)
        layer.self_attention.layer_norm = self.norm(f"{scope}.{self.names.self_attention_norm}")
        if hasattr(layer, "attention"):
            layer.attention = self._attention(f"{scope}.context_attn", is_self=False)
            layer.attention.layer_norm = self.norm(f"{scope}.{self.names.cross_attention_norm}")
        layer.ffn.layer_norm = self.norm(f"{scope}.{self.names.feed_forward_norm}")
        first, last, gated = (f"{scope}.{name}" for name in self.names.feed_forward)
        inner, _ = self.tensors.shape(f"{first}.weight", None, self.width)
        self._linear(layer.ffn.linear_0, {first: inner}, self.width)
        self._linear(layer.ffn.linear_1, {last: self.width}, inner)
        if self.is_gated:
            self._linear(layer.ffn.linear_0_noact, {gated: inner}, self.width)

    def norm(self, name: str) -> Any:
        # In OpenNMT-py 3.1 the option does not reach the encoder, whose norms keep their bias.
        is_rms = self.stack.layer_norm.endswith("rms") and f"{name}.bias" not in self.tensors
        spec = LayerNormSpec(rms_norm=is_rms)
        spec.gamma = self.tensors.take(f"{name}.weight", self.width)
        if not is_rms:
            spec.beta = self.tensors.take(f"{name}.bias", self.width)
        elif self.stack.layer_norm == "gemma-rms":
            spec.layer_norm_use_residual = True
        return spec

    def _attention(self, scope: str, *, is_self: bool) -> Any:
        stack, head_width = self.stack, self._head_width
        query_width = stack.heads * head_width
        self.tensors.shape(f"{scope}.linear_query.weight", query_width, self.width)
        key_width, _ = self.tensors.shape(f"{scope}.linear_keys.weight", None, self.width)
        if key_width % head_width or query_width % key_width:
            raise ConversionError(f"the keys of '{scope}' do not fit {stack.heads} heads")
        spec = MultiHeadAttentionSpec(
            self_attention=is_self,
            relative_position=is_self and stack.relative,
            num_heads_kv=key_width // head_width if key_width < query_width else None,
            head_dim=stack.head_dim,
            **(self._rotary() if is_self else {}),
        )
        query = {f"{scope}.linear_query": query_width}
        memory = {f"{scope}.linear_keys": key_width, f"{scope}.linear_values": key_width}
        for index, parts in enumerate([query | memory] if is_self else [query, memory]):
            self._linear(spec.linear[index], parts, self.width)
        self._linear(spec.linear[-1], {f"{scope}.final_linear": self.width}, query_width)
        if stack.attn_scaling:
            spec.queries_scale = stack.attn_scaling**-0.5
        if is_self and stack.relative:
            name = f"{scope}.relative_positions_embeddings.weight"
            table = self.tensors.take(name, None, head_width)
            spec.relative_position_keys = spec.relative_position_values = table
            if stack.unscaled_relative_keys:
                spec.relative_position_keys = table * (stack.attn_scaling or head_width) ** 0.5
        return spec

    def _rotary(self) -> dict[str, Any]:
        stack = self.stack
        if stack.position_encoding_type != "Rotary":
            return {}
        rotated = stack.rotary_dim or self._head_width
        if rotated % 2 or rotated > self._head_width:
            raise ConversionError(
                f"`rotary_dim` {rotated} does not fit heads of {self._head_width}"
            )
        return {
            "rotary_dim": stack.rotary_dim,
            "rotary_interleave": stack.rotary_interleave,
            "rotary_base": stack.rotary_theta,
        }

    def _linear(self, spec: Any, parts: dict[str, int], inputs: int) -> None:
        """Joins the named layers, each with its count of outputs, into one."""
        take = self.tensors.take
        spec.weight = np.concatenate(
            [take(f"{name}.weight", n, inputs) for name, n in parts.items()]
        )
        if any(f"{name}.bias" in self.tensors for name in parts):
            spec.bias = np.concatenate(
                [
                    take(f"{name}.bias", n)
                    if f"{name}.bias" in self.tensors
                    else np.zeros(n, spec.weight.dtype)
                    for name, n in parts.items()
                ]
            )


def make_identity(layer: Any, width: int) -> None:
    """Makes each block of the layer add exactly zero to its input.

    No matrix is all zero, since int16 could not scale it. Instead each has a single one, placed
    where the block's last matrix does not read it.
    """

    def single_one(rows: int, columns: int, row: int, column: int) -> Any:
        matrix = np.zeros((rows, columns), np.float32)
        matrix[row, column] = 1
        return matrix

    blocks = [layer.self_attention, layer.ffn]
    layer.self_attention.linear[0].weight = single_one(3 * width, width, 0, 0)
    layer.self_attention.linear[1].weight = single_one(width, width, 0, 0)
    if hasattr(layer, "attention"):
        blocks.append(layer.attention)
        for linear, rows in zip(layer.attention.linear, (width, 2 * width, width), strict=True):
            linear.weight = single_one(rows, width, 0, 0)
    inner = 16
    layer.ffn.linear_0.weight = single_one(inner, width, 0, 0)
    layer.ffn.linear_1.weight = single_one(width, inner, 0, 1)
    if hasattr(layer.ffn, "linear_0_noact"):
        layer.ffn.linear_0_noact.weight = single_one(inner, width, 0, 0)
    for block in blocks:
        block.layer_norm.gamma = np.ones(width, np.float32)
        block.layer_norm.beta = np.zeros(width, np.float32)

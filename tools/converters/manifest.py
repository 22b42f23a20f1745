"""`ct2serve.json`: what a model folder says about itself beyond CTranslate2's own files."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

MANIFEST_NAME = "ct2serve.json"
FORMAT_VERSION = 1

Kind = Literal["translation", "speech"]


class TokenizerSpec(BaseModel):
    """One side's tokenizer, as OpenNMT's conf.json writes it. Paths are relative to the folder."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    type: str  # sentencepiece, pyonmttok or space
    model: str | None = None
    mode: str | None = None
    params: dict[str, Any] = {}


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    kind: Kind = "translation"
    family: str = "plain"
    # None: the folder holds no tokenizer, so the configuration must name one.
    source_tokenizer: TokenizerSpec | None = None
    target_tokenizer: TokenizerSpec | None = None
    # Source code to target codes, in ISO 639. Empty: the model does not say.
    languages: dict[str, list[str]] = {}
    # The most tokens that either side can hold, special ones included. None: no fixed limit.
    max_positions: int | None = None
    source_features: int = 0
    # Decoding options that the model's makers recommend, under CTranslate2's names.
    decoding: dict[str, Any] = {}

"""Text to a model's tokens and back. Every tokenizer may be used from many threads at once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol

import sentencepiece

from ct2serve.converters.folder.manifest import TokenizerSpec
from ct2serve.errors import ConfigError, one_line, suggest

# How tokens show where words begin: "▁" before a word, "￭" inside one, or not at all.
Marker = Literal["spacer", "joiner"] | None


class Tokenizer(Protocol):
    marker: Marker
    # The library's own object, which OpenNMT hooks may use.
    library: Any

    def encode(self, text: str) -> list[str]: ...

    def decode(self, tokens: list[str]) -> str: ...


class SpaceTokenizer:
    marker: Marker = None
    library: Any = None

    def encode(self, text: str) -> list[str]:
        return [token for token in text.split(" ") if token]

    def decode(self, tokens: list[str]) -> str:
        return " ".join(tokens)


class SentencePieceTokenizer:
    marker: Marker = "spacer"

    def __init__(self, spec: TokenizerSpec, folder: Path) -> None:
        model = _existing(folder, spec.model).read_bytes()
        self.library = sentencepiece.SentencePieceProcessor(model_proto=model)

    def encode(self, text: str) -> list[str]:
        return list(self.library.encode(text, out_type=str))

    def decode(self, tokens: list[str]) -> str:
        # With a shared vocabulary the model can write pieces that only the source side knows.
        text = str(self.library.decode_pieces(tokens)) if tokens else ""
        return text.replace("▁", " ").lstrip(" ") if "▁" in text else text


class HuggingFaceTokenizer:
    marker: Marker = "spacer"

    def __init__(self, spec: TokenizerSpec, folder: Path) -> None:
        import tokenizers

        self.library = tokenizers.Tokenizer.from_file(str(_existing(folder, spec.model)))
        self.library.no_truncation()
        self.library.no_padding()
        # A caller's "</s>" is text, not an order to stop.
        self.library.encode_special_tokens = True

    def encode(self, text: str) -> list[str]:
        return list(self.library.encode(text, add_special_tokens=False).tokens)

    def decode(self, tokens: list[str]) -> str:
        return str(self.library.decoder.decode(tokens))


class OpenNmtTokenizer:
    def __init__(self, spec: TokenizerSpec, folder: Path) -> None:
        try:
            import pyonmttok
        except ImportError:
            raise ConfigError(
                "This tokenizer needs pyonmttok: pip install pyonmttok, on Python 3.11 or 3.12."
            ) from None
        params = {
            key: str(_existing(folder, value)) if key.endswith("path") and value else value
            for key, value in spec.params.items()
        }
        self.library = pyonmttok.Tokenizer(spec.mode, **params)
        options = self.library.options
        self.marker: Marker = None
        if options["joiner_annotate"] or options["spacer_annotate"]:
            self.marker = "joiner" if options["joiner_annotate"] else "spacer"

    def encode(self, text: str) -> list[str]:
        # The separator would start features; the caller of this method has taken those out.
        return list(self.library(text.replace("￨", "│"), training=False))

    def decode(self, tokens: list[str]) -> str:
        return str(self.library.detokenize(tokens))


def _open_moses(spec: TokenizerSpec, folder: Path) -> Tokenizer:
    from ct2serve.text.model.moses import MosesBpeTokenizer

    return MosesBpeTokenizer(_existing(folder, spec.model), str(spec.params.get("language", "en")))


TOKENIZERS: dict[str, Callable[[TokenizerSpec, Path], Tokenizer]] = {
    "space": lambda spec, folder: SpaceTokenizer(),
    "sentencepiece": SentencePieceTokenizer,
    "huggingface": HuggingFaceTokenizer,
    "pyonmttok": OpenNmtTokenizer,
    "moses": _open_moses,
}


def open_tokenizer(spec: TokenizerSpec, folder: Path) -> Tokenizer:
    if spec.type not in TOKENIZERS:
        raise ConfigError(f"Unknown tokenizer type '{spec.type}'; {suggest(spec.type, TOKENIZERS)}")
    try:
        return TOKENIZERS[spec.type](spec, folder)
    except ConfigError:
        raise
    except Exception as error:  # Each library has errors of its own.
        name = spec.model or spec.type
        raise ConfigError(f"The tokenizer {name} cannot be used: {one_line(error)[:300]}") from None


def _existing(folder: Path, name: str | None) -> Path:
    path = folder / (name or "")
    if not path.is_file():
        raise ConfigError(f"The tokenizer file {path} is missing.")
    return path

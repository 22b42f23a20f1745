"""Tells the kinds of subword model apart by their content, since their names say nothing."""

from pathlib import Path
from typing import Literal

from ct2serve.converters.folder.files import refuse_placeholder
from ct2serve.errors import ConversionError

SubwordKind = Literal["sentencepiece", "bpe", "huggingface"]


def subword_kind(path: Path) -> SubwordKind:
    refuse_placeholder(path)
    if sentencepiece_pieces(path):
        return "sentencepiece"
    content = path.read_bytes()
    lines = [line for line in content.splitlines() if line.strip()]
    # The first line may be a header.
    if len(lines) > 1 and all(len(line.split()) == 2 for line in lines[1:]):
        return "bpe"
    if path.suffix.lower() == ".json" and b'"model"' in content:
        return "huggingface"
    raise ConversionError(
        f"{path} is neither a SentencePiece model nor BPE codes (two symbols a line)"
    )


def sentencepiece_pieces(path: Path) -> set[str]:
    """Empty if the file is no SentencePiece model."""
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor(model_proto=path.read_bytes())
        return set(model.id_to_piece(list(range(model.get_piece_size()))))
    except (RuntimeError, ValueError):
        return set()


def copy_as_text(source: Path, destination: Path) -> None:
    """Copies without the BOM, CRLF and blank lines that editors add and tokenizers reject."""
    try:
        lines = [line.strip(" \t") for line in source.read_text("utf-8-sig").split("\n")]
    except UnicodeDecodeError as error:
        raise ConversionError(f"{source} is not UTF-8 text") from error
    destination.write_bytes("".join(f"{line}\n" for line in lines if line).encode())

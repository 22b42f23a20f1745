"""M2M-100 and NLLB: one architecture, with two ways of numbering tokens."""

import logging
from pathlib import Path

import numpy as np
from pydantic import Field

from ct2serve.converters.folder.language_tokens import multilingual_family
from ct2serve.converters.folder.manifest import Manifest
from ct2serve.converters.folder.recognition import read_optional_json
from ct2serve.converters.huggingface import layers, vocabulary
from ct2serve.converters.huggingface.checkpoint import Checkpoint
from ct2serve.converters.huggingface.translation import TranslationSettings, finish, tokenizer_files
from ct2serve.errors import ConversionError

log = logging.getLogger(__name__)

# M2M-100's language tokens follow its vocab.json in this order, which no file has to state.
_LANGUAGES = {
    "m2m100": """
        af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu
        ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr
        ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr
        uk ur uz vi wo xh yi yo zh zu
    """,
    "wmt21": "en ha is ja cs ru zh de",
}


class _Settings(layers.LayerSettings, TranslationSettings):
    max_position_embeddings: layers.Positions = 1024
    activation_function: str = "relu"
    scale_embedding: bool = True
    pad_token_id: int = Field(1, ge=0, lt=2**31)
    decoder_start_token_id: int = 2
    eos_token_id: int | tuple[int] = 2


def write(checkpoint: Checkpoint, folder: Path) -> Manifest:
    settings = checkpoint.settings(_Settings)
    tokens = _tokens(checkpoint)
    family = multilingual_family(list(tokens.values()))
    if family is None:
        raise ConversionError("its tokenizer has the language tokens of neither M2M-100 nor NLLB")
    if checkpoint.tokenizer_config.get("legacy_behaviour"):
        log.warning(
            "The tokenizer's legacy_behaviour puts the source language last. It is served first, "
            "as NLLB was trained; a model fine-tuned the other way may translate less well."
        )
    width, limit = settings.d_model, settings.max_position_embeddings
    spec = layers.translation_spec(checkpoint, settings, pre_norm=True)
    layers.set_token_tables(spec, checkpoint, width, shared=True, tied=settings.tie_word_embeddings)
    # Positions are counted from just past the padding token's id.
    positions = np.arange(limit) + settings.pad_token_id + 1
    encodings = layers.sinusoids(positions, np.geomspace(1, 1e-4, width // 2), width)
    spec.encoder.position_encodings.encodings = encodings
    spec.decoder.position_encodings.encodings = encodings
    # Some releases saved that table, which follows from the settings.
    checkpoint.tensors.discard("model.*.embed_positions.weights")
    source = vocabulary.as_list(tokens, len(spec.encoder.embeddings[0].weight))
    target = vocabulary.as_list(tokens, len(spec.decoder.embeddings.weight))
    return finish(checkpoint, folder, spec, settings, family, (source, target), limit)


def _tokens(checkpoint: Checkpoint) -> vocabulary.TokensById:
    folder = checkpoint.folder
    if (folder / "tokenizer.json").is_file():
        return vocabulary.from_tokenizer_json(folder / "tokenizer.json")
    added = vocabulary.added_tokens(folder)
    if (folder / "vocab.json").is_file():
        words = vocabulary.from_vocab_json(folder / "vocab.json")
        codes = _LANGUAGES.get(str(checkpoint.tokenizer_config.get("language_codes", "m2m100")), "")
        languages = [f"__{code}__" for code in codes.split()]
        numbered = words | dict(enumerate(languages, len(words)))
    else:
        pieces = vocabulary.sentencepiece_pieces(tokenizer_files(checkpoint, "nllb")[0])
        # fairseq's four special tokens take the place of SentencePiece's three.
        numbered = dict(enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces[3:]]))
        if not multilingual_family(list(added.values())):
            numbered |= enumerate(_listed_special_tokens(checkpoint), len(numbered))
    known = set(numbered.values())
    return {index: token for index, token in added.items() if token not in known} | numbered


def _listed_special_tokens(checkpoint: Checkpoint) -> list[str]:
    special = read_optional_json(checkpoint.folder / "special_tokens_map.json")
    for listing in (special, checkpoint.tokenizer_config):
        tokens = listing.get("additional_special_tokens") or listing.get("extra_special_tokens")
        if isinstance(tokens, list):
            return [str(token) for token in tokens]
    return []

"""Moses' word splitting followed by subword-nmt's BPE, as some Argos packages were trained."""

from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer

_END_OF_WORD = "</w>"
_CONTINUED = "@@"
# Merging is quadratic, so what is longer than any real word is merged in stretches.
_LONGEST_WORD = 128


class MosesBpeTokenizer:
    marker: Literal["spacer", "joiner"] | None = None
    library: Any = None

    def __init__(self, codes: Path, language: str) -> None:
        lines = codes.read_text("utf-8-sig").split("\n")
        header = lines.pop(0) if lines[0].startswith("#version:") else "0.1"
        # Since version 0.2 the end of a word is part of its last letter.
        self._end_is_a_symbol = header.split()[-1] == "0.1"
        pairs = [tuple(line.strip(" ").split(" ")[:2]) for line in lines]
        self._ranks = {pair: rank for rank, pair in reversed(list(enumerate(pairs)))}
        self._normalizer = MosesPunctNormalizer(language)
        self._tokenizer = MosesTokenizer(language)
        self._detokenizer = MosesDetokenizer(language)

    def encode(self, text: str) -> list[str]:
        tokens = []
        for word in self._tokenizer.tokenize(self._normalizer.normalize(text)):
            *inner, last = self._split(word)
            tokens += [*(piece + _CONTINUED for piece in inner), last]
        return tokens

    def decode(self, tokens: list[str]) -> str:
        words = f"{' '.join(tokens)} ".replace(f"{_CONTINUED} ", "").split()
        return str(self._detokenizer.detokenize(words))

    def _split(self, word: str) -> list[str]:
        symbols = (
            [*word, _END_OF_WORD]
            if self._end_is_a_symbol
            else [*word[:-1], word[-1] + _END_OF_WORD]
        )
        pieces = [
            piece
            for start in range(0, len(symbols), _LONGEST_WORD)
            for piece in self._merge(symbols[start : start + _LONGEST_WORD])
        ]
        pieces[-1] = pieces[-1].removesuffix(_END_OF_WORD)
        return [piece for piece in pieces if piece]

    def _merge(self, symbols: list[str]) -> list[str]:
        while known := [pair for pair in pairwise(symbols) if pair in self._ranks]:
            best = min(known, key=self._ranks.__getitem__)
            merged: list[str] = []
            for symbol in symbols:
                if merged and (merged[-1], symbol) == best:
                    merged[-1] += symbol
                else:
                    merged.append(symbol)
            symbols = merged
        return symbols

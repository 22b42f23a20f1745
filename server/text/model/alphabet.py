"""Which characters a model cannot read, or would not hand back."""

import json
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

_SPECIAL_TOKEN = re.compile(r"<\S+>")
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


class Alphabet:
    def __init__(self, folder: Path, encode: Callable[[str], list[str]]) -> None:
        self._encode = encode
        self._source = _characters(folder, "source") or _characters(folder, "shared")
        self._target = _characters(folder, "target") or self._source
        self._lacks = lru_cache(maxsize=8192)(self._find_out)

    def missing_from(self, text: str) -> set[str]:
        return set(filter(self._lacks, set(text))) if self._source else set()

    def _find_out(self, character: str) -> bool:
        category = unicodedata.category(character)
        # A tokenizer is right to drop joiners and soft hyphens.
        if character.isspace() or category == "Cf":
            return False
        tokens = self._encode(character)
        if any(map(_BYTE_TOKEN.fullmatch, tokens)):
            return False
        if category[0] == "S" or category == "No":
            # These must come back as they are, and normalizing turns m² into m2.
            return character not in self._source or character not in self._target
        return any(
            _SPECIAL_TOKEN.fullmatch(token) or not self._source.issuperset(token.strip("▁￭@"))
            for token in tokens
        )


def _characters(folder: Path, side: str) -> set[str]:
    tokens: list[str] = []
    # With source features there are several, and the first has the words.
    for path in sorted(folder.glob(f"{side}_*vocabulary.*"))[:1]:
        text = path.read_text("utf-8", errors="replace")
        tokens = json.loads(text) if path.suffix == ".json" else text.split("\n")
    return set("".join(token for token in tokens if not _SPECIAL_TOKEN.fullmatch(token)))

"""The served languages, as LibreTranslate's clients spell them."""

from typing import Any

from pydantic_core import to_json

from ct2serve.languages import english_name, language_of, normalize
from ct2serve.service import ServedLanguages

# Clients compare codes literally, and disagree. The first is LibreTranslate's own.
_SPELLINGS = {
    "zh": ["zh-Hans", "zh"],
    "zh-Hant": ["zh-Hant", "zt"],
    "pt-BR": ["pt-BR", "pb"],
    "he": ["he", "iw"],
    "nb": ["nb", "no"],
}


class Listing:
    """The body of GET /languages. It is kept, since it needs no key and may have 200,000 pairs."""

    def __init__(self) -> None:
        self._kept: tuple[ServedLanguages | None, bytes] = (None, b"")

    def of(self, served: ServedLanguages) -> bytes:
        if self._kept[0] is not served:
            self._kept = (served, to_json(_entries(served)))
        return self._kept[1]


def _entries(served: ServedLanguages) -> list[dict[str, Any]]:
    spellings = _spellings(served.codes)
    targets = {
        source: [code for target in its_targets for code in spellings[target]]
        for source, its_targets in served.pairs.items()
    }
    # Clients look for a target among the codes, even one that nothing is translated from.
    return [
        named(language) | {"code": code, "targets": targets.get(language, [])}
        for language, codes in spellings.items()
        for code in codes
    ]


def _spellings(served: list[str]) -> dict[str, list[str]]:
    """A variant also answers to its language's plain code, if no model has that."""
    spellings = {code: list(_SPELLINGS.get(code, [code])) for code in served}
    taken = set(served)
    for code in served:
        if (plain := language_of(code)) not in taken:
            spellings[code].append(plain)
            taken.add(plain)
    return spellings


def spelled(language: str) -> str:
    code = normalize(language)
    return _SPELLINGS.get(code, [code])[0]


def named(language: str) -> dict[str, Any]:
    return {"code": spelled(language), "name": english_name(language)}

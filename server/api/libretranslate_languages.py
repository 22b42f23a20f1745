"""The served languages, as LibreTranslate's clients spell them."""

from typing import Any
from weakref import WeakKeyDictionary

from pydantic_core import to_json

from ct2serve.hosting.registry import Registry
from ct2serve.languages import english_name, language_of, normalize
from ct2serve.text.routing import Router, router_for

# Clients compare codes literally, and disagree. The first is LibreTranslate's own.
_SPELLINGS = {
    "zh": ["zh-Hans", "zh"],
    "zh-Hant": ["zh-Hant", "zt"],
    "pt-BR": ["pt-BR", "pb"],
    "he": ["he", "iw"],
    "nb": ["nb", "no"],
}

_listings: WeakKeyDictionary[Router, bytes] = WeakKeyDictionary()


def listing(registry: Registry) -> bytes:
    """The body of GET /languages. It is kept, since it needs no key and may have 200,000 pairs."""
    router = router_for(registry)
    if router not in _listings:
        spellings = _spellings(router.languages)
        targets = {
            source: [code for target in its_targets for code in spellings[target]]
            for source, its_targets in router.pairs.items()
        }
        # Clients look for a target among the codes, even one that nothing is translated from.
        _listings[router] = to_json(
            [
                named(language) | {"code": code, "targets": targets.get(language, [])}
                for language, codes in spellings.items()
                for code in codes
            ]
        )
    return _listings[router]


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

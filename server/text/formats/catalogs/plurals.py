"""Which plural forms a language needs, and which source text each is translated from."""

import re
from collections.abc import Container, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from ct2serve.text.markup.choices import Count
from ct2serve.text.markup.icu import CATEGORIES, find_choices, plural_rule, with_plural_categories
from ct2serve.text.markup.passages import Mark, Part, Passage, Role, flat
from ct2serve.text.markup.protection import protect

# Enough whole numbers to meet every category of every language.
NUMBERS = (*range(200), 1000, 1_000_000)
# Each level of nested plurals can multiply a message by the number of categories.
MAX_EXPANDED_CHARACTERS = 200_000

_SEARCHED_CHARACTERS = 2000
_SPELLED_MARK = re.compile(r"\0#?(\d+)\0")
_NAMESAKES = {"zero": 0, "one": 1, "two": 2}
_NAMED_COUNT = re.compile(r"(?i)count|num|(?<![a-z])n(?![a-z])")


@dataclass(frozen=True, slots=True)
class Form:
    """How to translate one plural form."""

    # The source's category whose text it starts from, and that text, perhaps adapted.
    origin: str
    text: str
    # The placeholder of the number, and the selector that picks an example for it.
    count: str | None
    selector: str


@lru_cache(maxsize=256)
def numbers_by_category(language: str | None, kind: str = "plural") -> Mapping[str, list[int]]:
    """In CLDR's order. Empty for an unknown language. `other` may be only for fractions."""
    if not (rule := plural_rule(language, kind)):
        return {}
    return {
        category: [number for number in NUMBERS if rule(number) == category]
        for category in CATEGORIES
        if category in rule.tags or category == "other"
    }


def missing_before(category: str, present: Container[str], needed: Container[str]) -> list[str]:
    """The categories to insert before this one, so that all are there, in CLDR's order."""
    earlier = reversed(CATEGORIES[: CATEGORIES.index(category)])
    return [c for c in takewhile(lambda c: c not in present, earlier) if c in needed][::-1]


def form_for(category: str, numbers: list[int], texts: Mapping[str, str]) -> Form:
    """The form that the target uses for `numbers`. `texts` has the source's, `other` among them."""
    origin = category if category in texts else "other"
    text, count = texts[origin], _count_in(texts["other"])
    if not count or count in text or set(numbers) <= {_NAMESAKES.get(category)}:
        return Form(origin, text, count, category)
    # "One file" is true only of 1, but French uses that form for 0 too, and Russian for 21.
    if shown := _with_count(text, texts["other"], count):
        return Form(origin, shown, count, category)
    return Form("other", texts["other"], count, "=21" if 21 in numbers else category)


def with_categories(parts: list[Part], language: str | None) -> list[Part] | None:
    """An ICU message with the branches that the language needs. None if it would be too large."""
    message = "".join(map(_spelled, range(len(parts)), parts))
    if not language or not (selectors := sorted(_selectors(message))):
        return parts
    if len(message) * len(CATEGORIES) ** _depth(message) > MAX_EXPANDED_CHARACTERS:
        return None
    adapted = with_plural_categories(message, language)
    if sorted(_selectors(adapted)) == selectors:
        return parts
    if all(isinstance(part, str) for part in parts):
        return [adapted]
    pieces = enumerate(_SPELLED_MARK.split(adapted))
    return [copy(parts[int(piece)]) if index % 2 else piece for index, piece in pieces if piece]


def _spelled(index: int, part: Part) -> str:
    """Marks come from XML, which has no NUL. One that is a word is taken for the number."""
    return part if isinstance(part, str) else f"\0{'#' * (part.role is Role.WORD)}{index}\0"


def _count_in(text: str) -> str | None:
    """The placeholder named like a count, or else the first numeric one, or else the only one."""
    parts = protect(Passage([text[:_SEARCHED_CHARACTERS]]))
    words = {
        "".join(map(flat, part.content or ())): isinstance(part, Count)
        for part in parts
        if isinstance(part, Mark) and part.role is Role.WORD
    }
    placeholders = [word for word in words if word.startswith(("%", "{", "$", ":", "#{"))]
    numeric = [word for word in placeholders if words[word]]
    named = [word for word in numeric if _NAMED_COUNT.search(word)]
    return next(iter(named or numeric or placeholders * (len(placeholders) == 1)), None)


def _with_count(text: str, other: str, count: str) -> str | None:
    """ "One file left" becomes "%d file left", if `other` has the number in the same place."""
    words, others = text.split(" "), other.split(" ")
    if len(words) != len(others) or count not in others:
        return None
    place = others.index(count)
    if not words[place].isalnum() or words[:place][-1:] != others[:place][-1:]:
        return None
    return " ".join([*words[:place], count, *words[place + 1 :]])


def _selectors(message: str) -> Iterator[str]:
    for choice in find_choices(message):
        for branch in choice.branches:
            yield branch.selector
            yield from _selectors(message[branch.start : branch.end])


def _depth(message: str) -> int:
    """How deep its plurals nest."""
    depths = (
        (choice.kind != "select") + _depth(message[branch.start : branch.end])
        for choice in find_choices(message)
        for branch in choice.branches
    )
    return max(depths, default=0)

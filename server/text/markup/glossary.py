"""Terms with a fixed translation, found as whole words in time that no glossary's size changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import regex

from ct2serve.text.markup.writing import TOKEN

# A term is a whole word in "Acme's" and "l'Acme", but not in "can't".
_CLITIC = regex.compile(r"(?i)['’](?:(?=s\b)|(?<=(?:\b[cdjlmnst]|qu).))")


@dataclass(slots=True)
class _Node:
    following: dict[str, "_Node"] = field(default_factory=dict)
    # The terms that end here, by their words as written, and their translations.
    terms: dict[tuple[str, ...], str] = field(default_factory=dict)


class Glossary:
    """A term in lower case matches in any case; any other as written, or in capitals."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.root = _Node()
        for term, translation in terms.items():
            words, node = tuple(TOKEN.findall(_CLITIC.sub("\0", term))), self.root
            for word in words:
                node = node.following.setdefault(word.casefold(), _Node())
            node.terms[words] = translation.strip()


def find_terms(glossaries: Sequence[Glossary], text: str) -> Iterator[tuple[int, int, str]]:
    """Each term's start, end and translation. The longest wins, and then the first glossary."""
    text = _CLITIC.sub("\0", text)
    words = TOKEN.findall(text)
    index = position = 0
    while index < len(words):
        found = (match for each in glossaries for match in _matches(each.root, words, index))
        end, translation = max(found, key=lambda match: match[0], default=(index + 1, ""))
        start = text.index(words[index], position)
        for word in words[index:end]:
            position = text.index(word, position) + len(word)
        if translation:
            yield start, position, translation
        index = end


def _matches(node: _Node, words: list[str], start: int) -> Iterator[tuple[int, str]]:
    for end in range(start + 1, len(words) + 1):
        if (following := node.following.get(words[end - 1].casefold())) is None:
            return
        node = following
        if node.terms and (translation := _translation(node.terms, tuple(words[start:end]))):
            yield end, translation


def _translation(terms: dict[tuple[str, ...], str], words: tuple[str, ...]) -> str | None:
    if words in terms:
        return terms[words]
    if translation := terms.get(tuple(word.lower() for word in words)):
        return translation[0].upper() + translation[1:] if words[0][0].isupper() else translation
    return next(iter(terms.values())) if "".join(words).isupper() else None

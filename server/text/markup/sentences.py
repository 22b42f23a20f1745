"""Takes a passage apart into sentences for the model, and puts their translations back."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import regex

from ct2serve.errors import TooLarge
from ct2serve.text.markup.glossary import Glossary
from ct2serve.text.markup.passages import (
    Mark,
    Part,
    Passage,
    Role,
    cut,
    flat,
    has_role,
    with_edge_marks,
)
from ct2serve.text.markup.placement import Layout
from ct2serve.text.markup.protection import protect
from ct2serve.text.markup.splitting import sentence_spans
from ct2serve.text.markup.writing import FIRST_KEPT, KEPT_WORD, gap_after, has_letters

# In one passage, such as a plain text.
MAX_SENTENCES = 250_000

# "The bread is done 🍞 Bring butter." A short word before the emoji would lead up to a name.
_BEFORE_SYMBOL = regex.compile(r"(?r)\s\p{Ll}{4,}\s*$")
_AFTER_SYMBOL = regex.compile(r"\s*+\p{Lu}\p{Ll}*+\s++\p{Ll}")
_TOUCHES_AFTER = regex.compile(r"-?(?=[\p{L}\p{N}])")
_TOUCHES_BEFORE = regex.compile(r"(?r)(?<=[\p{L}\p{N}])-?$")


class Sentence:
    """`text` is what gets translated: one line, with one private character for each kept word."""

    def __init__(self, parts: list[Part], ordered: bool) -> None:
        self.parts = parts
        self._words = {}
        indexes = count(FIRST_KEPT)
        visible: list[Part] = []
        for part in parts:
            if isinstance(part, Mark) and part.role is Role.WORD:
                self._words[character := chr(next(indexes))] = part
                visible.append(character)
            else:
                visible.append(part)
        self.text = unicodedata.normalize("NFC", " ".join("".join(map(flat, visible)).split()))
        has_marks = any(isinstance(part, Mark) for part in visible)
        self._layout = Layout(visible, ordered) if has_marks else None

    def phrases(self) -> list[str]:
        """The marked stretches, whose own translations show where their marks belong."""
        return self._layout.phrases() if self._layout else []

    def rebuilt(self, translation: str, phrases: dict[str, str]) -> tuple[list[Part], bool]:
        """The translation with every mark in it, and whether each pair found words to enclose."""
        if translation == self.text:
            return self.parts, True
        for character in self._words:
            translation = self._set_apart(character, translation)
        parts: list[Part] = [translation]
        all_placed = True
        if self._layout:
            parts, all_placed = self._layout.apply(translation, phrases)
        return [piece for part in parts for piece in self._restored(part)], all_placed

    def _restored(self, part: Part) -> Iterable[Part]:
        if isinstance(part, Mark) or not self._words:
            return [part]
        return [self._words.get(piece, piece) for piece in KEPT_WORD.split(part) if piece]

    def _set_apart(self, character: str, translation: str) -> str:
        """Models make compounds, and `https://example.org-Seite` is another link."""
        content = self._words[character].content
        text = "".join(map(flat, content or []))
        if not text[-1:].isalnum() and not text.endswith("/"):
            return translation
        if not any(sign in text for sign in "@#$/._"):
            return translation
        was_before, _, was_after = self.text.partition(character)
        before, _, after = translation.partition(character)
        if (touch := _TOUCHES_AFTER.match(after)) and not _TOUCHES_AFTER.match(was_after):
            after = " " + after[touch.end() :]
        if (touch := _TOUCHES_BEFORE.search(before)) and not _TOUCHES_BEFORE.search(was_before):
            before = before[: touch.start()] + " "
        return before + character + after


@dataclass(slots=True)
class Segmented:
    """A passage as gap, sentence, gap, ..., gap."""

    passage: Passage
    gaps: list[list[Part]]
    sentences: list[Sentence]

    def rebuilt(self, translations: list[list[Part]]) -> list[Part]:
        parts = list(self.gaps[0])
        rows = zip(self.sentences, translations, self.gaps[1:], strict=True)
        for number, (sentence, translation, gap) in enumerate(rows, 1):
            if number < len(self.sentences):
                gap = _respaced(gap, sentence.text, "".join(map(flat, translation)))
            parts += translation + gap
        parts = list(_expanded(parts))
        untouched = all(
            translation is sentence.parts
            for sentence, translation in zip(self.sentences, translations, strict=True)
        )
        # The gaps may hold glossary terms.
        if untouched and _text(parts) == _text(self.passage.parts):
            return self.passage.parts
        return parts


def segment(passage: Passage, language: str | None, glossaries: Sequence[Glossary]) -> Segmented:
    parts = protect(passage, glossaries)
    text = "".join(map(flat, parts))
    breaks = list(_symbols_that_end_sentences(parts, text))
    if passage.breaks:
        # An emoji reads as a space, but makes no wide gap with those around it.
        layout = "".join(part if isinstance(part, str) else "x" * len(flat(part)) for part in parts)
        breaks = sorted([*breaks, *(match.end() for match in passage.breaks.finditer(layout))])
    spans = list(islice(sentence_spans(text, language, breaks), MAX_SENTENCES + 1))
    if len(spans) > MAX_SENTENCES:
        raise TooLarge(f"A text may have {MAX_SENTENCES} sentences; send it in parts.")
    chunks = cut(parts, spans)
    gaps, sentences = [chunks[0]], []
    for inside, after in zip(chunks[1::2], chunks[2::2], strict=True):
        if any(isinstance(part, str) and has_letters(part) for part in inside):
            sentences.append(Sentence(with_edge_marks(gaps[-1], inside, after), passage.ordered))
            gaps.append(after)
        else:
            gaps[-1] += inside + after
    return Segmented(passage, gaps, sentences)


def _symbols_that_end_sentences(parts: list[Part], text: str) -> Iterator[int]:
    position = 0
    for part in parts:
        if has_role(part, Role.SYMBOL):
            before = text[max(0, position - 40) : position]
            if _BEFORE_SYMBOL.search(before) and _AFTER_SYMBOL.match(text, position):
                yield position
        position += len(flat(part))


def _respaced(gap: list[Part], source: str, translation: str) -> list[Part]:
    text = "".join(map(flat, gap))
    wanted = gap_after(source, translation, text)
    if wanted == text:
        return gap
    return [wanted, *gap] if wanted else [part for part in gap if isinstance(part, Mark)]


def _expanded(parts: list[Part]) -> Iterator[Part]:
    for part in parts:
        yield from part.content if isinstance(part, Mark) and part.content else [part]


def _text(parts: list[Part]) -> str:
    return "".join(part for part in parts if isinstance(part, str))

"""Cuts text into the pieces that a model can take, keeping what lies between them."""

import re
from collections.abc import Callable, Iterator

import sentencex

Span = tuple[int, int]

_LINE = re.compile(r"[^\r\n\v\f\x85\u2028\u2029]+")
_CUTS = (re.compile(r"[;:,](?=\s)|[；：，、]"), re.compile(r"\s"))


def sentence_spans(text: str, language: str) -> Iterator[Span]:
    """Only whitespace lies outside the spans. A line end always ends a sentence."""
    for line in _LINE.finditer(text):
        start = line.start()
        ends = [
            found["end_index"] for found in sentencex.get_sentence_boundaries(language, line[0])
        ]
        for end in [*ends, len(line[0])]:
            yield from _trimmed(text, start, line.start() + end)
            start = line.start() + end


def fitted_spans(text: str, span: Span, fits: Callable[[str], bool]) -> Iterator[Span]:
    """Halves a span until each part fits: at a clause, else at a space, else anywhere."""
    start, end = span
    if end - start == 1 or fits(text[start:end]):
        yield span
        return
    middle, reach = (start + end) // 2, (end - start) // 3
    cut = middle
    for pattern in _CUTS:
        if near := [
            found.end() for found in pattern.finditer(text, middle - reach, middle + reach)
        ]:
            cut = min(near, key=lambda position: abs(position - middle))
            break
    for half in (*_trimmed(text, start, cut), *_trimmed(text, cut, end)):
        yield from fitted_spans(text, half, fits)


def _trimmed(text: str, start: int, end: int) -> Iterator[Span]:
    piece = text[start:end]
    if length := len(piece.strip()):
        start += len(piece) - len(piece.lstrip())
        yield start, start + length

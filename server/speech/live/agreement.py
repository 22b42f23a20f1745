"""Settles the words of one window: those on which two passes agree, and at last all the rest."""

from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np
import regex

from ct2serve.languages import SPACELESS

_LETTER = rf"(?:(?![{SPACELESS}])[\p{{L}}\p{{N}}\p{{M}}])"
# In scripts without spaces, each character counts as a word.
_WORD = regex.compile(rf"{_LETTER}+(?:['’.,:-]{_LETTER}+)*|(?=[\p{{L}}\p{{N}}])\X")
# A pass that has heard hardly more than the one before is no second opinion.
_LEAST_NEW_SECONDS = 0.4
# Fewer words than this are a difference of hearing, and not a passage that was skipped.
_LEAST_MISSED_WORDS = 3


class _Word(NamedTuple):
    plain: str
    # Punctuation after a word is settled with the next one, when the model knows what follows.
    end: int


class Agreement:
    def __init__(self) -> None:
        self._settled: list[str] = []
        # What the last pass heard beyond the settled words, and how much audio it had.
        self._unsettled: list[str] = []
        self._seconds = 0.0

    def hear(self, text: str, seconds: float) -> str:
        """Takes an interim pass over the window's first `seconds`, and gives what it settles."""
        if seconds - self._seconds < _LEAST_NEW_SECONDS:
            return ""
        start, words = self._beyond_settled(text)
        # The audio may end in the middle of the last word.
        pairs = zip(self._unsettled, words[:-1], strict=False)
        agreed = [word for _, word in takewhile(lambda pair: pair[0] == pair[1].plain, pairs)]
        self._settled += [word.plain for word in agreed]
        self._unsettled, self._seconds = [word.plain for word in words[len(agreed) :]], seconds
        return text[start : agreed[-1].end] if agreed else ""

    def finish(self, text: str) -> tuple[str, list[str]]:
        """The final pass's text beyond what is settled, and its passages that the settled lacks."""
        start, _ = self._beyond_settled(text)
        words = _words(text[:start])
        ends = [0, *(word.end for word in words)]
        matcher = SequenceMatcher(None, self._settled, [word.plain for word in words], False)
        missed = [
            text[ends[first] : ends[last]].strip(" ,.;:!?")
            for _, a, b, first, last in matcher.get_opcodes()
            if (last - first) - (b - a) >= _LEAST_MISSED_WORDS
        ]
        return text[start:], missed

    def _beyond_settled(self, text: str) -> tuple[int, list[_Word]]:
        """Where the settled words end in a pass that may have heard them differently."""
        words = _words(text)
        plain = [word.plain for word in words]
        if plain[: len(self._settled)] == self._settled:
            count = len(self._settled)
        else:
            settled = "".join(self._settled)
            distances = _distances_to_prefixes(settled, "".join(plain))
            lengths = [0, *accumulate(map(len, plain))]
            nearest = min(lengths, key=lambda n: (distances[n], abs(n - len(settled))))
            count = lengths.index(nearest)
        return words[count - 1].end if count else 0, words[count:]


def _words(text: str) -> list[_Word]:
    return [
        _Word("".join(filter(str.isalnum, found[0].casefold())) or found[0], found.end())
        for found in _WORD.finditer(text)
    ]


def _distances_to_prefixes(text: str, other: str) -> list[int]:
    """The edit distance from `text` to each beginning of `other`."""
    letters, places = np.array(list(map(ord, other))), np.arange(len(other) + 1)
    row = places
    for letter in text:
        above, row = row, row + 1
        row[1:] = np.minimum(row[1:], above[:-1] + (letters != ord(letter)))
        row = np.minimum.accumulate(row - places) + places
    distances: list[int] = row.tolist()
    return distances

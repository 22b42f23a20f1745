"""Short words that a model copies, to stand in a sentence for what it must not see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import regex

from ct2serve.languages import SPACELESS
from ct2serve.text.markup.writing import KEPT_WORD


@dataclass(frozen=True)
class Style:
    spell: Callable[[int], str]
    # Matches a stand-in as models hand it back; its digits identify it.
    pattern: regex.Pattern[str]


# The first reads as a name. In `benchmarks.documents standins`, the second is lost least.
STYLES = [
    Style(lambda index: f"X{index + 1}X", regex.compile(r"[XxХх] ?\d{1,3} ?[XxХх]")),
    Style(lambda index: str(7301 + 13 * index), regex.compile(r"[789][.,\u202f ]?\d{3}")),
]

_WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}]--[{SPACELESS}]]"
_WORD_OR_CHARACTER = regex.compile(rf"(?V1){_WORD_CHARACTER}++[¹²³]?|\X")
_JOINS = regex.compile(rf"(?V1){_WORD_CHARACTER}|\d")
_RUN = regex.compile(r"\x00++(?: \x00++)*+")


def hidden_spans(text: str, unknown: set[str]) -> list[tuple[int, int]]:
    """Runs of kept words, and of words with a character that the model's vocabulary lacks."""
    if not unknown and not KEPT_WORD.search(text):
        return []
    blanked = KEPT_WORD.sub("\0", text)
    if unknown:
        blanked = _WORD_OR_CHARACTER.sub(
            lambda word: word[0] if unknown.isdisjoint(word[0]) else "\0" * len(word[0]), blanked
        )
    return [run.span() for run in _RUN.finditer(blanked)]


class Masked:
    """A sentence as the model sees it."""

    def __init__(self, text: str, spans: list[tuple[int, int]], style: Style) -> None:
        self._style = style
        self._hidden: dict[str, str] = {}
        # A word that touches a stand-in would be copied with it, so a space is put between them.
        self._padded: dict[str, tuple[bool, bool]] = {}
        pieces, position = [], 0
        for (start, end), stand_in in zip(spans, _unused(text, style), strict=False):
            before, after = (
                bool(start and _JOINS.match(text, start - 1)),
                bool(_JOINS.match(text, end)),
            )
            self._hidden[_digits(stand_in)] = text[start:end]
            self._padded[_digits(stand_in)] = before, after
            pieces += [text[position:start], " " * before + stand_in + " " * after]
            position = end
        self.text = "".join(pieces) + text[position:]

    def restore(self, output: str) -> str | None:
        """The output with what was hidden, or None unless each stand-in is there exactly once."""
        if KEPT_WORD.search(output):
            return None
        if not self._hidden:
            return output
        pattern = self._style.pattern
        found = sorted(map(_digits, pattern.findall(output)))
        if found != sorted(map(_digits, pattern.findall(self.text))):
            return None
        if any(found.count(digits) != 1 for digits in self._hidden):
            return None
        restored, position, padded = "", 0, False
        for match in pattern.finditer(output):
            if (digits := _digits(match[0])) in self._hidden:
                between = output[position : match.start()].removeprefix(" " * padded)
                before, padded = self._padded[digits]
                restored += between.removesuffix(" " * before) + self._hidden[digits]
                position = match.end()
        return restored + output[position:].removeprefix(" " * padded)


def _unused(text: str, style: Style) -> Iterator[str]:
    taken = set(map(_digits, style.pattern.findall(text)))
    return (word for word in map(style.spell, count()) if _digits(word) not in taken)


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))

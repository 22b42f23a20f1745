"""Restores a capital that the model's vocabulary lacks, as in t5-small's `⁇ffnen`.

The model is asked how likely the word is with each lower-case letter in that place.
"""

from collections.abc import Sequence
from typing import Protocol

import regex

# SentencePiece puts spaces around its sign for an unknown token.
_BROKEN_WORD = regex.compile(r"(?<=^|[ \p{P}]) ?⁇ (\p{Ll}{1,40})(?!\p{L}| ⁇)")
_MOST_LETTERS = 4
# Log-probabilities of the whole word. The likeliest spelling needs no rival if it scores this well.
_CLEAR_SCORE = -12
# Otherwise a spelling must reach this, and lead all others by so much.
_LEAST_SCORE = -22
_LEAST_LEAD = 4

# A source, its translation up to a broken word, and that word without its first letter.
_Gap = tuple[str, str, str]


class Scorer(Protocol):
    def spellings(self, ending: str) -> list[str]:
        """The words that a letter without a capital makes with `ending`, the likeliest first."""

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """For each source and translation, the log-probability of each of the latter's characters.

        Empty where the model cannot tell.
        """


def with_letters_restored(scorer: Scorer, pairs: Sequence[tuple[str, str]]) -> list[str]:
    """Each translation, with the letters for which the evidence is clear."""
    spellings = {
        (source, text[: found.start()], found[1]): scorer.spellings(found[1])[:_MOST_LETTERS]
        for source, text in pairs
        for found in _BROKEN_WORD.finditer(text)
    }
    first = _scored(scorer, {gap: words[:1] for gap, words in spellings.items()})
    chosen = {gap: own[0][1] for gap, own in first.items() if own and own[0][0] >= _CLEAR_SCORE}
    unclear = {gap: words[1:] for gap, words in spellings.items() if gap not in chosen}
    for gap, others in _scored(scorer, unclear).items():
        ranked = sorted(first[gap] + others, reverse=True)
        if len(ranked) > 1 and ranked[0][0] >= max(_LEAST_SCORE, ranked[1][0] + _LEAST_LEAD):
            chosen[gap] = ranked[0][1]

    def restored(source: str, text: str) -> str:
        def word(found: regex.Match[str]) -> str:
            return (
                chosen.get((source, text[: found.start()], found[1]), "").capitalize() or found[0]
            )

        return _BROKEN_WORD.sub(word, text)

    return [restored(*pair) for pair in pairs]


def _scored(
    scorer: Scorer, spellings: dict[_Gap, list[str]]
) -> dict[_Gap, list[tuple[float, str]]]:
    questions = [(gap[0], gap[1] + word) for gap, words in spellings.items() for word in words]
    answers = iter(scorer.score(questions))
    return {
        gap: [(sum(scores[-len(word) :]), word) for word in words if (scores := next(answers))]
        for gap, words in spellings.items()
    }

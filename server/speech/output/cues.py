"""Cuts a transcript into subtitle cues that can be read in the time they are shown."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ct2serve.speech.output.transcript import Segment, Transcript, Word

LINE_COLUMNS = 42
_MAX_COLUMNS = 2 * LINE_COLUMNS
_MAX_SECONDS = 7.0
_PAUSE_SECONDS = 1.0
# "Dr." ends no sentence, and a cue this short would only flash.
_MIN_SECONDS = 1.0
_SENTENCE_ENDS = tuple(".?!…。？！؟।")
_CLAUSE_ENDS = tuple(",;:，、；：،")


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    # Plain text on one line: it is wrapped and escaped when it is rendered.
    text: str
    channel: int | None = None


def cut_cues(transcript: Transcript) -> list[Cue]:
    """Cues in order of time. A segment without word times stays one cue."""
    cues = [cue for segment in transcript.segments for cue in _segment_cues(segment) if cue.text]
    return sorted(cues, key=lambda cue: cue.start)


def columns(text: str) -> int:
    """How wide the text is on screen, where a Chinese character takes two columns."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) != "Mn"
    )


def _segment_cues(segment: Segment) -> Iterator[Cue]:
    words = segment.words or [Word(segment.text, segment.start, segment.end, 1.0)]
    for sentence in _sentences(words):
        for run in _fit(sentence):
            yield Cue(run[0].start, run[-1].end, _text(run), segment.channel)


def _sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    first = 0
    for index, (word, following) in enumerate(pairwise(words), 1):
        ends = word.text.endswith(_SENTENCE_ENDS) and word.end - words[first].start >= _MIN_SECONDS
        if ends or following.start - word.end >= _PAUSE_SECONDS:
            yield words[first:index]
            first = index
    yield words[first:]


def _fit(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Splits a long sentence into even pieces, at a comma or a breath if one is near."""
    width = columns(_text(words))
    pieces = math.ceil(max(width / _MAX_COLUMNS, (words[-1].end - words[0].start) / _MAX_SECONDS))
    if pieces <= 1 or len(words) == 1:
        yield words
        return
    ideal = len(words) * (pieces // 2) / pieces

    def merit(index: int) -> float:
        before = words[index - 1]
        breath = words[index].start - before.end
        return 3 * before.text.endswith(_CLAUSE_ENDS) + 6 * breath - abs(index - ideal)

    cut = max(range(1, len(words)), key=merit)
    yield from _fit(words[:cut])
    yield from _fit(words[cut:])


def _text(words: Sequence[Word]) -> str:
    return " ".join("".join(word.text for word in words).split())

"""Translates documents sentence by sentence, through one model or two."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from statistics import fmean
from typing import Generic

from ct2serve.text.glossary import Glossary
from ct2serve.text.hop import Hop
from ct2serve.text.passages import Document, Part, Written
from ct2serve.text.retries import Outcome
from ct2serve.text.segments import Segmented, Sentence, segment
from ct2serve.text.writing import KEPT_WORD

# Sentences that go to the model together: enough to fill batches with similar lengths.
SLICE = 512
MAX_WARNINGS = 100
_UNPLACED = "its translation has no words left for some of its markup"

# Told how many sentences are done, and how many have been found so far.
Progress = Callable[[int, int], object]


@dataclass(frozen=True)
class Translated(Generic[Written]):
    content: Written
    score: float = 0.0
    warnings: list[str] = field(default_factory=list)
    alternatives: list[Written] = field(default_factory=list)


@dataclass
class DocumentTranslator:
    hops: Sequence[Hop]
    glossaries: Sequence[Glossary] = ()
    progress: Progress | None = None
    _done: int = 0
    _found: int = 0

    def translate(self, documents: Iterable[Document[Written]]) -> Iterator[Translated[Written]]:
        """In order. Small documents share a slice."""
        waiting: list[tuple[Document[Written], list[Segmented]]] = []
        for document in documents:
            waiting.append((document, list(self._segmented(document))))
            if max(self._found - self._done, len(waiting)) >= SLICE:
                yield from self._finish(waiting)
                waiting = []
        yield from self._finish(waiting)

    def _segmented(self, document: Document[Written]) -> Iterator[Segmented]:
        first = self.hops[0]
        for passage in document.passages:
            first.session.ticket.check()
            segmented = segment(passage, first.languages[0], self.glossaries)
            self._found += len(segmented.sentences)
            yield segmented

    def _finish(
        self, waiting: list[tuple[Document[Written], list[Segmented]]]
    ) -> Iterator[Translated[Written]]:
        sentences = [
            sentence for _, passages in waiting for one in passages for sentence in one.sentences
        ]
        outcomes: dict[Sentence, Outcome] = {}
        phrases: dict[str, str] = {}
        remaining = iter(sentences)
        while batch := list(islice(remaining, SLICE)):
            texts = [sentence.text for sentence in batch]
            outcomes.update(zip(batch, self._through_hops(texts, checked=True), strict=True))
            marked = list({p: None for one in batch for p in one.phrases() if p not in phrases})
            hints = self._through_hops(marked, checked=False) if marked else []
            phrases.update(zip(marked, (hint.text for hint in hints), strict=True))
            self._done += len(batch)
            if self.progress:
                self.progress(self._done, self._found)
        for document, passages in waiting:
            self.hops[0].session.ticket.check()
            translated = _rebuilt(document, passages, outcomes, phrases)
            if translated.warnings:
                self.hops[-1].session.hosted.statistics.count("warning", len(translated.warnings))
            yield translated

    def _through_hops(self, texts: list[str], *, checked: bool) -> list[Outcome]:
        outcomes = self.hops[0].translate(texts, checked=checked)
        for hop in self.hops[1:]:
            # What the first model left as it was is in no language that the second reads.
            passed = [n for n, outcome in enumerate(outcomes) if outcome.score is not None]
            onward = hop.translate([outcomes[n].text for n in passed], checked=checked)
            for number, outcome in zip(passed, onward, strict=True):
                outcomes[number] = replace(outcome, fault=outcome.fault or outcomes[number].fault)
        return outcomes


def _rebuilt(
    document: Document[Written],
    passages: list[Segmented],
    outcomes: dict[Sentence, Outcome],
    phrases: dict[str, str],
) -> Translated[Written]:
    sentences = [sentence for passage in passages for sentence in passage.sentences]

    def write(parts: dict[Sentence, list[Part]]) -> Written:
        return document.write([p.rebuilt([parts[s] for s in p.sentences]) for p in passages])

    best, warnings = {}, []
    for number, sentence in enumerate(sentences, 1):
        outcome = outcomes[sentence]
        best[sentence], all_placed = sentence.rebuilt(outcome.text, phrases)
        if outcome.fault or not all_placed:
            problem = outcome.fault.value if outcome.fault else _UNPLACED
            warnings.append(f'Sentence {number} ("{_excerpt(sentence.text)}"): {problem}.')
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS} more sentences have warnings."]
    content = write(best)
    alternatives: list[Written] = []
    for rank in range(max((len(outcomes[s].alternatives) for s in sentences), default=0)):
        changed = {
            sentence: sentence.rebuilt(text, phrases)[0]
            for sentence in sentences
            for text in outcomes[sentence].alternatives[rank : rank + 1]
        }
        if (alternative := write(best | changed)) not in (content, *alternatives):
            alternatives.append(alternative)
    scores = [score for s in sentences if (score := outcomes[s].score) is not None]
    return Translated(content, fmean(scores or [0]), warnings, alternatives)


def _excerpt(text: str) -> str:
    return KEPT_WORD.sub("…", text if len(text) <= 40 else f"{text[:39]}…")

"""Splits documents into sentences, and writes them again with their translations and warnings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import Generic

from ct2serve.text.markup.glossary import Glossary
from ct2serve.text.markup.passages import Document, Written
from ct2serve.text.markup.sentences import Segmented, Sentence, segment
from ct2serve.text.markup.writing import KEPT_WORD
from ct2serve.text.translation.sentences import TranslatedSentence, translate_sentences
from ct2serve.text.translation.stage import Stage

# Sentences that go to the model together: enough to fill batches with similar lengths.
SLICE = 512
MAX_WARNINGS = 100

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
    stages: Sequence[Stage]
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
        first = self.stages[0]
        for passage in document.passages:
            first.session.context.check()
            segmented = segment(passage, first.languages[0], self.glossaries)
            self._found += len(segmented.sentences)
            yield segmented

    def _finish(
        self, waiting: list[tuple[Document[Written], list[Segmented]]]
    ) -> Iterator[Translated[Written]]:
        remaining = (s for _, passages in waiting for one in passages for s in one.sentences)
        results: dict[Sentence, TranslatedSentence] = {}
        while batch := list(islice(remaining, SLICE)):
            results.update(zip(batch, translate_sentences(self.stages, batch), strict=True))
            self._done += len(batch)
            if self.progress:
                self.progress(self._done, self._found)
        for document, passages in waiting:
            self.stages[0].session.context.check()
            translated = _rebuilt(document, passages, results)
            if count := len(translated.warnings):
                self.stages[-1].session.hosted.statistics.count("warning", count)
            yield translated


def _rebuilt(
    document: Document[Written],
    passages: list[Segmented],
    results: dict[Sentence, TranslatedSentence],
) -> Translated[Written]:
    own = {sentence: results[sentence] for passage in passages for sentence in passage.sentences}

    def write(rank: int) -> Written:
        return document.write(
            [p.rebuilt([own[s].ranked(rank) for s in p.sentences]) for p in passages]
        )

    warnings = [
        f'Sentence {number} ("{_excerpt(sentence.text)}"): {result.problem}.'
        for number, (sentence, result) in enumerate(own.items(), 1)
        if result.problem
    ]
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS} more sentences have warnings."]
    content = write(0)
    alternatives: list[Written] = []
    for rank in range(max((len(result.alternatives) for result in own.values()), default=0)):
        if (alternative := write(rank + 1)) not in (content, *alternatives):
            alternatives.append(alternative)
    scores = [result.score for result in own.values() if result.score is not None]
    return Translated(content, fmean(scores or [0]), warnings, alternatives)


def _excerpt(text: str) -> str:
    return KEPT_WORD.sub("…", text if len(text) <= 40 else f"{text[:39]}…")

"""Takes documents through a route as a stream: only a slice of their sentences is in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ct2serve.batching.context import RequestContext
from ct2serve.text.approved.memory import Lookup
from ct2serve.text.markup.glossary import Glossary
from ct2serve.text.markup.passages import Part, Passage, Section, merged
from ct2serve.text.markup.sentences import Segmented, Sentence, segment
from ct2serve.text.markup.writing import KEPT_WORD
from ct2serve.text.translation.pieces import pieces
from ct2serve.text.translation.recall import Recalled, with_memory
from ct2serve.text.translation.sentences import TranslatedSentence, translate_sentences
from ct2serve.text.translation.stage import Stage

# Sentences that go to the model together: enough to fill batches with similar lengths.
SLICE = 512
MAX_WARNINGS = 100
# Where markup outweighs the text, a slice ends at this many characters of source instead.
_SLICE_CHARACTERS = 2**19
# What holding one more section or part is worth in those.
_OVERHEAD = 20
_SLICE_MEMORY = 24 * 2**20
_MEMORY_PER_CHARACTER = 200

# Told how many sentences are done, and how many have been found so far.
Progress = Callable[[int, int], object]
# `translate_sentences`, or a wrapper that knows some of the answers already.
SentenceTranslator = Callable[[Sequence[Stage], Sequence[Sentence]], list[TranslatedSentence]]


@dataclass(frozen=True)
class Document:
    sections: Iterable[Section]
    # Takes the translation as it is made. Without it, the result's `content` has it.
    write: Callable[[str], object] | None = None


@dataclass(frozen=True)
class Translated:
    content: str
    score: float = 0.0
    warnings: list[str] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)
    from_memory: int = 0


def slice_memory(characters: int) -> int:
    """The most that the sentences in flight take, for a source of this length."""
    return min(_SLICE_MEMORY, _MEMORY_PER_CHARACTER * characters)


# A piece of a passage; or the end of a passage, a section or a document.
_Step = Segmented | Passage | Section | Document


@dataclass
class DocumentTranslator:
    """With no stages, documents are written as they are."""

    stages: Sequence[Stage]
    context: RequestContext
    glossaries: Sequence[Glossary] = ()
    # Which translations of each sentence to write. 0 is the best.
    ranks: Sequence[int] = (0,)
    progress: Progress | None = None
    translate_sentences: SentenceTranslator = translate_sentences
    lookup: Lookup | None = None
    _done: int = 0

    def translate(self, documents: Iterable[Document]) -> Iterator[Translated]:
        """In order. Small documents share a slice."""
        writer = None
        for steps in _slices(self._steps(documents)):
            results = iter(self._translated(steps))
            for document, step in steps:
                self.context.check()
                writer = writer or _Writer(document, self.ranks)
                if isinstance(step, Segmented):
                    writer.add(step, [next(results) for _ in step.sentences])
                elif isinstance(step, Passage):
                    writer.end_passage(step)
                elif isinstance(step, Section):
                    writer.end_section(step)
                else:
                    translated, writer = writer.result(), None
                    if count := len(translated.warnings):
                        self.stages[-1].session.hosted.statistics.count("warning", count)
                    yield translated
            steps.clear()

    def _steps(self, documents: Iterable[Document]) -> Iterator[tuple[Document, _Step]]:
        for document in documents:
            for section in document.sections:
                for passage in section.passages:
                    for piece in pieces(passage) if self.stages else ():
                        self.context.check()
                        yield document, self._segmented(piece)
                    yield document, passage
                yield document, section
            yield document, document

    def _segmented(self, piece: Passage) -> Segmented:
        segmented = segment(piece, self.stages[0].languages[0], self.glossaries)
        return with_memory(segmented, self.lookup) if self.lookup else segmented

    def _translated(self, steps: list[tuple[Document, _Step]]) -> list[TranslatedSentence]:
        sentences = [s for _, step in steps if isinstance(step, Segmented) for s in step.sentences]
        found = self._done + len(sentences)
        results: list[TranslatedSentence] = []
        # A slice is a little over its size, and its last few sentences are not worth a batch.
        for start in range(0, len(sentences), 2 * SLICE):
            self.context.check()
            batch = sentences[start : start + 2 * SLICE]
            unknown = [sentence for sentence in batch if not isinstance(sentence, Recalled)]
            answers = iter(self.translate_sentences(self.stages, unknown) if unknown else ())
            results += (
                TranslatedSentence(own.translation) if isinstance(own, Recalled) else next(answers)
                for own in batch
            )
            self._done += len(batch)
            if self.progress:
                self.progress(self._done, found)
        return results


def _slices(steps: Iterable[tuple[Document, _Step]]) -> Iterator[list[tuple[Document, _Step]]]:
    waiting: list[tuple[Document, _Step]] = []
    sentences = size = 0
    for document, step in steps:
        waiting.append((document, step))
        size += _OVERHEAD
        if isinstance(step, Segmented):
            sentences += len(step.sentences)
            size += sum(len(p) if isinstance(p, str) else _OVERHEAD for p in step.passage.parts)
        elif isinstance(step, Section):
            size += step.size
        if sentences >= SLICE or size >= _SLICE_CHARACTERS:
            yield waiting
            waiting, sentences, size = [], 0, 0
    yield waiting


class _Writer:
    """Puts one document together again, once for each rank."""

    def __init__(self, document: Document, ranks: Sequence[int]) -> None:
        self._write, self._ranks = document.write, ranks
        self._texts: list[list[str]] = [[] for _ in ranks]
        # The translations of this section's passages, and of this passage's pieces.
        self._passages: list[list[list[Part]]] = [[] for _ in ranks]
        self._parts: list[list[Part]] = [[] for _ in ranks]
        self._changed = [False for _ in ranks]
        self._warnings: list[str] = []
        self._sentences = self._problems = self._scored = self._recalled = 0
        self._score = 0.0

    def add(self, piece: Segmented, results: list[TranslatedSentence]) -> None:
        for index, rank in enumerate(self._ranks):
            parts = piece.rebuilt([result.ranked(rank) for result in results])
            self._changed[index] |= parts is not piece.passage.parts
            self._parts[index] += merged(parts)  # A string takes 50 bytes beyond its characters.
        for sentence, result in zip(piece.sentences, results, strict=True):
            if isinstance(sentence, Recalled):
                self._sentences += sentence.sentences
                self._recalled += sentence.sentences
                continue
            self._sentences += 1
            if result.score is not None:
                self._score += result.score
                self._scored += 1
            self._problems += bool(result.problem)
            if result.problem and self._problems <= MAX_WARNINGS:
                self._warnings.append(
                    f'Sentence {self._sentences} ("{_excerpt(sentence.text)}"): {result.problem}.'
                )

    def end_passage(self, passage: Passage) -> None:
        for index, passages in enumerate(self._passages):
            passages.append(self._parts[index] if self._changed[index] else passage.parts)
            self._parts[index], self._changed[index] = [], False

    def end_section(self, section: Section) -> None:
        for index, texts in enumerate(self._texts):
            (self._write or texts.append)(section.write(self._passages[index]))
            self._passages[index] = []

    def result(self) -> Translated:
        if self._problems > MAX_WARNINGS:
            self._warnings.append(f"{self._problems - MAX_WARNINGS} more sentences have warnings.")
        content, *alternatives = dict.fromkeys(map("".join, self._texts))
        score = self._score / (self._scored or 1)
        return Translated(content, score, self._warnings, alternatives, self._recalled)


def _excerpt(text: str) -> str:
    return KEPT_WORD.sub("…", text if len(text) <= 40 else f"{text[:39]}…")

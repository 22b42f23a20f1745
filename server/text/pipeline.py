"""Texts, files and subtitle cues in, their translations out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal

from pydantic import Field

from ct2serve.batching.ticket import Ticket
from ct2serve.config.validation import AnyCase, Settings
from ct2serve.hosting.registry import Registry
from ct2serve.hosting.session import Session, open_session
from ct2serve.text import detection, formats
from ct2serve.text.detection import Guess
from ct2serve.text.documents import DocumentTranslator, Progress, Translated
from ct2serve.text.formats import html, plain, subtitles
from ct2serve.text.glossary import Glossary
from ct2serve.text.hop import Hop
from ct2serve.text.model import TextModel
from ct2serve.text.opennmt import translate_as_given
from ct2serve.text.passages import Document, Written
from ct2serve.text.planning import Plan, plan, sample
from ct2serve.text.routing import Route, router_for
from ct2serve.text.writing import has_letters

MAX_ALTERNATIVES = 10
CUT_OFF = "The translation was cut off at the length limit."


class TextOptions(Settings):
    """The fields of POST /v1/translate, beside `text`."""

    model: str | int | None = None
    # "auto" detects each text's language. So does None, if several could be meant.
    source: str | None = None
    target: str | None = None
    format: Annotated[Literal["text", "html"], AnyCase] = "text"
    glossary: dict[str, str] = Field(default_factory=dict)
    alternatives: int = Field(0, ge=0, le=MAX_ALTERNATIVES)
    # Whether a sentence runs on over a single line end, as in hard-wrapped text.
    join_lines: bool = False
    # Decoding options, which replace the model's own.
    options: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Result(Generic[Written]):
    """`text` is a string, a file's bytes, or a list with a string for each cue."""

    text: Written
    # With a pivot, both names and a "+". Empty if the text was in the target language already.
    model: str
    source: str | None
    target: str | None
    # The mean of the sentences' scores.
    score: float
    warnings: list[str] = field(default_factory=list)
    # The language in between, if no model has the pair.
    pivot: str | None = None
    # From 0 to 1, if the source was detected.
    confidence: float | None = None
    alternatives: list[Written] = field(default_factory=list)


@dataclass(frozen=True)
class Translation(Result[str]):
    """One text's result."""


def translate(
    registry: Registry, texts: Sequence[str], options: TextOptions, ticket: Ticket
) -> Iterator[Translation]:
    """One translation per text, in order."""
    read = html.read_text if options.format == "html" else plain.read_text
    as_given = options.format == "text" and not options.glossary and not options.join_lines

    def run(request: _Request, route: Route, numbers: list[int]) -> Iterator[Translated[str]]:
        hops = request.hops(route)
        if as_given and len(hops) == 1 and hops[0].takes_text_as_given:
            return _as_given(hops[0], [texts[number] for number in numbers])
        return request.translate(hops, (read(texts[number]) for number in numbers))

    with _Request(registry, options, ticket) as request:
        for result in request.results(len(texts), lambda number: read(texts[number]), run):
            yield Translation(**vars(result))


def translate_file(
    registry: Registry,
    name: str,
    data: bytes,
    options: TextOptions,
    ticket: Ticket,
    progress: Progress | None = None,
) -> Result[bytes]:
    """The name's extension chooses the format: one of `formats.FORMATS`."""
    return _translate_one(
        _Request(registry, options, ticket, progress), formats.read_file(name, data)
    )


def translate_cues(
    registry: Registry, texts: Sequence[str], options: TextOptions, ticket: Ticket
) -> Result[list[str]]:
    """One text for each subtitle cue's. A sentence that spans cues is translated whole."""
    return _translate_one(_Request(registry, options, ticket), subtitles.read_cues(texts))


def detect(registry: Registry, text: str, format: str = "text") -> list[Guess]:
    """The served languages, the likeliest first. Empty if the text can be in none of them."""
    document = html.read_text(text) if format == "html" else plain.read_text(text)
    words = sample(document)
    return detection.rank(words, router_for(registry).languages)[0] if has_letters(words) else []


def source_of(registry: Registry, text: str, options: TextOptions, ticket: Ticket) -> str | None:
    """The language of this plain text, or `options.source` if there is any doubt to report."""
    (found,) = plan(
        registry,
        options.model,
        options.source,
        options.target,
        1,
        lambda _: plain.read_text(text),
        ticket,
    )
    return options.source if found.warnings or found.confidence == 0 else found.route.source


def served_pairs(registry: Registry) -> dict[str, list[str]]:
    """Every source and its targets, those through the pivot included. Loads nothing."""
    return router_for(registry).pairs


def _translate_one(request: "_Request", document: Document[Written]) -> Result[Written]:
    with request:
        (result,) = request.results(
            1,
            lambda _: document,
            lambda _, route, __: request.translate(request.hops(route), [document]),
        )
    return result


def _as_given(hop: Hop, texts: list[str]) -> Iterator[Translated[str]]:
    inputs = ({"src": text} for text in texts)
    for best, *others in translate_as_given(hop.session, inputs, hop.decoding):
        yield Translated(best.text, best.score, [CUT_OFF] * best.cut_off, [o.text for o in others])


class _Request(ExitStack):
    """Is admitted once to each model that it uses, and stays so until it ends."""

    def __init__(
        self,
        registry: Registry,
        options: TextOptions,
        ticket: Ticket,
        progress: Progress | None = None,
    ) -> None:
        super().__init__()
        self._registry = registry
        self._options, self._ticket, self._progress = options, ticket, progress
        self._glossary = Glossary(options.glossary) if options.glossary else None
        self._sessions: dict[str, Session[TextModel]] = {}

    def results(
        self,
        count: int,
        read: Callable[[int], Document[Written]],
        run: Callable[["_Request", Route, list[int]], Iterator[Translated[Written]]],
    ) -> Iterator[Result[Written]]:
        """`run` translates the documents with these numbers, which have the same route."""
        options = self._options
        plans = plan(
            self._registry, options.model, options.source, options.target, count, read, self._ticket
        )
        groups: dict[Route, list[int]] = {}
        for number, its_plan in enumerate(plans):
            groups.setdefault(its_plan.route, []).append(number)
        running = {route: run(self, route, numbers) for route, numbers in groups.items()}
        for its_plan in plans:
            yield _result(its_plan, next(running[its_plan.route]))

    def hops(self, route: Route) -> list[Hop]:
        hops = []
        for number, (hosted, pair) in enumerate(route.legs, 1):
            if hosted.name not in self._sessions:
                session = open_session(hosted, TextModel, self._ticket)
                self._sessions[hosted.name] = self.enter_context(session)
            alternatives = self._options.alternatives * (number == len(route.legs))
            hops.append(Hop(self._sessions[hosted.name], pair, self._options.options, alternatives))
        return hops

    def translate(
        self, hops: list[Hop], documents: Iterable[Document[Written]]
    ) -> Iterator[Translated[Written]]:
        if not hops:
            return (Translated(d.write([p.parts for p in d.passages])) for d in documents)
        if self._options.join_lines:
            documents = map(plain.with_joined_lines, documents)
        glossaries = [glossary for glossary in (self._glossary, hops[-1].glossary) if glossary]
        return DocumentTranslator(hops, glossaries, self._progress).translate(documents)


def _result(its_plan: Plan, translated: Translated[Written]) -> Result[Written]:
    route = its_plan.route
    return Result(
        translated.content,
        "+".join(leg.hosted.name for leg in route.legs),
        route.source,
        route.target,
        translated.score,
        [*its_plan.warnings, *translated.warnings],
        route.pivot,
        its_plan.confidence,
        translated.alternatives,
    )

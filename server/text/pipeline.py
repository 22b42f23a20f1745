"""Texts, files and subtitle cues in, their translations out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Annotated, Any, Generic, Literal

from pydantic import Field

from ct2serve.batching.context import RequestContext
from ct2serve.config.schema import glossary_problem
from ct2serve.config.validation import AnyCase, Settings
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.session import Session, open_session
from ct2serve.text import formats
from ct2serve.text.formats import html, plain, subtitles
from ct2serve.text.markup.glossary import Glossary
from ct2serve.text.markup.passages import Document, Written
from ct2serve.text.markup.writing import has_letters
from ct2serve.text.model.model import TextModel
from ct2serve.text.model.passthrough import Passthrough
from ct2serve.text.routing import detection
from ct2serve.text.routing.detection import Guess
from ct2serve.text.routing.planning import Plan, plan, sample
from ct2serve.text.routing.router import Route, Routers
from ct2serve.text.translation.documents import DocumentTranslator, Progress, Translated
from ct2serve.text.translation.stage import Stage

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
    routers: Routers, texts: Sequence[str], options: TextOptions, context: RequestContext
) -> Iterator[Translation]:
    """One translation per text, in order."""
    read = html.read_text if options.format == "html" else plain.read_text
    as_given = options.format == "text" and not options.glossary and not options.join_lines

    def run(request: _Request, route: Route, numbers: list[int]) -> Iterator[Translated[str]]:
        stages = request.stages(route)
        if as_given and len(stages) == 1 and (passthrough := stages[0].session.model.passthrough):
            return _as_given(stages[0], passthrough, [texts[number] for number in numbers])
        return request.translate(stages, (read(texts[number]) for number in numbers))

    with _Request(routers, options, context) as request:
        for result in request.results(len(texts), lambda number: read(texts[number]), run):
            yield Translation(**vars(result))


def translate_file(
    routers: Routers,
    name: str,
    data: bytes,
    options: TextOptions,
    context: RequestContext,
    progress: Progress | None = None,
) -> Result[bytes]:
    """The name's extension chooses the format: one of `formats.FORMATS`."""
    read = partial(formats.reader_for(name), data)
    return _translate_one(_Request(routers, options, context, progress), read)


def translate_cues(
    routers: Routers, texts: Sequence[str], options: TextOptions, context: RequestContext
) -> Result[list[str]]:
    """One text for each subtitle cue's. A sentence that spans cues is translated whole."""
    return _translate_one(_Request(routers, options, context), partial(subtitles.read_cues, texts))


def detect(routers: Routers, text: str) -> list[Guess]:
    """The served languages, the likeliest first. Empty if the text can be in none of them."""
    words = sample(plain.read_text(text))
    return detection.rank(words, routers.get().languages)[0] if has_letters(words) else []


def source_of(
    routers: Routers, text: str, options: TextOptions, context: RequestContext
) -> str | None:
    """The language of this plain text, or `options.source` if there is any doubt to report."""
    (found,) = plan(
        routers,
        options.model,
        options.source,
        options.target,
        1,
        lambda _: plain.read_text(text),
        context,
    )
    return options.source if found.warnings or found.confidence == 0 else found.route.source


def _translate_one(request: "_Request", read: Callable[[], Document[Written]]) -> Result[Written]:
    """Reads the document only when it must: to detect its language, or after admission."""
    document = cache(read)
    with request:
        (result,) = request.results(
            1,
            lambda _: document(),
            lambda _, route, __: request.translate(request.stages(route), [document()]),
        )
    return result


def _as_given(
    stage: Stage, passthrough: Passthrough, texts: list[str]
) -> Iterator[Translated[str]]:
    inputs = ({"src": text} for text in texts)
    for best, *others in passthrough.translate(stage.session, inputs, stage.decoding):
        yield Translated(best.text, best.score, [CUT_OFF] * best.cut_off, [o.text for o in others])


class _Request(ExitStack):
    """Opens one session on each model that it uses, and holds them until it ends."""

    def __init__(
        self,
        routers: Routers,
        options: TextOptions,
        context: RequestContext,
        progress: Progress | None = None,
    ) -> None:
        super().__init__()
        self._routers = routers
        self._options, self._context, self._progress = options, context, progress
        if problem := glossary_problem(options.glossary):
            raise InvalidRequest(f"glossary: {problem}", param="glossary")
        self._sessions: dict[str, Session[TextModel]] = {}

    @cached_property
    def _glossary(self) -> Glossary | None:
        return Glossary(self._options.glossary) if self._options.glossary else None

    def results(
        self,
        count: int,
        read: Callable[[int], Document[Written]],
        run: Callable[["_Request", Route, list[int]], Iterator[Translated[Written]]],
    ) -> Iterator[Result[Written]]:
        """`run` translates the documents with these numbers, which have the same route."""
        options = self._options
        plans = plan(
            self._routers,
            options.model,
            options.source,
            options.target,
            count,
            read,
            self._context,
        )
        groups: dict[Route, list[int]] = {}
        for number, its_plan in enumerate(plans):
            groups.setdefault(its_plan.route, []).append(number)
        running = {route: run(self, route, numbers) for route, numbers in groups.items()}
        for its_plan in plans:
            yield _result(its_plan, next(running[its_plan.route]))

    def stages(self, route: Route) -> list[Stage]:
        stages = []
        for number, (hosted, pair) in enumerate(route.steps, 1):
            if hosted.name not in self._sessions:
                session = open_session(hosted, TextModel, self._context)
                self._sessions[hosted.name] = self.enter_context(session)
            alternatives = self._options.alternatives * (number == len(route.steps))
            stages.append(
                Stage(self._sessions[hosted.name], pair, self._options.options, alternatives)
            )
        return stages

    def translate(
        self, stages: list[Stage], documents: Iterable[Document[Written]]
    ) -> Iterator[Translated[Written]]:
        if not stages:
            return (Translated(d.write([p.parts for p in d.passages])) for d in documents)
        if self._options.join_lines:
            documents = map(plain.with_joined_lines, documents)
        glossaries = [glossary for glossary in (self._glossary, stages[-1].glossary) if glossary]
        return DocumentTranslator(stages, glossaries, self._progress).translate(documents)


def _result(its_plan: Plan, translated: Translated[Written]) -> Result[Written]:
    route = its_plan.route
    return Result(
        translated.content,
        "+".join(step.hosted.name for step in route.steps),
        route.source,
        route.target,
        translated.score,
        [*its_plan.warnings, *translated.warnings],
        route.pivot,
        its_plan.confidence,
        translated.alternatives,
    )

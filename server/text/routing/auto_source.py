"""The route of each of a request's texts, with its language detected if need be."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ct2serve.batching.context import RequestContext
from ct2serve.errors import InvalidRequest
from ct2serve.languages import closest, english_name, language_of, normalize, script_of
from ct2serve.text.markup.passages import Passage, Section
from ct2serve.text.markup.protection import protect
from ct2serve.text.markup.writing import has_letters
from ct2serve.text.routing import detection
from ct2serve.text.routing.detection import Guess
from ct2serve.text.routing.router import Route, Routers

# A guess that would leave a text untranslated needs this confidence, and this lead over the best
# guess that would not: a short label looks a little like every language.
_SURE = 0.3
_LEAD = 5


@dataclass(frozen=True)
class Plan:
    route: Route
    confidence: float | None = None
    warnings: tuple[str, ...] = ()


def plan(
    routers: Routers,
    model: str | int | None,
    source: str | None,
    target: str | None,
    count: int,
    read: Callable[[int], Iterable[Section]],
    context: RequestContext,
) -> list[Plan]:
    router = routers.get(model)
    if source and normalize(source) != "auto":
        return [_with_script_warning(Plan(router.route(source, target, context)), target)] * count
    usual = router.route(None, target, context)
    router = routers.get(model)  # That may have taught it a model's languages.
    routes = {
        language: route
        for language in router.sources
        if (route := router.find(language, target or usual.target)) and route.steps
    }
    if not routes or (not source and len(routes) == 1):
        return [_with_script_warning(Plan(usual), target)] * count
    served, plans = router.languages, []
    for number in range(count):
        context.check()
        plans.append(_detected(sample(read(number)), served, routes, usual))
    if plans and all(each.warnings and not each.route.steps for each in plans):
        raise InvalidRequest(plans[0].warnings[0], param="source")
    return [_with_script_warning(each, target) for each in plans]


def sample(sections: Iterable[Section]) -> str:
    """The first words of a document, without markup, links and placeholders. Reads no further."""
    words = ""
    for passage in (passage for section in sections for passage in section.passages):
        text = "".join(part if isinstance(part, str) else " " for part in passage.parts)
        parts = protect(Passage([text.lstrip()[: 4 * detection.SAMPLE_LENGTH]]))
        words += " ".join(["", *" ".join(p for p in parts if isinstance(p, str)).split()])
        if len(words) > detection.SAMPLE_LENGTH:
            break
    return words.strip(" \ufeff")


def _detected(text: str, served: list[str], routes: dict[str, Route], usual: Route) -> Plan:
    if not has_letters(text):
        return Plan(usual, 0.0)
    guesses, overall = detection.rank(text, served)
    usable = next((guess for guess in guesses if closest(guess.language, routes)), None)
    best = guesses[0] if guesses else overall
    if usable and (best is usable or not _is_sure(best, usable)):
        warnings = []
        if language_of(overall.language) != language_of(usable.language) and _is_sure(
            overall, usable
        ):
            warnings = [
                f"The text looks like {english_name(overall.language)}, which no model reads; "
                f"it was translated as {english_name(usable.language)}."
            ]
        route = routes[closest(usable.language, routes) or usable.language]
        return Plan(route, usable.confidence, tuple(warnings))
    target = normalize(usual.target or "")
    if language_of(best.language) == language_of(target):
        return Plan(Route(best.language, best.language), best.confidence)
    problem = (
        f"The text is in {english_name(best.language)}, which no model translates to "
        f"{english_name(target)}."
    )
    return Plan(Route(best.language, best.language), best.confidence, (problem,))


def _is_sure(guess: Guess, other: Guess) -> bool:
    return guess.confidence >= max(_SURE, _LEAD * other.confidence)


def _with_script_warning(given: Plan, target: str | None) -> Plan:
    """A sibling variant will do, but not in silence if it is written differently."""
    asked, served = normalize(target or ""), normalize(given.route.target or "")
    if language_of(asked) != language_of(served) or script_of(asked) == script_of(served):
        return given
    warning = f"No model writes {english_name(asked)}; this is {english_name(served)}."
    return Plan(given.route, given.confidence, (*given.warnings, warning))

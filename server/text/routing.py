"""Which model translates a request, and between which of its languages."""

from contextlib import suppress

from ct2serve.batching.ticket import Ticket
from ct2serve.errors import InvalidRequest, ModelUnavailable
from ct2serve.hosting.hosted import HostedModel
from ct2serve.hosting.registry import Registry
from ct2serve.languages import closest
from ct2serve.text.families.base import Pair


def route(
    registry: Registry,
    name: str | int | None,
    source: str | None,
    target: str | None,
    ticket: Ticket,
) -> tuple[HostedModel, Pair | None]:
    """The pair is None for a model that does not say which languages it has."""
    candidates = registry.of_kind("translation") if name is None else [registry.find(name)]
    for hosted in candidates:
        if pair := _match(hosted, source, target):
            return hosted, pair
    for hosted in candidates:
        # Only its files can tell what a model that was never fetched translates.
        if not hosted.description.on_disk and not hosted.description.languages:
            with suppress(*([ModelUnavailable] if len(candidates) > 1 else [])):
                hosted.open(ticket)
            if pair := _match(hosted, source, target):
                return hosted, pair
    if len(candidates) == 1 and not candidates[0].description.languages:
        return candidates[0], None
    if target is None:
        raise InvalidRequest("Name a target language, or a model with only one.", param="target")
    raise InvalidRequest(
        f"No model translates '{(source or 'auto')[:20]}' to '{target[:20]}'; "
        "GET /v1/models lists the languages.",
        param="target",
    )


def _match(hosted: HostedModel, source: str | None, target: str | None) -> Pair | None:
    languages = hosted.description.languages
    if hosted.description.kind != "translation":
        return None
    if found_source := _pick(source, list(languages)):
        found_target = _pick(target, languages[found_source])
        return Pair(found_source, found_target) if found_target else None
    return None


def _pick(code: str | None, served: list[str]) -> str | None:
    if code is None:
        return served[0] if len(served) == 1 else None
    return closest(code, served)

"""A request's texts in, their translations out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from pydantic import Field

from ct2serve.batching.ticket import Ticket
from ct2serve.config.validation import Settings
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.registry import Registry
from ct2serve.hosting.session import open_session
from ct2serve.text.model import TextModel
from ct2serve.text.opennmt import translate_as_given
from ct2serve.text.routing import route
from ct2serve.text.sentences import fitted_spans, sentence_spans

MAX_SENTENCE_TOKENS = 160
CUT_OFF = "The translation was cut off at the length limit."


class TextOptions(Settings):
    """The fields of POST /v1/translate, beside `text`."""

    model: str | int | None = None
    source: str | None = None
    target: str | None = None
    # Decoding options, which replace the model's own.
    options: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Translation:
    text: str
    model: str
    source: str | None
    target: str | None
    # The mean of the sentences' scores.
    score: float
    warnings: list[str] = field(default_factory=list)


def translate(
    registry: Registry, texts: Sequence[str], options: TextOptions, ticket: Ticket
) -> Iterator[Translation]:
    """One translation per text, in order, each as soon as it is done."""
    hosted, pair = route(registry, options.model, options.source, options.target, ticket)
    source, target = pair or (options.source, options.target)
    with open_session(hosted, TextModel, ticket) as session:
        model = session.model
        decoding = model.decoding.updated(**options.options)
        if model.opennmt or model.features.count:
            for best, *_ in translate_as_given(session, ({"src": t} for t in texts), decoding):
                warnings = [CUT_OFF] * best.cut_off
                yield Translation(best.text, hosted.name, source, target, best.score, warnings)
            return
        if pair is None and model.family.needs_pair:
            raise InvalidRequest(f"Set 'languages:' for model '{hosted.name}'.", param="target")
        frame, encode = model.family.frame(pair), model.source_tokenizer.encode
        limit = min(MAX_SENTENCE_TOKENS, model.max_tokens(frame))
        spans = [
            [
                part
                for span in sentence_spans(text, source or "en")
                for part in fitted_spans(text, span, lambda piece: len(encode(piece)) <= limit)
                if encode(text[part[0] : part[1]])
            ]
            for text in texts
        ]
        results = session.map(
            model.job(encode(text[start:end]), frame, decoding)
            for text, its_spans in zip(texts, spans, strict=True)
            for start, end in its_spans
        )
        for text, its_spans in zip(texts, spans, strict=True):
            parts, chosen, position = [], [], 0
            for start, end in its_spans:
                chosen.append(next(results)[0])
                parts += [text[position:start], model.text_of(chosen[-1], frame)]
                position = end
            score = fmean([hypothesis.score for hypothesis in chosen] or [0])
            warnings = [CUT_OFF] * (not all(hypothesis.finished for hypothesis in chosen))
            yield Translation(
                "".join(parts) + text[position:], hosted.name, source, target, score, warnings
            )

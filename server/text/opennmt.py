"""Translation as OpenNMT's server does it: text as given, with hooks, features and n-best."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ct2serve.config.decoding import Decoding
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.session import Session
from ct2serve.text.engine import Hypothesis
from ct2serve.text.families.base import Frame
from ct2serve.text.model import TextJob, TextModel
from ct2serve.text.opennmt_alignment import align, word_numbers


@dataclass(frozen=True)
class Output:
    """One rank of one input."""

    text: Any  # A string, unless a postprocess hook returns something else.
    score: float
    cut_off: bool
    # With `return_attention`: pairs and scores for each segment, or None for an empty one.
    alignments: list[tuple[str, str] | None] = field(default_factory=list)


@dataclass(frozen=True)
class _Prepared:
    source: str
    item: dict[str, Any]
    segments: list[list[str]]


def translate_as_given(
    session: Session[TextModel], inputs: Iterable[dict[str, Any]], decoding: Decoding | None = None
) -> Iterator[list[Output]]:
    """For each input (`src`, and what else the caller sent), its outputs by rank."""
    model = session.model
    decoding = decoding or model.decoding
    frame = model.family.frame(None)
    waiting: deque[_Prepared] = deque()

    def jobs() -> Iterator[TextJob]:
        for given in inputs:
            session.ticket.check()
            prepared, its_jobs = _prepare(model, given, frame, decoding)
            waiting.append(prepared)
            yield from its_jobs

    results: deque[list[Hypothesis]] = deque()

    def finished() -> Iterator[list[Output]]:
        while waiting and sum(map(bool, waiting[0].segments)) <= len(results):
            prepared = waiting.popleft()
            found = [results.popleft() if tokens else [] for tokens in prepared.segments]
            outputs = [
                _rebuild(model, prepared, found, rank, frame)
                for rank in range(decoding.num_hypotheses)
            ]
            if outputs[0].cut_off:
                session.hosted.statistics.count("cut_off")
            yield outputs

    for result in session.map(jobs()):
        results.append(result)
        yield from finished()
    yield from finished()


def _prepare(
    model: TextModel, given: dict[str, Any], frame: Frame, decoding: Decoding
) -> tuple[_Prepared, list[TextJob]]:
    text, features = model.features.split(given["src"].strip())
    item = {key: value for key, value in given.items() if key != "src"}
    item |= {"seg": [text], "ref": [given.get("ref")], "src_feats": [features], "n_seg": 1}
    item = model.hooks.preprocess(item)
    uses_reference = model.opennmt is not None and model.opennmt.opt.tgt_file_prefix
    segments, jobs = [], []
    for index, segment in enumerate(item["seg"]):
        tokens = model.family.encode_as_given(segment)
        segments.append(tokens)
        if not tokens:
            continue
        reference = _nth(item.get("ref"), index) if uses_reference else None
        if not isinstance(reference, str | None):
            raise InvalidRequest("ref must be a string.", param="ref")
        features = _nth(item.get("src_feats"), index)
        source = model.features.attach(segment, tokens, features, model.source_tokenizer)
        prefix = model.target_tokenizer.encode(reference) if reference else None
        jobs.append(model.job(source, frame, decoding, prefix))
    return _Prepared(given["src"], item, segments), jobs


def _nth(values: Any, index: int) -> Any:
    """Hooks that split `seg` often leave the other lists short."""
    return values[index] if isinstance(values, list | tuple) and index < len(values) else None


def _rebuild(
    model: TextModel, prepared: _Prepared, found: list[list[Hypothesis]], rank: int, frame: Frame
) -> Output:
    # Beam search can end with fewer hypotheses than were asked for.
    chosen = [
        ranked[min(rank, len(ranked) - 1)] if ranked else Hypothesis([], 0) for ranked in found
    ]
    item = copy.deepcopy(prepared.item) | {"seg": [model.text_of(h, frame) for h in chosen]}
    text = model.hooks.postprocess(item)
    if isinstance(text, str):
        source = prepared.source
        start = len(source) - len(source.lstrip())
        text = source[:start] + text + source[max(start, len(source.rstrip())) :]
    return Output(
        text,
        fmean([hypothesis.score for hypothesis in chosen] or [0]),
        not all(hypothesis.finished for hypothesis in chosen),
        [_align(model, *both, frame) for both in zip(prepared.segments, chosen, strict=True)],
    )


def _align(
    model: TextModel, source: list[str], hypothesis: Hypothesis, frame: Frame
) -> tuple[str, str] | None:
    if not hypothesis.attention:
        return None
    return align(
        hypothesis.attention[len(frame.target_prefix) :],
        word_numbers(source, model.source_tokenizer.marker),
        word_numbers(model.tokens_of(hypothesis, frame), model.target_tokenizer.marker),
    )

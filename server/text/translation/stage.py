"""One step of a route, for one request: a model, its pair of languages, and its cache."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ct2serve.config.decoding import Decoding
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.session import Session
from ct2serve.languages import normalize
from ct2serve.text.markup.glossary import Glossary
from ct2serve.text.model.families.base import Pair
from ct2serve.text.model.model import TextModel
from ct2serve.text.quality.checks import Languages
from ct2serve.text.quality.retries import Candidate, Outcome, translate_checked, translate_once

_BEAM_SEARCH = {
    "beam_size": 4,
    "num_hypotheses": 4,
    "patience": 1,
    "sampling_topk": 1,
    "return_alternatives": False,
}


class Stage:
    def __init__(
        self,
        session: Session[TextModel],
        pair: Pair | None,
        options: Mapping[str, Any],
        alternatives: int = 0,
    ) -> None:
        self.session = session
        self._model = model = session.model
        self.thresholds, self.checks = model.thresholds, model.config.checks
        if pair is None and model.family.needs_pair and not model.passthrough:
            raise InvalidRequest(
                f"Set 'languages:' for model '{session.hosted.name}'.", param="target"
            )
        self._frame = model.family.frame(None if model.passthrough else pair)
        self.languages: Languages = (
            (normalize(pair.source), normalize(pair.target)) if pair else (None, None)
        )
        self.capped = options.get("max_decoding_length") is not None
        self.decoding = model.decoding.updated(**options)
        if alternatives:
            width = max(self.decoding.beam_size, alternatives + 1)
            wider = {"beam_size": width, "num_hypotheses": alternatives + 1}
            self.decoding = self.decoding.updated(**_BEAM_SEARCH | wider)

    @property
    def glossary(self) -> Glossary | None:
        return self._model.glossary(self.languages[1])

    def translate(self, texts: Sequence[str], *, checked: bool) -> list[Outcome]:
        """Glossary terms are placeholders in `texts`, so the cache is valid for any glossary."""
        translate = translate_checked if checked else translate_once
        sampled = self.decoding.sampling_topk != 1
        if sampled or not self._model.config.cache_size:
            return translate(self, texts)
        cache, setting = self._model.cache, (self.languages, self.decoding, self.capped, checked)
        found = {text: outcome for text in texts if (outcome := cache.get((setting, text)))}
        missing = [text for text in dict.fromkeys(texts) if text not in found]
        self.session.hosted.statistics.count("cache_hit", len(texts) - len(missing))
        self.session.hosted.statistics.count("cache_miss", len(missing))
        for text, outcome in zip(missing, translate(self, missing), strict=True):
            cache.put((setting, text), found.setdefault(text, outcome))
        return [found[text] for text in texts]

    def count_retries(self, sentences: int) -> None:
        self.session.hosted.statistics.count("retry", sentences)

    def missing_from(self, text: str) -> set[str]:
        return self._model.alphabet.missing_from(text)

    def decode(self, texts: list[str], *, beam: bool) -> list[list[Candidate]]:
        model, frame = self._model, self._frame
        decoding = self.decoding.updated(**_BEAM_SEARCH) if beam else self.decoding
        limit = min(self.thresholds.max_sentence_tokens, model.max_tokens(frame))
        tokens = [model.source_tokenizer.encode(text) for text in texts]
        fitting = [index for index, own in enumerate(tokens) if 0 < len(own) <= limit]
        if model.passthrough:
            inputs = ({"src": texts[index]} for index in fitting)
            results = [
                [Candidate(output.text, output.score, not output.cut_off) for output in outputs]
                for outputs in model.passthrough.translate(self.session, inputs, decoding)
            ]
        else:
            jobs = (model.job(tokens[index], frame, decoding) for index in fitting)
            least = self._least_score(decoding)
            results = [
                [
                    Candidate(model.text_of(one, frame), one.score, one.finished, one.score < least)
                    for one in found
                ]
                for found in self.session.map(jobs)
            ]
        by_index = dict(zip(fitting, results, strict=True))
        return [by_index.get(index, []) for index in range(len(texts))]

    def _least_score(self, decoding: Decoding) -> float:
        least = self.thresholds.least_score
        comparable = decoding.length_penalty == 1 and decoding.sampling_topk == 1
        return least if comparable and least is not None else -math.inf

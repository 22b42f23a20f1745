"""One request's use of one model for one pair of languages."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from ct2serve.config.decoding import Decoding
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.session import Session
from ct2serve.languages import closest, normalize
from ct2serve.text.cache import Cache
from ct2serve.text.checks import Languages
from ct2serve.text.families.base import Pair
from ct2serve.text.glossary import Glossary
from ct2serve.text.model import TextModel
from ct2serve.text.opennmt import translate_as_given
from ct2serve.text.retries import Candidate, Outcome, translate_checked, translate_once
from ct2serve.text.vocabulary import Alphabet

MAX_SENTENCE_TOKENS = 160
# Below this log-probability per token, the original T5 is mostly inventing. Flan-T5, whose files
# look the same, scores that low on most sentences, and other models have not been measured.
_LEAST_SCORE = -0.9
_ORIGINAL_T5 = re.compile(r"(?i)(?<!flan[-_])(?<![a-z])t5[-_](?:small|base|large|3b|11b)")
_BEAM_SEARCH = {
    "beam_size": 4,
    "num_hypotheses": 4,
    "patience": 1,
    "sampling_topk": 1,
    "return_alternatives": False,
}


@dataclass(frozen=True)
class _Memory:
    """What lasts as long as one version of a model, so that no result outlives its weights."""

    alphabet: Alphabet
    cache: Cache[Outcome]
    glossaries: dict[str | None, Glossary | None]


_memories: WeakKeyDictionary[TextModel, _Memory] = WeakKeyDictionary()


class Hop:
    def __init__(
        self,
        session: Session[TextModel],
        pair: Pair | None,
        options: Mapping[str, Any],
        alternatives: int = 0,
    ) -> None:
        self.session = session
        self._model = model = session.model
        # Such a model's hooks and features get its text first, and it is told no languages.
        self.takes_text_as_given = bool(model.opennmt or model.features.count)
        if pair is None and model.family.needs_pair and not self.takes_text_as_given:
            raise InvalidRequest(
                f"Set 'languages:' for model '{session.hosted.name}'.", param="target"
            )
        self._frame = model.family.frame(None if self.takes_text_as_given else pair)
        self.languages: Languages = (
            (normalize(pair.source), normalize(pair.target)) if pair else (None, None)
        )
        self.capped = options.get("max_decoding_length") is not None
        self.decoding = model.decoding.updated(**options)
        if alternatives:
            width = max(self.decoding.beam_size, alternatives + 1)
            wider = {"beam_size": width, "num_hypotheses": alternatives + 1}
            self.decoding = self.decoding.updated(**_BEAM_SEARCH | wider)
        self._memory = _memories.get(model) or _memories.setdefault(
            model,
            _Memory(
                Alphabet(model.folder, model.source_tokenizer.encode),
                Cache(model.config.cache_size),
                {},
            ),
        )

    @property
    def glossary(self) -> Glossary | None:
        """The model's own terms: those for any target, and those for this one."""
        target, glossaries = self.languages[1], self._memory.glossaries
        if target not in glossaries:
            entries = self._model.config.glossary
            terms = {key: value for key, value in entries.items() if isinstance(value, str)}
            tables = {key: value for key, value in entries.items() if isinstance(value, dict)}
            terms |= tables.get(closest(target or "", tables) or "", {})
            glossaries[target] = Glossary(terms) if terms else None
        return glossaries[target]

    def translate(self, texts: Sequence[str], *, checked: bool) -> list[Outcome]:
        """Kept words and glossary terms are private characters here, and so are in no key."""
        translate = translate_checked if checked else translate_once
        sampled = self.decoding.sampling_topk != 1
        if sampled or not self._model.config.cache_size:
            return translate(self, texts)
        cache, setting = self._memory.cache, (self.languages, self.decoding, self.capped, checked)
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
        return self._memory.alphabet.missing_from(text)

    def decode(self, texts: list[str], *, beam: bool) -> list[list[Candidate]]:
        model, frame = self._model, self._frame
        decoding = self.decoding.updated(**_BEAM_SEARCH) if beam else self.decoding
        limit = min(MAX_SENTENCE_TOKENS, model.max_tokens(frame))
        tokens = [model.source_tokenizer.encode(text) for text in texts]
        fitting = [index for index, own in enumerate(tokens) if 0 < len(own) <= limit]
        if self.takes_text_as_given:
            inputs = ({"src": texts[index]} for index in fitting)
            results = [
                [Candidate(output.text, output.score, not output.cut_off) for output in outputs]
                for outputs in translate_as_given(self.session, inputs, decoding)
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
        name = self._model.config.hub or self._model.folder.name
        comparable = decoding.length_penalty == 1 and decoding.sampling_topk == 1
        return _LEAST_SCORE if comparable and _ORIGINAL_T5.search(name) else -math.inf

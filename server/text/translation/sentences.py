"""Takes sentences through the one or two models of a route, and puts their markup back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ct2serve.text.markup.passages import Part
from ct2serve.text.markup.sentences import Sentence
from ct2serve.text.quality.retries import Outcome
from ct2serve.text.translation.stage import Stage

_UNPLACED = "its translation has no words left for some of its markup"


@dataclass(frozen=True, slots=True)
class TranslatedSentence:
    parts: list[Part]
    # None: no model wrote it.
    score: float | None = None
    # The end of a warning about it.
    problem: str | None = None
    alternatives: Sequence[list[Part]] = ()

    def ranked(self, rank: int) -> list[Part]:
        """Rank 0 is the best, which also stands in for an alternative that it lacks."""
        return self.alternatives[rank - 1] if 0 < rank <= len(self.alternatives) else self.parts


def translate_sentences(
    stages: Sequence[Stage], sentences: Sequence[Sentence]
) -> list[TranslatedSentence]:
    outcomes = _through_stages(stages, [sentence.text for sentence in sentences], checked=True)
    marked = list({phrase: None for sentence in sentences for phrase in sentence.phrases()})
    hints = _through_stages(stages, marked, checked=False) if marked else []
    phrases = {phrase: hint.text for phrase, hint in zip(marked, hints, strict=True)}
    results = []
    for sentence, outcome in zip(sentences, outcomes, strict=True):
        parts, all_placed = sentence.rebuilt(outcome.text, phrases)
        problem = outcome.fault.value if outcome.fault else None if all_placed else _UNPLACED
        others = [sentence.rebuilt(text, phrases)[0] for text in outcome.alternatives]
        results.append(TranslatedSentence(parts, outcome.score, problem, others))
    return results


def _through_stages(stages: Sequence[Stage], texts: list[str], *, checked: bool) -> list[Outcome]:
    outcomes = stages[0].translate(texts, checked=checked)
    for stage in stages[1:]:
        # What the first model left as it was is in no language that the second reads.
        passed = [n for n, outcome in enumerate(outcomes) if outcome.score is not None]
        onward = stage.translate([outcomes[n].text for n in passed], checked=checked)
        for number, outcome in zip(passed, onward, strict=True):
            outcomes[number] = replace(outcome, fault=outcome.fault or outcomes[number].fault)
    return outcomes

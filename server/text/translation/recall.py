"""Takes from the translation memories whatever they have of a passage."""

from itertools import pairwise

from ct2serve.text.approved.memory import Lookup
from ct2serve.text.markup.passages import Part, Passage, flat
from ct2serve.text.markup.sentences import Segmented, Sentence


class Recalled(Sentence):
    """One or more sentences whose approved translation is known, and that no model sees."""

    def __init__(self, parts: list[Part], translation: list[Part], sentences: int) -> None:
        self.parts, self.translation, self.sentences = parts, translation, sentences
        self.text = " ".join("".join(map(flat, parts)).split())


def with_memory(segmented: Segmented, lookup: Lookup) -> Segmented:
    """The longest match wins: the whole passage, then each of its lines, then each sentence."""

    def recalled(parts: list[Part], sentences: int, *, keep_lines: bool) -> Recalled | None:
        found = lookup.translation(parts, ordered=passage.ordered, keep_lines=keep_lines)
        return Recalled(parts, found, sentences) if found else None

    passage, sentences, gaps = segmented.passage, segmented.sentences, segmented.gaps
    before, inside, after = _trimmed(passage.parts)
    if whole := recalled(inside, len(sentences) or 1, keep_lines=bool(passage.breaks)):
        return Segmented(passage, [before, after], [whole])
    result = Segmented(passage, gaps[:1], [], segmented.has_terms)
    line_ends = [n for n in range(1, len(sentences)) if _breaks_line(passage, gaps[n])]
    for start, end in pairwise([0, *line_ends, len(sentences)]):
        line = [p for n in range(start, end) for p in (*gaps[n] * (n > start), *sentences[n].parts)]
        if end - start > 1 and (found := recalled(line, end - start, keep_lines=False)):
            result.sentences.append(found)
            result.gaps.append(gaps[end])
            continue
        for sentence in sentences[start:end]:
            result.sentences.append(recalled(sentence.parts, 1, keep_lines=False) or sentence)
        result.gaps += gaps[start + 1 : end + 1]
    return result


def _breaks_line(passage: Passage, gap: list[Part]) -> bool:
    return bool(passage.breaks and passage.breaks.search("".join(map(flat, gap))))


def _trimmed(parts: list[Part]) -> tuple[list[Part], list[Part], list[Part]]:
    """The whitespace before, the parts without it, and the whitespace after."""
    inside = list(parts)
    before: list[Part] = []
    after: list[Part] = []
    if inside and isinstance(first := inside[0], str):
        inside[0] = rest = first.lstrip()
        before.append(first[: len(first) - len(rest)])
    if inside and isinstance(last := inside[-1], str):
        inside[-1] = rest = last.rstrip()
        after.append(last[len(rest) :])
    return before, [part for part in inside if part], after

"""Puts a sentence's marks into its translation.

The model translates the bare sentence, so markup cannot harm the wording. A marked phrase is also
translated alone, and its marks go around the words that look most like that translation, or like
the phrase itself. Other marks keep their place relative to names, numbers and punctuation.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate

import numpy as np

from ct2serve.text.markup.passages import Mark, Part, Role, flat, partners
from ct2serve.text.markup.writing import FIRST_KEPT, TOKEN, has_letters, is_spaceless

# Below this likeness, a resemblance is chance and the position decides.
_CHANCE = 0.25
# The likeness that a match at the other end of the sentence gives up.
_DISTANCE_COST = 0.3
# How many words a mark moves to stay beside punctuation.
_PUNCTUATION_PULL = 3


@dataclass(eq=False, slots=True)
class _Node:
    """A pair of marks around source tokens `start` to `end`, or marks before token `start`."""

    marks: list[Mark]
    start: int
    end: int
    space_before: bool = False
    space_after: bool = False
    children: list["_Node"] = field(default_factory=list)


class Layout:
    """The marks of one sentence, as a tree over its tokens."""

    def __init__(self, parts: list[Part], ordered: bool) -> None:
        self.ordered = ordered
        self._text = text = "".join(map(flat, parts))
        self._spans = [token.span() for token in TOKEN.finditer(text)]
        self.tokens = [text[start:end] for start, end in self._spans]
        starts, ends = zip(*self._spans, strict=True)
        pairs = partners(parts)
        self._pairs: list[_Node] = []
        self.root = _Node([], 0, len(starts))
        stack = [(self.root, 0)]
        offsets = accumulate((len(flat(part)) for part in parts), initial=0)
        for part, offset in zip(parts, offsets, strict=False):
            if isinstance(part, str):
                continue
            parent, opened_at = stack[-1]
            following = bisect_left(starts, offset)
            if parent.marks and part is parent.marks[1]:
                stack.pop()
                parent.end = following if text[opened_at:offset].strip() else parent.start
                continue
            after = offset + len(flat(part))
            spaces = text[offset - 1 : offset].isspace(), text[after : after + 1].isspace()
            node = _Node([part], following, following, *spaces)
            parent.children.append(node)
            if part in pairs:
                node.marks.append(pairs[part])
                node.start = bisect_right(ends, offset)
                stack.append((node, offset))
                self._pairs.append(node)

    def phrase(self, node: _Node) -> str:
        return " ".join(
            self._text[self._spans[node.start][0] : self._spans[node.end - 1][1]].split()
        )

    def phrases(self) -> list[str]:
        inner = (node for node in self._pairs if 0 < node.end - node.start < len(self.tokens))
        return [phrase for phrase in map(self.phrase, inner) if has_letters(phrase)]

    def apply(self, translation: str, phrases: dict[str, str]) -> tuple[list[Part], bool]:
        """The translation with the marks, and whether each pair found words to enclose."""
        placer = _Placer(self, translation, phrases)
        placer.place(self.root, 0, len(placer.tokens))
        return placer.parts(), placer.all_placed


class _Placer:
    """Works in gaps: gap n lies before the translation's token n."""

    def __init__(self, layout: Layout, translation: str, phrases: dict[str, str]) -> None:
        self.layout, self.phrases = layout, phrases
        self.tokens = TOKEN.findall(translation)
        self.spaces = TOKEN.split(translation)
        self.grams = [_grams(token) for token in self.tokens]
        self.expected = _expected_gaps(layout.tokens, self.tokens)
        self.placed: list[list[tuple[Mark, _Node]]] = [[] for _ in self.spaces]
        self.all_placed = True

    def place(self, parent: _Node, low: int, high: int) -> None:
        arrange = self._in_order if self.layout.ordered else self._in_any_order
        windows = arrange(parent, low, high)
        for node in sorted(parent.children, key=lambda node: windows[node]):
            start, end = windows[node]
            self.all_placed &= start < end or node.start == node.end
            self.placed[start].append((node.marks[0], node))
            if len(node.marks) == 2:
                self.place(node, start, end)
                self.placed[end].append((node.marks[1], node))

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        for gap, space in enumerate(self.spaces):
            pending = space
            for mark, node in self.placed[gap]:
                opens = len(node.marks) == 2 and node.start < node.end and mark is node.marks[0]
                closes = node.start < node.end and not opens
                if mark.role is Role.SPACE:
                    pending = ""
                elif mark.role is Role.SYMBOL and node.space_before:
                    parts.append(pending or " ")
                    pending = space if node.space_after else ""
                elif opens or (node.space_before and not closes and mark.role is not Role.CLOSE):
                    parts.append(pending)
                    pending = ""
                parts.append(mark)
            parts.append(pending + "".join(self.tokens[gap : gap + 1]))
        return [part for part in parts if part]

    def _in_any_order(self, parent: _Node, low: int, high: int) -> dict[_Node, tuple[int, int]]:
        """The surest pairs choose first, and the single marks take gaps outside them all."""
        pairs = [node for node in parent.children if node.start < node.end]
        if len(pairs) == 1 and (pairs[0].start, pairs[0].end) == (parent.start, parent.end):
            first = {pairs[0]: (0.0, low, high)}
        else:
            first = {node: self._best_window(node, low, high, set()) for node in pairs}
        taken: set[int] = set()
        enclosed: set[int] = set()
        windows = {}
        for node in sorted(pairs, key=lambda node: -first[node][0]):
            _, start, end = first[node]
            if taken.intersection(range(start, end)):
                _, start, end = self._best_window(node, low, high, taken)
            windows[node] = start, end
            taken.update(range(start, end))
            enclosed.update(range(start + 1, end))
        for node in parent.children:
            if node not in windows:
                gaps = [gap for gap in range(low, high + 1) if gap not in enclosed]
                low = self._best_gap(node, parent, gaps, range(low, high + 1))
                windows[node] = low, low
        return windows

    def _in_order(self, parent: _Node, low: int, high: int) -> dict[_Node, tuple[int, int]]:
        """The single marks divide the words first, leaving some for each stretch that had any."""
        windows = {}
        points = [node for node in parent.children if node.start == node.end]
        stops = sorted({node.start for node in points} - {parent.end})
        previous, gap = parent.start, low
        for node in points:
            if node.start > previous:
                roomy = range(gap + 1, high + 1 - len(stops) + bisect_left(stops, node.start))
                gap = self._best_gap(node, parent, range(gap, high + 1), roomy)
            windows[node], previous = (gap, gap), node.start
        limits, limit = [], (parent.end, high, 0)
        for node in reversed(parent.children):
            limits.append(limit)
            is_point = node in windows
            limit = (node.start, windows[node][0], 0) if is_point else (*limit[:2], limit[2] + 1)
        previous = parent.start
        for node, (stop, bound, later) in zip(parent.children, reversed(limits), strict=True):
            if node not in windows:
                room = min(bound, max(low + 1, bound - later))
                _, start, end = self._best_window(node, low, room, set())
                start = low if node.start <= previous else start
                windows[node] = start, room if node.end >= stop else end
            previous, low = node.end, windows[node][1]
        return windows

    def _best_window(
        self, node: _Node, low: int, high: int, taken: set[int]
    ) -> tuple[float, int, int]:
        source = self.layout.tokens[node.start : node.end]
        translated = TOKEN.findall(self.phrases.get(self.layout.phrase(node), ""))
        hints = [
            Counter(gram for token in hint for gram in _grams(token))
            for hint in (translated, source)
            if hint
        ]
        longest = 2 * max(len(source), len(translated)) + 2
        best = (-np.inf, low, low)
        for hint in hints:
            wanted = hint.total()
            for start in range(low, high):
                missing, shared, size = dict(hint), 0, 0
                for end in range(start + 1, min(high, start + longest) + 1):
                    if end - 1 in taken:
                        break
                    for gram in self.grams[end - 1]:
                        size += 1
                        if missing.get(gram):
                            missing[gram] -= 1
                            shared += 1
                    score = max(_CHANCE, 2 * shared / (size + wanted))
                    score -= _DISTANCE_COST * self._distance(node, start, end)
                    score -= _CHANCE * self._has_stray_edge(source, start, end)
                    if score > best[0]:
                        best = (score, start, end)
        score, start, end = best
        return score, *self._widened(start, end, translated[: len(source)], range(low, high), taken)

    def _widened(
        self, start: int, end: int, hint: list[str], room: range, taken: set[int]
    ) -> tuple[int, int]:
        """Takes in the neighbour on a side where the sentence has a synonym of the hint's word."""
        if not 0 < end - start < len(hint):
            return start, end
        found = {gram for grams in self.grams[start:end] for gram in grams}
        for word, neighbour in [(hint[-1], end), (hint[0], start - 1)]:
            grams = _grams(word)
            unmatched = 3 * len(found.intersection(grams)) < len(grams)
            free = neighbour in room and neighbour not in taken
            if unmatched and free and end - start < len(hint) and self.tokens[neighbour].isalpha():
                start, end = min(start, neighbour), max(end, neighbour + 1)
        return start, end

    def _distance(self, node: _Node, start: int, end: int) -> float:
        away = abs(start - self.expected[node.start]) + abs(end - self.expected[node.end])
        return away / (2 * len(self.tokens) + 8)

    def _has_stray_edge(self, source: list[str], start: int, end: int) -> bool:
        return (_is_punctuation(self.tokens[start]) and not _is_punctuation(source[0])) or (
            _is_punctuation(self.tokens[end - 1]) and not _is_punctuation(source[-1])
        )

    def _best_gap(
        self, node: _Node, parent: _Node, gaps: Sequence[int], preferred: Container[int]
    ) -> int:
        if node.start <= parent.start or node.start >= parent.end:
            return gaps[0] if node.start <= parent.start else gaps[-1]
        was_before, was_after = self.layout.tokens[node.start - 1 : node.start + 1]

        def cost(gap: int) -> tuple[bool, bool, bool, float]:
            distance = abs(gap - self.expected[node.start])
            if not 0 < gap < len(self.tokens):
                return False, True, gap not in preferred, distance
            before, after = self.tokens[gap - 1 : gap + 1]
            free = self.spaces[gap] or (is_spaceless(before) and not _is_punctuation(after))
            fits = free or before == was_before or after == was_after
            pulled = _is_punctuation(was_before) and _is_punctuation(before) and bool(free)
            return not fits, False, gap not in preferred, distance - _PUNCTUATION_PULL * pulled

        return min(gaps, key=cost)


def _is_punctuation(token: str) -> bool:
    return not token[0].isalnum() and ord(token[0]) < FIRST_KEPT


def _grams(token: str) -> list[str]:
    if ord(token[0]) >= FIRST_KEPT:
        return [token] * 12  # The same kept word is certain, where letters only suggest.
    if _is_punctuation(token) or is_spaceless(token[0]):
        return [token] * 2
    padded = f" {token.casefold()} "
    return [padded[index : index + 3] for index in range(len(padded) - 2)]


def _expected_gaps(source: list[str], target: list[str]) -> list[float]:
    """For each gap of the source, its place in the target, between tokens that both share."""
    anchors = {0: 0}
    for block in SequenceMatcher(None, source, target).get_matching_blocks():
        drift = abs(block.a / len(source) - block.b / max(1, len(target)))
        if block.size > 1 or drift < 0.3:
            anchors |= {block.a + step: block.b + step for step in range(block.size + 1)}
    anchors[len(source)] = len(target)
    places = np.interp(range(len(source) + 1), list(anchors), list(anchors.values()))
    return [float(place) for place in places]

"""The sentences in subtitle cues. One that spans cues is translated whole, and divided again."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape, unescape
from itertools import accumulate, chain, groupby

import regex

from ct2serve.batching.context import RequestContext
from ct2serve.text.formats.base.file import checked
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.markup.passages import Mark, Part, Passage, Role, Section, between_marks

# After a longer silence, a cue does not go on with the sentence before it.
_PAUSE_S = 3.0
# A rolling caption's next cue follows at once.
_ROLLING_GAP_S = 0.1
_MAX_TAG_DEPTH = 16
# How the file uses capitals and full stops is judged from this much of it: about 1,000 lines.
_SAMPLE_SIZE = 100_000
# A section ends at the first end of a sentence after this size, and at ten times as much.
_SECTION_SIZE = 5000
# What a line weighs beside its characters.
_LINE_SIZE = 60

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_TAG = re.compile(r"(</?[a-zA-Z0-9][^<>]{0,200}+>|\{\\[^{}]{0,200}+\})")
_TAG_NAME = re.compile(r"</?([a-zA-Z]*)")
# Automatic captions time each word with these.
_WORD_TIMING = re.compile(r"<[\d:.]++>|</?c>")
_ENTITY = re.compile(r"&#?\w{1,31};")
_FINISHED = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"']*$")
# A speaker's dash or name, a sound in brackets, or a line of a song.
_NEW_VOICE = regex.compile(r"[-–—♪♫\[(]|>>|\p{Lu}[\p{Lu} ]{1,20}:")
_WORD = regex.compile(r"\p{L}+")
_WORD_WITHIN = regex.compile(r"(?<=[\p{Ll},] )\p{L}+")


@dataclass(eq=False, slots=True)
class Cue:
    text: str
    # The source between the previous cue's text and this one's.
    before: str = ""
    # The silence before it, if times are known.
    gap_s: float | None = None


def read_cues(
    texts: Sequence[str], written: list[str], context: RequestContext
) -> Iterator[Section]:
    """For cues that are in no file. `written` gets each one's translation."""

    def write(_: Cue, text: str) -> str:
        written.append(text)
        return ""

    return sections(map(Cue, texts), write, context)


def sections(
    cues: Iterable[Cue],
    write: Callable[[Cue, str], str],
    context: RequestContext,
    *,
    escaped: bool = False,
    join_lines: bool = False,
    small: bool = False,
) -> Iterator[Section]:
    """`write` is given each cue and its translation, in order.

    `small` sections end with every cue that ends a sentence, and leave out the first cue's timing.
    """
    lines = checked(_lines(cues, escaped), context)
    sample: list[_Line] = []
    size = 0
    while size < _SAMPLE_SIZE and (following := next(lines, None)):
        sample.append(following)
        size += following.size
    style = _Style([line.words for line in sample if line.words and not line.original], join_lines)
    waiting: list[_Line] = []
    groups: list[list[_Line]] = []
    size = 0
    for line in chain(sample, lines):
        is_new = bool(line.words) and not line.original
        apart = is_new and (not groups or style.are_apart(groups[-1][-1], line))
        if size >= (1 if small else _SECTION_SIZE) and line.cue is not waiting[-1].cue:
            between_sentences = apart or (is_new and _ends_sentence(groups[-1][-1].words))
            if between_sentences or size >= 10 * _SECTION_SIZE:
                yield _section(waiting, groups, write)
                waiting, groups, size, apart = [], [], 0, is_new
        if small and not waiting:
            yield verbatim(line.cue.before)
            line.cue.before = ""
        waiting.append(line)
        size += line.size
        if apart:
            groups.append([])
        if is_new:
            groups[-1].append(line)
    yield _section(waiting, groups, write)


def _lines(cues: Iterable[Cue], escaped: bool) -> "Iterator[_Line]":
    """A rolling caption begins with the last lines of the cue before it."""
    shown: list[_Line] = []
    for cue in cues:
        lines = [_Line(cue, source, escaped) for source in _LINE_BREAK.split(cue.text)]
        own = [line for line in lines if line.words]
        if cue.gap_s is not None and abs(cue.gap_s) <= _ROLLING_GAP_S:
            for count in range(min(len(shown), len(own), 4), 0, -1):
                rows = list(zip(shown[-count:], own, strict=False))
                if all(earlier.words == line.words for earlier, line in rows):
                    for earlier, line in rows:
                        line.original = earlier.original or earlier
                    break
        shown = own
        yield from lines


def _section(
    lines: "list[_Line]", groups: "list[list[_Line]]", write: Callable[[Cue, str], str]
) -> Section:
    passages = [_passage(group) for group in groups]

    def written(translations: list[list[Part]]) -> str:
        for group, passage, parts in zip(groups, passages, translations, strict=True):
            if parts is not passage.parts:
                _fill(group, iter(between_marks(parts)))
        pieces = []
        for _, same_cue in groupby(lines, lambda line: line.cue):
            own = list(same_cue)
            texts = [line.repeated() if line.original else line.written for line in own]
            pieces.append(write(own[0].cue, _rejoined(texts, own[0].cue.text)))
        return "".join(pieces)

    return Section(passages, written, sum(line.size for line in lines))


class _Line:
    def __init__(self, cue: Cue, source: str, escaped: bool) -> None:
        self.cue, self.source, self._escaped = cue, source, escaped
        self.size = len(source) + _LINE_SIZE
        pieces = _TAG.split(source)
        # Word timings mean nothing to a model, so they are only spread over its words.
        self._timed: list[str] = []
        if len(pieces) > 1 and all(map(_WORD_TIMING.fullmatch, pieces[1::2])):
            self._timed, pieces = pieces, ["".join(pieces[::2])]
        self.tags = pieces[1::2]
        self.texts = [self._unescaped(text) for text in pieces[::2]]
        self.words = "".join(self.texts).strip()
        # The line of an earlier cue that this one repeats.
        self.original: _Line | None = None
        self.written = source
        # Its translation without tags; or, if it was left with no words, that of the line before.
        self.translation = self.words

    def write(self, texts: list[str]) -> None:
        if self._escaped:
            texts = [escape(text, quote=False) for text in texts]
        pieces = (text + tag for text, tag in zip(texts, [*self.tags, ""], strict=True))
        written = "".join(pieces).strip()
        if self._timed:
            written = _with_timings(written, self._timed)
        self.written = written and self.source.replace(self.source.strip(), written, 1)

    def repeated(self) -> str:
        assert self.original
        if self.original.source == self.source and self.original.written:
            return self.original.written
        if self.original.translation != self.words:
            longest = self.texts.index(max(self.texts, key=len))
            self.write([self.original.translation * (n == longest) for n in range(len(self.texts))])
        return self.written

    def _unescaped(self, text: str) -> str:
        return _ENTITY.sub(lambda entity: unescape(entity[0]), text) if self._escaped else text


def _with_timings(translation: str, timed: list[str]) -> str:
    """`timed` is texts and tags in turn. Each tag follows the same share of the words again."""
    spans = [word.span() for word in re.finditer(r"\S+", translation)]
    counts = list(accumulate(len(text.split()) for text in timed[::2]))
    pieces, position = [], 0
    for before, count, tag in zip(timed[::2], counts, timed[1::2], strict=False):
        done = round(count * len(spans) / (counts[-1] or 1))
        end = spans[done - 1][1] if done else 0
        if before[-1:].isspace() and done < len(spans):
            end = spans[done][0]
        pieces += [translation[position:end], tag]
        position = max(position, end)
    return "".join(pieces) + translation[position:]


class _Style:
    """Tells from a file's own habits whether a capital at the start of a line begins a sentence."""

    def __init__(self, sample: list[str], join_lines: bool) -> None:
        self._join_lines = join_lines
        self._punctuated = 4 * sum(bool(_FINISHED.search(line)) for line in sample) >= len(sample)
        # Words as they are written within a sentence, where a capital means a name.
        self._within = {"I", *(word for line in sample for word in _WORD_WITHIN.findall(line))}

    def are_apart(self, earlier: _Line, line: _Line) -> bool:
        """Whether the two can share no sentence."""
        new_cue = line.cue is not earlier.cue
        if (
            _NEW_VOICE.match(line.words)
            or earlier.words.endswith(("]", "♪", "♫"))
            or any(tag.startswith(("<v ", "<v.")) for tag in line.tags)
            or (new_cue and (line.cue.gap_s or 0) > _PAUSE_S)
        ):
            return True
        first = _WORD.match(line.words)
        if not first or not first[0][0].isupper() or earlier.words.endswith(","):
            return False
        if new_cue and not self._punctuated:
            return True
        if self._join_lines or first[0] in self._within or line.words.isupper():
            return False
        if self._punctuated:
            return first[0].lower() in self._within and not _FINISHED.search(earlier.words)
        return earlier.words[0].isupper() and " " in line.words


def _ends_sentence(words: str) -> bool:
    """Beyond doubt: a short last word may be a title such as "Mr."."""
    return bool(_FINISHED.search(words)) and len(words.rpartition(" ")[2]) > 5


def _passage(lines: list[_Line]) -> Passage:
    parts: list[Part] = []
    for line in lines:
        for text, mark in zip(line.texts, [*_marks(line.tags), Mark(Role.SPACE)], strict=True):
            parts += [text, mark]
    return Passage(parts[:-1], ordered=True)


def _marks(tags: list[str]) -> list[Mark]:
    """Tags that open and close within the line go around words. The others keep their place."""
    marks = [Mark(Role.POINT) for _ in tags]
    unclosed: list[tuple[str, Mark]] = []
    for tag, mark in zip(tags, marks, strict=True):
        name = match[1].lower() if (match := _TAG_NAME.match(tag)) else ""
        if name and not tag.startswith("</") and len(unclosed) < _MAX_TAG_DEPTH:
            unclosed.append((name, mark))
        elif tag.startswith("</") and unclosed and unclosed[-1][0] == name:
            unclosed.pop()[1].role, mark.role = Role.OPEN, Role.CLOSE
    return marks


def _fill(lines: list[_Line], slots: Iterator[str]) -> None:
    """A cue for which no words are left shows those of the cue before, not an empty screen."""
    texts = [[next(slots) for _ in line.texts] for line in lines]
    filled = {line.cue for line, own in zip(lines, texts, strict=True) if "".join(own).strip()}
    last = next(filter(None, ("".join(own).strip() for own in texts)), "")
    for line, own in zip(lines, texts, strict=True):
        if line.cue not in filled:
            own[len(own) // 2] = last
            filled.add(line.cue)
        line.translation = last = "".join(own).strip() or last
        line.write(own)


def _rejoined(lines: list[str], source: str) -> str:
    """A line that lost its words is left out, since a blank line would end the cue."""
    ends = [*_LINE_BREAK.findall(source), ""]
    rows = zip(lines, _LINE_BREAK.split(source), ends, strict=True)
    kept = [(line, end) for line, old, end in rows if line or not old]
    return "".join(line + end for line, end in kept[:-1]) + kept[-1][0]

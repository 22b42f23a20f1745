"""SRT and WebVTT. Only the cues' text is replaced; a sentence that spans cues stays whole."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from html import escape, unescape
from itertools import islice, pairwise, takewhile

import regex

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats.plain import decoded
from ct2serve.text.markup.passages import Document, Mark, Part, Passage, Role, between_marks

MAX_LINES = 500_000
# After a longer silence, a cue does not go on with the sentence before it.
_PAUSE_S = 3.0
_MAX_TAG_DEPTH = 16

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[.,:]\d++)?"
_TIMING = re.compile(rf"[ \t\ufeff]{{0,40}}+{_TIME}\s*+-{{1,2}} ?>\s*+{_TIME}")
_ARROW = re.compile(r"[\s\d:.,-]{1,40}[^>]{0,20}-->\s*+\d")
_LINE = re.compile(r"([^\r\n]*+)(\r\n|\r|\n|\Z)")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_TAG = re.compile(r"(</?[a-zA-Z0-9][^<>]{0,200}+>|\{\\[^{}]{0,200}+\})")
_TAG_NAME = re.compile(r"</?([a-zA-Z]*)")
_ENTITY = re.compile(r"&#?\w{1,31};")
_FINISHED = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"']*$")
# A speaker's dash or name, a sound in brackets, or a line of a song.
_NEW_VOICE = regex.compile(r"[-–—♪♫\[(]|>>|\p{Lu}[\p{Lu} ]{1,20}:")


def read_vtt(data: bytes) -> Document[bytes]:
    return read_file(data, is_vtt=True)


def read_file(data: bytes, *, is_vtt: bool = False) -> Document[bytes]:
    text = decoded(data)
    content = text.lstrip("\ufeff \t\r\n")
    has_header = content[:6].upper() == "WEBVTT"
    is_vtt |= has_header
    cues = list(_cues(text, is_vtt))
    if content and not has_header and not _TIMING.search(text):
        raise InvalidRequest(
            "The file has no subtitle timing such as 00:00:01,000 --> 00:00:02,000.", param="file"
        )
    pauses = {
        index
        for index, (earlier, later) in enumerate(pairwise(cues), 1)
        if later.start_s - earlier.end_s > _PAUSE_S
    }
    texts = read_cues([text[cue.start : cue.end] for cue in cues], pauses, escaped=is_vtt)

    def write(translations: list[list[Part]]) -> bytes:
        pieces, position = [], 0
        for cue, translation in zip(cues, texts.write(translations), strict=True):
            pieces += [text[position : cue.start], translation]
            position = cue.end
        return ("".join(pieces) + text[position:]).encode()

    return Document(texts.passages, write)


def read_cues(
    texts: Sequence[str], pauses: Container[int] = (), *, escaped: bool = False
) -> Document[list[str]]:
    """Writes one text for each cue's. `pauses` has the cues that follow a silence."""
    lines = [
        _Line(cue, source, escaped)
        for cue, text in enumerate(texts)
        for source in _LINE_BREAK.split(text)
    ]
    groups = _sentence_groups([line for line in lines if line.words], pauses)
    passages = [_passage(group) for group in groups]

    def write(translations: list[list[Part]]) -> list[str]:
        for group, passage, parts in zip(groups, passages, translations, strict=True):
            if parts is not passage.parts:
                _fill(group, iter(between_marks(parts)))
        by_cue: list[list[str]] = [[] for _ in texts]
        for line in lines:
            by_cue[line.cue].append(line.source)
        return [_rejoined(new, text) for new, text in zip(by_cue, texts, strict=True)]

    return Document(passages, write)


@dataclass(slots=True)
class _Cue:
    start_s: int
    end_s: int
    # Where its text stands in the file.
    start: int
    end: int


def _cues(text: str, is_vtt: bool) -> Iterator[_Cue]:
    lines = list(islice(_LINE.finditer(text), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise TooLarge(f"A subtitle file may have {MAX_LINES} lines.", param="file")
    timings = [(n, timing) for n, line in enumerate(lines) if (timing := _TIMING.match(line[1]))]
    for number, line in enumerate(lines, 1):
        if _ARROW.match(line[1]) and not _TIMING.match(line[1]):
            raise InvalidRequest(f"Line {number} is not a valid subtitle timing.", param="file")
    limits = [*(number for number, _ in timings[1:]), len(lines)]
    for (number, timing), limit in zip(timings, limits, strict=False):
        body = lines[number + 1 : limit]
        if is_vtt:  # A blank line ends the cue. Notes, styles and the next cue's name follow.
            body = body[1:] if body and body[0][1].isspace() else body  # As YouTube writes them.
            body = list(takewhile(lambda line: line[1].strip(), body))
        body = [line for line in body if line[1].strip()]
        if not is_vtt and body and limit < len(lines) and body[-1][1].strip("\ufeff \t").isdigit():
            body.pop()
        if body:
            fields = [int(field or 0) for field in timing.groups()]
            start_s, end_s = (3600 * h + 60 * m + s for h, m, s in (fields[:3], fields[3:]))
            yield _Cue(start_s, end_s, body[0].start(), body[-1].end(1))


class _Line:
    def __init__(self, cue: int, source: str, escaped: bool) -> None:
        self.cue, self.source, self._escaped = cue, source, escaped
        pieces = _TAG.split(source)
        self.tags = pieces[1::2]
        self.texts = [self._unescaped(text) for text in pieces[::2]]
        self.words = "".join(self.texts).strip()

    def write(self, texts: list[str]) -> None:
        if self._escaped:
            texts = [escape(text, quote=False) for text in texts]
        pieces = (text + tag for text, tag in zip(texts, [*self.tags, ""], strict=True))
        written = "".join(pieces).strip()
        self.source = written and self.source.replace(self.source.strip(), written, 1)

    def _unescaped(self, text: str) -> str:
        return _ENTITY.sub(lambda entity: unescape(entity[0]), text) if self._escaped else text


def _sentence_groups(lines: list[_Line], pauses: Container[int]) -> list[list[_Line]]:
    """Lines that may share a sentence. Without full stops, a capital is the only sign of one."""
    punctuated = 4 * sum(bool(_FINISHED.search(line.words)) for line in lines) >= len(lines)
    groups = [lines[:1]] if lines else []
    for earlier, line in pairwise(lines):
        new_cue = line.cue != earlier.cue
        capital = line.words[0].isupper() and not earlier.words.endswith(",")
        if (
            _NEW_VOICE.match(line.words)
            or earlier.words.endswith(("]", "♪", "♫"))
            or any(tag.startswith(("<v ", "<v.")) for tag in line.tags)
            or (new_cue and (line.cue in pauses or (capital and not punctuated)))
        ):
            groups.append([])
        groups[-1].append(line)
    return groups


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
        last = "".join(own).strip() or last
        line.write(own)


def _rejoined(lines: list[str], source: str) -> str:
    """A line that lost its words is left out, since a blank line would end the cue."""
    ends = [*_LINE_BREAK.findall(source), ""]
    rows = zip(lines, _LINE_BREAK.split(source), ends, strict=True)
    kept = [(line, end) for line, old, end in rows if line or not old]
    return "".join(line + end for line, end in kept[:-1]) + kept[-1][0]

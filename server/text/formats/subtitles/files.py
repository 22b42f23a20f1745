"""SRT and WebVTT. Only the cues' text is replaced."""

import re
from collections.abc import Iterator

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.formats.subtitles.cues import Cue, sections
from ct2serve.text.markup.passages import Section

MAX_CUE_CHARACTERS = 20_000

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,9})\d*+)?"
_TIMING = re.compile(rf"[ \t\ufeff]{{0,40}}+{_TIME}\s*+-{{1,2}} ?>\s*+{_TIME}")
_ARROW = re.compile(r"[\s\d:.,-]{1,40}[^>]{0,20}-->\s*+\d")
_LINE = re.compile(r"([^\r\n]*+)(?:\r\n|\r|\n|\Z)")
_HEADER = re.compile(r"[\ufeff\s]*+WEBVTT", re.IGNORECASE)


def read_srt(file: File) -> Iterator[Section]:
    return _read(file, is_vtt=False)


def read_vtt(file: File) -> Iterator[Section]:
    return _read(file, is_vtt=True)


def _read(file: File, *, is_vtt: bool) -> Iterator[Section]:
    text = file.text()
    is_vtt |= bool(_HEADER.match(text))
    position = 0

    def cues() -> Iterator[Cue]:
        nonlocal position
        last_end_s = None
        for timing, start, end in _bodies(file, is_vtt):
            start_s, end_s = _seconds(timing.groups()[:4]), _seconds(timing.groups()[4:])
            gap_s = None if last_end_s is None else start_s - last_end_s
            yield Cue(text[start:end], text[position:start], gap_s)
            position, last_end_s = end, end_s

    yield from sections(
        cues(),
        lambda cue, translation: cue.before + translation,
        file.context,
        escaped=is_vtt,
        join_lines=file.join_lines,
        small=file.small_sections,
    )
    yield verbatim(text[position:])


def _bodies(file: File, is_vtt: bool) -> Iterator[tuple[re.Match[str], int, int]]:
    """The timing of each cue that has text, and where that text starts and ends."""
    text = file.text()
    timing: re.Match[str] | None = None
    body: list[re.Match[str]] = []
    timing_line, in_cue = 0, False
    for number, line in enumerate(checked(_LINE.finditer(text), file.context), 1):
        if following := _TIMING.match(line[1]):
            if not is_vtt and body and body[-1][1].strip("\ufeff \t").isdigit():
                body.pop()  # The next cue's number.
            if timing and body:
                yield timing, body[0].start(), body[-1].end(1)
            timing, body, timing_line, in_cue = following, [], number, True
        elif _ARROW.match(line[1]):
            raise InvalidRequest(f"Line {number} is not a valid subtitle timing.", param="file")
        elif in_cue and line[1].strip():
            body.append(line)
            if line.end(1) - body[0].start() > MAX_CUE_CHARACTERS:
                raise TooLarge(
                    f"The cue in line {timing_line} has over {MAX_CUE_CHARACTERS} characters.",
                    param="file",
                )
        elif is_vtt and not (line[1] and number == timing_line + 1):
            # A blank line ends the cue, though YouTube begins cues with a line of one space.
            in_cue = False
    if timing and body:
        yield timing, body[0].start(), body[-1].end(1)
    if not timing and text.strip() and not _HEADER.match(text):
        raise InvalidRequest(
            "The file has no subtitle timing such as 00:00:01,000 --> 00:00:02,000.", param="file"
        )


def _seconds(fields: tuple[str | None, ...]) -> float:
    hours, minutes, seconds, fraction = (field or "0" for field in fields)
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")

"""A transcript as text, JSON or subtitles."""

import html
import json
from collections.abc import Iterable
from dataclasses import asdict
from itertools import groupby
from typing import Any, Literal

from ct2serve.languages import english_name
from ct2serve.speech.audio.clock import clock
from ct2serve.speech.model.options import Timestamps
from ct2serve.speech.output.cues import LINE_COLUMNS, Cue, columns, cut_cues
from ct2serve.speech.output.transcript import Segment, Transcript

Format = Literal["text", "json", "srt", "vtt"]

# What to ask the model for, so that each format has all that it shows.
TIMESTAMPS_FOR: dict[Format, Timestamps] = {
    "text": "none",
    "json": "word",
    "srt": "word",
    "vtt": "word",
}

# Where OpenAI's clients know a language by another name than Unicode's.
_WHISPER_NAMES = {
    "bn": "bengali",
    "mi": "maori",
    "my": "myanmar",
    "nb": "norwegian",
    "nn": "nynorsk",
}


def render(transcript: Transcript, format: Format) -> str:
    """The content of a file in that format."""
    if format == "text":
        return to_text(transcript) + "\n"
    if format == "json":
        return json.dumps(to_verbose_json(transcript), ensure_ascii=False) + "\n"
    return (to_srt if format == "srt" else to_vtt)(cut_cues(transcript))


def to_text(transcript: Transcript) -> str:
    """The words. Channels that were kept apart get a labelled line for each turn."""
    return "\n".join(
        _label(channel) + "".join(segment.text for segment in turn).strip()
        for channel, turn in groupby(transcript.segments, lambda segment: segment.channel)
    )


def to_verbose_json(transcript: Transcript) -> dict[str, Any]:
    """OpenAI's `verbose_json`, plus `warnings`, each word's `probability` and any `channel`."""
    return {
        "task": transcript.task,
        "language": _language_name(transcript.language or "en"),
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": [
            {"id": index, **_segment_fields(segment), **_channel_field(segment)}
            for index, segment in enumerate(transcript.segments)
        ],
        "words": [
            {
                "word": word.text.strip(),
                "start": word.start,
                "end": word.end,
                "probability": word.probability,
                **_channel_field(segment),
            }
            for segment in transcript.segments
            for word in segment.words
        ],
        "warnings": list(transcript.warnings),
    }


def to_srt(cues: Iterable[Cue]) -> str:
    return "".join(
        f"{number}\n{_times(cue, ',')}\n{_lines(cue).replace('-->', '→')}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def to_vtt(cues: Iterable[Cue]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_times(cue, '.')}\n{html.escape(_lines(cue), quote=False)}\n\n" for cue in cues
    )


def _times(cue: Cue, decimal_mark: str) -> str:
    return f"{clock(cue.start, decimal_mark)} --> {clock(cue.end, decimal_mark)}"


def _lines(cue: Cue) -> str:
    """One line if it fits, or else two of like width."""
    text = " ".join((_label(cue.channel) + cue.text).split())
    if columns(text) <= LINE_COLUMNS:
        return text
    breaks = [index for index, character in enumerate(text) if character == " "] or [
        index
        for index, character in enumerate(text)
        if character.isalpha() and columns(character) == 2
    ]
    if not breaks:
        return text
    middle = min(breaks, key=lambda index: abs(index - len(text) / 2))
    return f"{text[:middle]}\n{text[middle:].lstrip()}".lstrip()


def _label(channel: int | None) -> str:
    return "" if channel is None else f"[channel {channel}] "


def _channel_field(segment: Segment) -> dict[str, int]:
    return {} if segment.channel is None else {"channel": segment.channel}


def _segment_fields(segment: Segment) -> dict[str, Any]:
    extras = ("words", "logprobs", "channel")
    return {name: value for name, value in asdict(segment).items() if name not in extras}


def _language_name(code: str) -> str:
    return _WHISPER_NAMES.get(code) or english_name(code).lower()

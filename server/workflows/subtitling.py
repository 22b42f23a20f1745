"""Speech in, subtitles in another language out: Whisper's cues go through a translation model."""

from bisect import bisect_right
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from ct2serve.batching.context import RequestContext
from ct2serve.errors import InvalidRequest
from ct2serve.languages import language_of, normalize
from ct2serve.speech.audio.options import Audio
from ct2serve.speech.model.options import SpeechOptions
from ct2serve.speech.output.cues import Cue, cut_cues
from ct2serve.speech.output.transcript import Segment, Transcript
from ct2serve.text.markup.writing import is_spaceless
from ct2serve.text.pipeline import TextOptions, translate_cues
from ct2serve.text.routing.router import Routers

# A recording in a language that no model reads is refused by then, and not after hours of work.
_WINDOWS_TO_KNOW_LANGUAGE = 4


def transcribe_into(
    routers: Routers,
    audio: Audio,
    options: SpeechOptions,
    target: str | None,
    context: RequestContext,
) -> Generator[Transcript, None, None]:
    """The parts of a transcript, in the language `target` if there is one.

    A sentence may span windows, so translated text comes only in the last part, one segment for
    each cue. The parts before it show the progress.
    """
    from ct2serve.speech.pipeline import transcribe  # Late: it imports the audio libraries.

    if target:
        options = _plan(routers, options, target, context)
    with closing(transcribe(routers.registry, audio, options, context)) as parts:
        if not target:
            yield from parts
            return
        heard, spoken = [], 0
        for part in parts:
            heard.append(part)
            spoken += bool(part.segments)
            if spoken == _WINDOWS_TO_KNOW_LANGUAGE:
                _check_route(routers, _written_language(part), target, context)
            yield replace(part, segments=(), warnings=())
    yield _translate(routers, Transcript.join(heard), target, context)


def _plan(
    routers: Routers, options: SpeechOptions, target: str, context: RequestContext
) -> SpeechOptions:
    """Refuses a target that cannot be reached, before any audio is transcribed."""
    source = "en" if options.task == "translate" else options.language
    try:
        _check_route(routers, source, target, context)
    except InvalidRequest:
        if not _is_same("en", target):
            raise
        options = options.updated(task="translate")  # Whisper itself writes English.
    return options.updated(timestamps="word")


def _check_route(
    routers: Routers, source: str | None, target: str, context: RequestContext
) -> None:
    if not _is_same(source, target):
        routers.get().route(source, target, context)


def _written_language(transcript: Transcript) -> str | None:
    return "en" if transcript.task == "translate" else transcript.language


def _translate(
    routers: Routers, heard: Transcript, target: str, context: RequestContext
) -> Transcript:
    source = _written_language(heard)
    if _is_same(source, target):
        return heard
    # A sentence runs on within its own channel.
    cues = sorted(cut_cues(heard), key=lambda cue: cue.channel or 0)
    segments, warnings = [], list(heard.warnings)
    for channel, group in groupby(cues, lambda cue: cue.channel):
        own, options = list(group), TextOptions(source=source, target=target)
        result = translate_cues(routers, [cue.text for cue in own], options, context)
        origins = [segment for segment in heard.segments if segment.channel == channel]
        segments += [_segment(*pair, origins) for pair in zip(own, result.text, strict=True)]
        warnings += result.warnings
    segments.sort(key=lambda segment: segment.start)
    return replace(heard, segments=tuple(segments), warnings=tuple(warnings))


def _segment(cue: Cue, text: str, origins: list[Segment]) -> Segment:
    """Keeps the scores of the segment that the cue came from, but not its words and tokens."""
    origin = origins[max(0, bisect_right(origins, cue.start, key=lambda one: one.start) - 1)]
    return replace(
        origin,
        start=cue.start,
        end=cue.end,
        text=text if is_spaceless(text[:1]) else f" {text}",
        tokens=(),
        words=(),
        logprobs=(),
    )


def _is_same(source: str | None, target: str) -> bool:
    return source is not None and language_of(normalize(source)) == language_of(normalize(target))

"""A recording as a job. Each window's transcript is stored."""

import io
from contextlib import closing
from typing import IO

from pydantic import BaseModel

from ct2serve.batching.context import RequestContext
from ct2serve.hosting.lifecycle import HostedModel
from ct2serve.speech.model.options import SpeechOptions
from ct2serve.speech.output.transcript import Transcript
from ct2serve.text.routing.router import Routers
from ct2serve.workflows.jobs.run import Run
from ct2serve.workflows.subtitling import transcribe_into

# A transcript as objects, and again in a reply, for each byte of its JSON.
MEMORY_PER_STORED_BYTE = 12
# With a target, translating the transcript is taken to be this much of the work.
_TRANSLATION_SHARE = 0.1


class Request(BaseModel):
    speech: SpeechOptions
    target: str | None = None


class _Stored(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """Fields go by name, so a transcript's new field needs only a default."""

    model_config = {"ser_json_inf_nan": "constants"}

    version: int = 1
    transcript: Transcript
    # Where the run that made this part began.
    start: float = 0


def decode(content: bytes) -> Transcript:
    return _Stored.model_validate_json(content).transcript


def check(routers: Routers, file: IO[bytes], request: Request, context: RequestContext) -> None:
    """Raises whatever the direct route would before its first window reached a model."""
    import numpy as np  # Late, like the audio libraries.

    from ct2serve.speech.audio.recording import Recording

    options = request.speech
    most_seconds = _model(routers, options).config.max_audio_seconds
    next(Recording(file, options, most_seconds, context.check).blocks(), None)
    # Only the model knows its languages. A moment of silence asks it, and is never decoded.
    silence, options = np.zeros(1600, np.float32), options.updated(speech_threshold=0.5)
    Transcript.join(transcribe_into(routers, silence, options, request.target, context))


def run(routers: Routers, run: Run) -> None:
    request = Request.model_validate_json(run.options)
    options, target = request.speech.updated(timestamps="word"), request.target
    model, heard = _model(routers, options).name, list[Transcript]()
    with run.open_input() as file, run.context() as context:
        seconds = run.job.seconds or _seconds(routers, file, options, context)
        total = seconds / (1 - _TRANSLATION_SHARE) if target else seconds
        with closing(transcribe_into(routers, file, options, target, context)) as parts:
            for part in parts:
                text = "".join(segment.text for segment in part.segments)
                known = {"model": model, "source": part.language, "seconds": seconds}
                run.save(len(heard), b"", text, part.duration, total, **known)
                heard.append(part)
        whole = Transcript.join(heard)
        content = _Stored(transcript=whole).model_dump_json().encode()
    run.finish(io.BytesIO(content), list(whole.warnings), seconds=whole.duration)


def _seconds(
    routers: Routers, file: IO[bytes], options: SpeechOptions, context: RequestContext
) -> float:
    """A browser's recording does not state its length, and is decoded once to learn it."""
    from ct2serve.speech.audio.recording import Recording

    most_seconds = _model(routers, options).config.max_audio_seconds
    recording = Recording(file, options, most_seconds, context.check)
    for _ in recording.blocks():
        context.check()
    return recording.duration


def _model(routers: Routers, options: SpeechOptions) -> HostedModel:
    registry = routers.registry
    return registry.find(options.model) if options.model else registry.default_speech_model()

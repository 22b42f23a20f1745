"""OpenAI's audio API: transcriptions and translations, whole or as a stream of events."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from typing import IO, Any

from flask import Response, jsonify, request, stream_with_context
from pydantic_core import to_json

from ct2serve.api.fields import multipart_fields, single_values, without_empty
from ct2serve.api.gate import as_own_error
from ct2serve.api.headers import with_warnings
from ct2serve.api.protocol import Protocol, openai_error, request_context, service, upload_route
from ct2serve.api.protocols.openai.audio_request import AudioRequest
from ct2serve.config.validation import Settings, parse_request
from ct2serve.errors import Ct2serveError, InvalidRequest, NotFound
from ct2serve.hosting.status import ModelStatus
from ct2serve.speech.output.formats import to_text
from ct2serve.speech.output.transcript import Transcript

# The names that clients hard-code, some with the date of a snapshot.
FIXED_NAMES = re.compile(r"whisper-1|gpt-(4o-(mini-)?)?transcribe(-\d{4}-\d\d-\d\d)?", re.I)

_LISTS = {"include", "keywords", "languages", "timestamp_granularities"}


def render_error(error: Ct2serveError) -> Response:
    response = openai_error(error)
    if error.status in (500, 504):  # The client would upload it twice more, to the same end.
        response.headers["x-should-retry"] = "false"
    return response


routes = Protocol("openai", render_error)


class Delivery(Settings):
    stream: bool = False


def find_model(name: str) -> ModelStatus:
    """A configured model, or else the default speech model for one of OpenAI's names."""
    try:
        return service().model(name)
    except NotFound:
        if not FIXED_NAMES.fullmatch(name):
            raise
    return service().default_speech_model()


@routes.post("/v1/audio/transcriptions")
@upload_route
def transcriptions() -> Response:
    return _answer(_read_form())


@routes.post("/v1/audio/translations")
@upload_route
def translations() -> Response:
    return _answer(_read_form() | {"task": "translate"})


def _answer(fields: dict[str, Any]) -> Response:
    stream = parse_request(Delivery, {"stream": fields.pop("stream", None)}).stream
    with ExitStack() as stack:
        audio = stack.enter_context(_take_upload())
        asked = _parse(fields)
        response_format = asked.reply.response_format
        if stream and response_format not in ("json", "text"):
            raise InvalidRequest("A stream needs response_format json or text.", param="stream")
        parts = stack.enter_context(closing(asked.run(service(), audio, request_context())))
        if stream:
            # Until the first part is there, an error can still have its own status.
            events = stream_with_context(_events(asked, chain([next(parts)], parts)))
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            response = Response(events, mimetype="text/event-stream", headers=headers)
            response.call_on_close(stack.pop_all().close)
            return response
        transcript = Transcript.join(parts)
    body = asked.render(transcript)
    if isinstance(body, dict):
        return jsonify(body)
    response = Response(body, mimetype="text/vtt" if response_format == "vtt" else "text/plain")
    return with_warnings(response, [*asked.warnings, *transcript.warnings])


def _read_form() -> dict[str, Any]:
    """Lists may be spelled with or without brackets."""
    lists: dict[str, list[str]] = {}
    singles = []
    for spelling, value in without_empty(multipart_fields()):
        name = spelling.removesuffix("[]")
        if name in _LISTS or name != spelling:
            lists.setdefault(name, []).append(value)
        else:
            singles.append((name, value))
    return {"response_format": "json", **single_values(singles), **lists}


def _take_upload() -> IO[bytes]:
    """Takes the file from Flask, which would close it before a stream has been sent."""
    uploads = request.files.getlist("file")
    if len(uploads) != 1:
        raise InvalidRequest(
            "Send a multipart form with one recording as its `file`, as curl -F file=@a.wav does.",
            param="file",
        )
    audio, uploads[0].stream = uploads[0].stream, io.BytesIO()
    return audio


def _parse(fields: dict[str, Any]) -> AudioRequest:
    speakers = [name for name in fields if name.startswith("known_speaker_")]
    if speakers or fields["response_format"] == "diarized_json":
        raise InvalidRequest(
            "Speaker labels are not supported. per_channel=true labels a recording's channels.",
            param=speakers[0][:100] if speakers else "response_format",
        )
    if "model" in fields:
        fields["model"] = find_model(fields["model"]).name
    # Audio is always cut at pauses by a voice detector, which is what these two ask for.
    fields.pop("chunking_strategy", None)
    fields.pop("chunking_strategy[type]", None)
    if threshold := fields.pop("chunking_strategy[threshold]", None):
        fields["speech_threshold"] = threshold
    return AudioRequest.parse(fields)


def _events(asked: AudioRequest, parts: Iterable[Transcript]) -> Iterator[bytes]:
    sent, has_text = [], False
    try:
        for part in parts:
            sent.append(part)
            if not (delta := to_text(part)):
                yield b": ping\n\n"  # Keeps the connection open while there is nothing to say.
                continue
            space = " " * (has_text and part.segments[0].text.startswith(" "))
            yield _event(type="transcript.text.delta", delta=space + delta, **asked.logprobs(part))
            has_text = True
        yield _event(type="transcript.text.done", **asked.to_json(Transcript.join(sent)))
    except Exception as error:
        yield _event(**render_error(as_own_error(error)).get_json())


def _event(**fields: Any) -> bytes:
    return b"data: %s\n\n" % to_json(fields, inf_nan_mode="null")

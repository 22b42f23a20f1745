"""A plain client of /v1/realtime, for what the official one would not send."""

import base64
import json
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.speech.recordings import encode, join

DELTA = "conversation.item.input_audio_transcription.delta"
COMPLETED = "conversation.item.input_audio_transcription.completed"
STARTED = "input_audio_buffer.speech_started"


def pcm(*parts, rate=24_000):
    return encode(join(*parts), "s16le", rate=rate)


def in_base64(audio, size=4800):
    return (base64.b64encode(audio[at : at + size]).decode() for at in range(0, len(audio), size))


def session(**audio_input):
    return {"type": "transcription", "audio": {"input": audio_input}}


def of_type(events, kind):
    return [event for event in events if event["type"].endswith(kind)]


def transcripts(events):
    return [event["transcript"] for event in of_type(events, COMPLETED)]


class Realtime:
    def __init__(self, socket):
        self.socket = socket

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def append(self, audio, size=4800):
        for chunk in in_base64(audio, size):
            self.send("input_audio_buffer.append", audio=chunk)

    def receive(self):
        return json.loads(self.socket.recv(60))

    def until(self, kind):
        events = [self.receive()]
        while not events[-1]["type"].endswith(kind):
            assert events[-1]["type"] != "error", events[-1]
            events.append(self.receive())
        return events

    def update(self, **audio_input):
        self.send("session.update", session=session(**audio_input))
        return self.until("session.updated")[-1]

    def rest(self):
        """The events until the server closes, and its code."""
        events = []
        with suppress(ConnectionClosed):
            while True:
                events.append(self.receive())
        return events, self.socket.close_code

    def finish(self):
        self.send("session.close")
        events, code = self.rest()
        assert (events[-1]["type"], code) == ("session.closed", 1000), events[-1]
        return events


@contextmanager
def realtime(server, query="", **options):
    url = f"{server.url.replace('http', 'ws', 1)}/v1/realtime?{query}"
    with connect(url, proxy=None, close_timeout=1, **{"max_queue": None} | options) as socket:
        yield Realtime(socket)

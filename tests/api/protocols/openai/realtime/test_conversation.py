"""The Realtime protocol, through OpenAI's own client wherever it can send the case."""

import json

import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from tests.realtime import (
    COMPLETED,
    DELTA,
    STARTED,
    in_base64,
    of_type,
    pcm,
    realtime,
    session,
    transcripts,
)
from tests.servers import eventually
from tests.speech.recordings import encode, join

SERVER_EVENT = TypeAdapter(RealtimeServerEvent)


@pytest.fixture
def connection(openai):
    options = {"extra_query": {"intent": "transcription"}}
    with openai.realtime.connect(**options, websocket_connection_options={"proxy": None}) as opened:
        assert opened.recv().type == "session.created"
        yield opened


def speak(connection, audio):
    for chunk in in_base64(audio):
        connection.input_audio_buffer.append(audio=chunk)


def read(connection, kind, count=1):
    """Every event must also have the shape that the client's types give it."""
    events = []
    while len(of_type(events, kind)) < count:
        events.append(json.loads(connection.recv_bytes()))
        assert events[-1]["type"] != "error", events[-1]
        SERVER_EVENT.validate_python(events[-1])
    return events


def test_detected_turns_come_in_order_with_exactly_what_was_said(connection):
    transcription = {"model": "gpt-4o-transcribe", "language": "en"}
    connection.session.update(session=session(transcription=transcription))
    assert connection.recv().session.audio.input.transcription.model == "whisper"
    speak(connection, pcm(1, "window", 1, "garden", 1))
    events = read(connection, COMPLETED, 2)

    first, second = of_type(events, "committed")
    assert (first["previous_item_id"], second["previous_item_id"]) == (None, first["item_id"])
    said = {
        first["item_id"]: "Please close the window before it starts to rain.",
        second["item_id"]: "My brother planted apple trees in the garden.",
    }
    for item, sentence in said.items():
        own = [one for one in events if item == one.get("item_id", one.get("item", {}).get("id"))]
        kinds = [event["type"].rpartition(".")[2] for event in own if event["type"] != DELTA]
        assert kinds == ["speech_started", "speech_stopped", "committed", "added", "completed"]
        assert "".join(event["delta"] for event in of_type(own, DELTA)) == own[-1]["transcript"]
        assert own[-1]["transcript"] == sentence
    assert 600 < events[0]["audio_start_ms"] < 1000
    assert len({event["event_id"] for event in events}) == len(events)


def test_an_open_turn_gives_deltas_and_ends_only_at_a_commit(connection):
    connection.session.update(session=session(turn_detection=None))
    assert connection.recv().session.audio.input.turn_detection is None
    speak(connection, pcm("train", 2))
    events = read(connection, DELTA)
    assert [event["type"] for event in events] == [DELTA]
    speak(connection, pcm("letter"))
    connection.input_audio_buffer.commit()
    events += read(connection, COMPLETED)
    [text] = transcripts(events)
    assert text == "".join(event["delta"] for event in of_type(events, DELTA))
    assert "station" in text and "letter" in text and not of_type(events, "speech_stopped")


@pytest.mark.parametrize(("kind", "law"), [("audio/pcmu", "mulaw"), ("audio/pcma", "alaw")])
def test_telephone_audio(connection, kind, law):
    connection.session.update(session=session(format={"type": kind}))
    speak(connection, encode(join("letter", 1), law, f"pcm_{law}", 8000))
    assert "letter" in transcripts(read(connection, COMPLETED))[0]


def test_cleared_audio_is_forgotten_and_an_empty_commit_is_an_error(connection):
    connection.session.update(session=session(turn_detection=None))
    speak(connection, pcm("train"))
    connection.input_audio_buffer.clear()
    read(connection, "cleared")
    connection.input_audio_buffer.commit(event_id="mine")
    error = connection.recv().error
    assert (error.code, error.event_id) == ("input_audio_buffer_commit_empty", "mine")
    speak(connection, pcm("coffee"))
    connection.input_audio_buffer.commit()
    [text] = transcripts(read(connection, COMPLETED))
    assert "coffee" in text and "station" not in text


def test_logprobs_spell_the_transcript(connection):
    include = ["item.input_audio_transcription.logprobs"]
    connection.session.update(session={"type": "transcription", "include": include})
    speak(connection, pcm("window", 1))
    completed = read(connection, COMPLETED)[-1]
    assert "".join(one["token"] for one in completed["logprobs"]).strip() == completed["transcript"]


def test_a_target_gives_each_sentence_translated(mixed_server):
    with realtime(mixed_server, "language=en&target=de") as client:
        client.append(pcm("train", 1, "garden"))
        events = client.finish()
    translations = [one["translation"] for one in of_type(events, "translation.completed")]
    deltas = of_type(events, "translation.delta")
    assert len(translations) == 2 and [one["delta"] for one in deltas] == translations
    assert [one["source_text"] for one in deltas] == transcripts(events)
    whole = mixed_server.translate(transcripts(events), source="en", target="de")
    assert translations == [one["text"] for one in whole]


def test_a_sentence_is_translated_while_its_turn_is_open(mixed_server):
    with realtime(mixed_server, "language=en&target=de") as client:
        client.update(turn_detection=None)
        client.append(pcm("letter", 2, "coffee", 2))
        events = client.until("translation.delta")
        assert events[-1]["source_text"].endswith("mother.") and not transcripts(events)
        events += client.finish()
    [completed] = of_type(events, "translation.completed")
    deltas = [event["delta"] for event in of_type(events, "translation.delta")]
    assert len(deltas) == 2 and "".join(deltas) == completed["translation"]


def test_the_beta_protocol(mixed_server):
    with realtime(mixed_server, additional_headers={"OpenAI-Beta": "realtime=v1"}) as client:
        assert client.receive()["type"] == "transcription_session.created"
        flat = {"input_audio_format": "g711_ulaw", "input_audio_transcription": {"language": "en"}}
        client.send("transcription_session.update", session=flat)
        updated = client.until("transcription_session.updated")[-1]["session"]
        assert updated["input_audio_format"] == "g711_ulaw"
        client.append(encode(join("letter"), "mulaw", "pcm_mulaw", 8000))
        events = client.finish()
    assert of_type(events, "conversation.item.created") and "letter" in transcripts(events)[0]


def updating(**audio_input):
    return {"type": "session.update", "session": session(**audio_input)}


MISTAKES = [
    ("not json", "JSON"),
    (b"\x00\xff" * 100, "base64"),
    ("[" * 100_000, "JSON"),
    ([], "type"),
    ({"type": "response.create"}, "response.create"),
    ({"type": "input_audio_buffer.append"}, "base64"),
    ({"type": "input_audio_buffer.append", "audio": "né!"}, "base64"),
    ({"type": "session.update"}, "session"),
    ({"type": "session.update", "session": {"audio": 1}}, "session.audio"),
    (updating(format={"type": "audio/opus"}), "audio/pcmu"),
    (updating(format={"rate": 1}), "rate"),
    (updating(transcription={"model": "none"}), "none"),
    (updating(transcription={"model": "loud"}), "translation model"),
    (updating(transcription={"model": 5}), "model"),
    (updating(transcription={"language": "Klingon"}), "Klingon"),
    (updating(transcription={"language": "en", "languages": ["de"]}), "not both"),
    (updating(transcription={"language": "en", "target": "ja"}), "ja"),
    (updating(transcription={"delay": "soon"}), "delay"),
    (updating(turn_detection={"type": "server_vad", "threshold": "high"}), "threshold"),
]


def test_a_mistaken_event_is_named_and_costs_nothing_else(mixed_server):
    with realtime(mixed_server) as client:
        created = client.receive()["session"]
        for message, cause in MISTAKES:
            client.socket.send(message if isinstance(message, str | bytes) else json.dumps(message))
            error = client.receive()["error"]
            assert error["type"] == "invalid_request_error" and cause in error["message"], error
        updated = client.update(transcription={"langauge": "en"})
        assert updated["session"] == created and "langauge" in updated["warnings"][0]
        client.append(pcm("coffee"), size=1001)
        assert "coffee" in transcripts(client.finish())[0]


@pytest.mark.parametrize("query", ["model=none", "language=Klingon", "language=en&target=ja"])
def test_a_mistake_in_the_address_is_named_before_the_socket_closes(mixed_server, query):
    with realtime(mixed_server, query) as client:
        [event], code = client.rest()
    assert query.rpartition("=")[2] in event["error"]["message"] and code == 1008


def test_a_request_that_is_no_websocket_is_told_so(mixed_server):
    assert mixed_server.get("/v1/realtime").json()["error"]["code"] == "upgrade_required"
    keyless = mixed_server.get(
        "/v1/realtime", headers={"Upgrade": "websocket", "Connection": "upgrade"}
    )
    assert keyless.status_code == 400 and "Sec-WebSocket-Key" in keyless.json()["error"]["message"]


def test_a_client_that_vanishes_frees_its_place(mixed_server):
    service = mixed_server.service
    with realtime(mixed_server) as client:
        client.append(pcm("train"))
        client.until(STARTED)
        assert service.stream_totals("whisper").open == 1
        client.socket.close_socket()
        eventually(lambda: not service.model("whisper").requests and not service.reserved_bytes)
    assert service.stream_totals("whisper").open == 0

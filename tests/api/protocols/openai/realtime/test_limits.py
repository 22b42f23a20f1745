"""A stream is a request like any other: keys, limits, metrics, reload and drain."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import quote

import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from wyoming.audio import AudioChunk
from wyoming.event import read_event, write_event

from ct2serve.api.websocket import MAX_MESSAGE_BYTES
from tests.realtime import COMPLETED, STARTED, of_type, pcm, realtime, session, transcripts
from tests.servers import eventually, run_server, serve, write_config
from tests.speech.conftest import TINY
from tests.speech.fakes import scripted_service

KEY = "s3/cret="
WITH_KEY = {"additional_headers": {"Authorization": f"Bearer {KEY}"}}
OTHER_SITE = "https://example.com"


def status_of(server, **options):
    try:
        with realtime(server, **options) as client:
            assert client.receive()["type"] == "session.created"
            client.finish()
    except InvalidStatus as refusal:
        return refusal.response.status_code
    return 101


@pytest.fixture(scope="module")
def scripted():
    with serve(scripted_service(max_streams=1)) as server:
        yield server


@pytest.fixture
def server(scripted, monkeypatch):
    """`server.set` changes keys of the server section, for one test."""
    config = scripted.service.config

    def change(**keys):
        changed = config.model_copy(update={"server": config.server.updated(**keys)})
        monkeypatch.setattr(scripted.service, "config", changed)

    scripted.set = change
    yield scripted
    eventually(lambda: not scripted.service.reserved_bytes)


@pytest.mark.parametrize("keys", [{}, {"admin_keys": "root"}])
def test_without_keys_another_sites_page_is_refused(server, keys):
    server.set(**keys)
    origins = None, server.url, OTHER_SITE, "null", "http://127.0.0.1:1"
    assert [status_of(server, origin=origin) for origin in origins] == [101, 101, 403, 403, 403]


def test_with_keys_every_origin_needs_one(server):
    server.set(api_keys=KEY)
    offered = ["realtime", f"openai-insecure-api-key.{quote(KEY, safe='')}"]
    for origin in (None, server.url, OTHER_SITE):
        assert status_of(server, origin=origin) == 401
        assert status_of(server, origin=origin, subprotocols=[f"{offered[1]}x"]) == 401
        assert status_of(server, origin=origin, **WITH_KEY) == 101
    with realtime(server, origin=OTHER_SITE, subprotocols=offered) as client:
        assert client.socket.subprotocol == "realtime" and client.finish()


def test_a_withdrawn_key_ends_its_stream_after_the_open_turn(server):
    server.set(api_keys=KEY)
    with realtime(server, **WITH_KEY) as client:
        client.append(pcm("train"))
        client.until(STARTED)
        server.set(api_keys="another")
        events, code = client.rest()
    assert transcripts(events) and (events[-1]["error"]["code"], code) == ("invalid_api_key", 1008)


def test_a_stream_beyond_capacity_is_told_to_come_back_and_the_other_goes_on(server):
    with realtime(server) as first:
        first.until("session.created")
        with realtime(server) as second:
            [event], code = second.rest()
        assert (event["error"]["code"], code) == ("overloaded", 1013)
        assert 'ct2serve_live_streams{model="whisper"} 1.0' in server.get("/metrics").text
        before = server.service.model("whisper").statistics.totals().audio_seconds
        first.append(pcm("hello", 2)[:96_000])
        assert transcripts(first.finish())
    taken = server.service.model("whisper").statistics.totals().audio_seconds - before
    lags = sum(server.service.stream_totals("whisper").lags)
    counted = f'ct2serve_live_lag_seconds_count{{model="whisper"}} {lags}.0'
    assert abs(taken - 2) < 0.01 and lags and counted in server.get("/metrics").text


def test_a_silent_client_gets_its_text_and_is_closed(server):
    with realtime(server) as client:
        client.append(pcm("train"))
        client.until(STARTED)
        server.set(stream_idle_timeout=0.5)
        events, code = client.rest()
    assert transcripts(events) and "sent nothing" in events[-1]["error"]["message"] and code == 1008


def test_an_oversized_message_closes_the_socket(server):
    with realtime(server) as client:
        with suppress(ConnectionClosed):
            client.socket.send(b" " * (MAX_MESSAGE_BYTES + 1))
        assert client.rest()[1] == 1009


def test_a_client_that_does_not_read_is_dropped(server, monkeypatch):
    monkeypatch.setattr(server.listener._server.channel_class, "send_timeout_s", 0.3)
    echoed = session(transcription={"prompt": " " * 100_000})
    with realtime(server, max_queue=1) as client:
        client.receive()
        # The server discards what still comes while it closes, so sending may not fail.
        with suppress(ConnectionClosed):
            for _ in range(1000):
                client.send("session.update", session=echoed)
        eventually(lambda: not server.service.stream_totals("whisper").open)
        events, code = client.rest()
    assert len(events) < 1000 and code == 1006


def test_an_hour_sent_at_once_with_no_commit_leaves_memory_flat(server):
    half_minute, sizes = pcm("train", "garden", 30, rate=16_000)[:960_000], []

    def send(client):
        for _ in range(120):
            client.append(half_minute, size=len(half_minute))
            sizes.append(psutil.Process().memory_info().rss)
        client.send("session.close")

    with realtime(server, "language=en") as client, ThreadPoolExecutor(1) as sender:
        client.update(format={"rate": 16_000}, turn_detection=None)
        sending = sender.submit(send, client)
        events, code = client.rest()
        sending.result()
    assert code == 1000 and of_type(events, COMPLETED)[-1]["audio_end_ms"] == 3_600_000
    assert " ".join(transcripts(events)).count("fake engine") >= 120
    # The hour is 115 MB as it is sent.
    assert max(sizes[60:]) - max(sizes[:20]) < 15e6


def test_streams_follow_a_reload_and_get_their_final_text_on_sigterm(tmp_path):
    config = {"server": {"wyoming_port": 0}, "models": {"whisper": TINY | {"max_streams": 3}}}
    with (
        run_server(tmp_path, config) as server,
        realtime(server, "language=en") as detected,
        realtime(server, "language=en") as manual,
    ):
        manual.update(turn_detection=None)
        detected.append(pcm("coffee"))
        config["models"]["whisper"] |= {"max_audio_seconds": 100}
        write_config(tmp_path, config)
        assert server.post("/v1/reload").status_code == 200
        for client in (detected, manual):
            client.append(pcm("window"))
            client.send("input_audio_buffer.commit")
            assert "window" in transcripts(client.until(COMPLETED))[0]
        eventually(lambda: "Model 'whisper' is unloaded" in server.log())

        port = int(server.log().partition("Wyoming is on tcp://127.0.0.1:")[2].split()[0])
        with (
            socket.create_connection(("127.0.0.1", port), 60) as sock,
            sock.makefile("rwb") as file,
        ):
            write_event(AudioChunk(24_000, 2, 1, pcm("children")).event(), file)
            detected.append(pcm("letter"))
            manual.append(pcm("garden"))
            eventually(lambda: 'streams{model="whisper"} 3' in server.get("/metrics").text)
            server.process.send_signal(signal.SIGTERM)
            for client, word in ((detected, "her mother"), (manual, "the garden")):
                events, code = client.rest()
                assert word in transcripts(events)[0] and code == 1012
            cut = read_event(file).data
            assert "children" in cut["text"] and "shutting down" in cut["warnings"][-1]
        assert server.process.wait(30) == 0 and "Traceback" not in server.log()

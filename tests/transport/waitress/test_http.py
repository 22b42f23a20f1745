"""The HTTP server under strain, around fake engines."""

import json
import select
import socket
from contextlib import ExitStack, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families
from waitress.channel import HTTPChannel

from ct2serve.transport.waitress import connections
from tests.fakes import Turnstile, fake_service, in_background
from tests.servers import eventually, serve

MODEL = {"languages": {"en": "de"}, "aliases": ["Nick"], "id": 7}


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.url.rsplit(":", 1)[1])), 30)


def head(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.fixture(scope="module")
def server():
    models = {"fake": MODEL, "french": {"languages": {"en": "fr"}, "load": "on_demand"}}
    limits = {"max_text_size": "100kB", "max_upload_size": "1MB"}
    with serve(fake_service(models=models, server=limits)) as server:
        yield server


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"model": "fake"}, "fake"),
        ({"model": "nick"}, "fake"),
        ({"model": 7}, "fake"),
        ({"source": "EN", "target": "fr"}, "french"),
    ],
)
def test_a_model_is_found_by_name_alias_id_or_pair(server, fields, name):
    assert server.translate("good day", **fields)[0]["model"] == name


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b"[" * 50_000, 400, "not JSON"),
        (b'{"text": "\\ud800"}', 400, "not JSON"),
        (b'{"text": "caf\xe9"}', 400, "UTF-8"),
        (b"[]", 400, "JSON object"),
        (b'{"text": [1]}', 400, "list of strings"),
        (b'{"text": "a", "traget": "de"}', 400, "'target'"),
        (b'{"text": "a", "model": "fak"}', 404, "'fake'"),
        (b'{"text": "a", "source": "en", "target": "ja"}', 400, "ja"),
        (b'{"text": "a", "model": 7, "options": {"beam_size": 5000}}', 400, "32"),
        (b'{"text": "a", "model": 7, "options": {"num_hypotheses": 2}}', 400, "beam_size"),
        (b'{"text": "a", "model": 7, "options": {"callback": "x"}}', 400, "unknown key"),
        (b'{"text": "%s"}' % (b"a" * 200_000), 413, "max_text_size"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_input_gets_its_cause_in_openais_shape(server, body, status, cause):
    reply = server.post("/v1/translate", data=body)
    assert reply.status_code == status
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}
    assert cause in reply.json()["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_saved_on_windows_is_read(server, encoding):
    body = json.dumps({"text": "good day", "model": 7}).encode(encoding)
    assert server.post("/v1/translate", data=body).json()["translations"][0]["text"] == "GOOD DAY"


@pytest.mark.parametrize(("path", "shape"), [("/v1/translate", dict), ("/v2/models/x/infer", str)])
def test_a_huge_body_is_refused_in_the_protocols_shape_before_it_is_sent(server, path, shape):
    with connect(server) as connection:
        connection.sendall(head(path, 10**12))
        status, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert status.split()[1] == b"413"
    assert isinstance(json.loads(body)["error"], shape)


def test_unfinished_uploads_cannot_fill_the_disk(server):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(12)]
        answers = []
        for connection in connections:
            with suppress(OSError):
                connection.sendall(head("/v1/audio/transcriptions", 10**6) + b"x" * 900_000)
        for connection in eventually(lambda: select.select(connections, [], [], 0)[0]):
            answers.append(connection.recv(12))
        assert set(answers) == {b"HTTP/1.1 429"}
    eventually(
        lambda: server.post("/v1/audio/transcriptions", data=b"x" * 900_000).status_code != 429
    )


def test_health_answers_beside_1100_idle_connections(server):
    with ExitStack() as stack:
        for _ in range(1100):
            stack.enter_context(connect(server))
        assert server.get("/health", timeout=20).json() == {"status": "ok"}


def test_idle_connections_add_no_work_to_a_request(monkeypatch):
    asked, readable = [], HTTPChannel.readable
    monkeypatch.setattr(HTTPChannel, "readable", lambda own: asked.append(own) or readable(own))
    monkeypatch.setattr(connections, "_ASK_ALL_EVERY_S", 60)
    with serve(fake_service(models={"fake": MODEL})) as own, ExitStack() as stack:
        idle = [stack.enter_context(connect(own)) for _ in range(300)]
        own.get("/health")
        asked.clear()
        for connection in idle[:3]:
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert len({*asked}) < 10


def test_a_connection_that_stays_idle_is_closed():
    with serve(fake_service(models={"fake": MODEL})) as server, connect(server) as connection:
        waitress = server.listener._server
        waitress.adj.channel_timeout = waitress.adj.cleanup_interval = 0
        waitress.next_channel_cleanup = 0
        assert connection.recv(1) == b""


def test_metrics_count_requests_batches_and_states(server):
    server.translate(["good day", "good night"], model="fake")

    def samples():
        families = text_string_to_metric_families(server.get("/metrics").text)
        return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}

    eventually(lambda: ("ct2serve_requests_total", "/v1/translate", "200") in samples())
    found = samples()
    assert found["ct2serve_batch_size_sum", "fake"] > found["ct2serve_batch_size_count", "fake"] > 0
    assert (
        found["ct2serve_queue_wait_seconds_count", "fake"]
        == found["ct2serve_batch_size_sum", "fake"]
    )
    assert found["ct2serve_model_state", "fake", "ready"] == 1
    assert found["ct2serve_queue_depth", "fake"] == 0


def test_a_request_id_is_echoed_only_if_it_is_harmless(server):
    sent = ["abc-1", "a b<c>"]
    echoed = [
        server.get("/health", headers={"X-Request-Id": s}).headers["X-Request-Id"] for s in sent
    ]
    assert echoed[0] == "abc-1"
    assert echoed[1].isalnum()


@pytest.mark.parametrize("limited", ["server", "model"])
def test_a_full_server_refuses_with_retry_after_and_stays_healthy(limited):
    engine, limit = Turnstile(), {"max_requests": 4}
    models = {"fake": MODEL | {"batching": limit if limited == "model" else {}}}
    with serve(
        fake_service(engine, models, server=limit if limited == "server" else None)
    ) as server:
        held = [in_background(server.translate, "good day", model=7) for _ in range(4)]
        eventually(lambda: server.service.registry.find(7).requests == 4)
        refused = server.post("/v1/translate", json={"text": "good day", "model": 7})
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert all(server.get(path).ok for path in ("/health", "/metrics", "/v1/models"))
        if limited == "model":  # OpenNMT's clients wait instead.
            patient = in_background(
                server.post, "/translator/translate", json=[{"id": 7, "src": "a"}]
            )
        engine.open()
        assert all(request.result()[0]["text"] == "GOOD DAY" for request in held)
        assert limited == "server" or patient.result().json()[0][0]["tgt"] == "A"


def test_the_work_of_a_caller_who_hangs_up_is_dropped():
    engine = Turnstile()
    with serve(fake_service(engine, {"fake": MODEL})) as server:
        body = json.dumps(
            {"text": [f"good day number {n}" for n in range(2000)], "model": 7}
        ).encode()
        with connect(server) as connection:
            connection.sendall(head("/v1/translate", len(body)) + body)
            engine.next_batch()
        eventually(lambda: server.service.registry.find(7).requests == 0)
        engine.open()
        server.translate("good night", model=7)
    assert engine.batches[1:] == [["good night"]]


def test_draining_fails_readiness_refuses_new_work_and_finishes_the_old():
    engine = Turnstile()
    with serve(fake_service(engine, {"fake": MODEL})) as server:
        running = in_background(server.translate, "good day", model=7)
        engine.next_batch()
        assert server.get("/ready").ok
        draining = in_background(server.listener.drain, 60)
        eventually(lambda: server.get("/ready").status_code == 503)
        assert server.post("/v1/translate", json={"text": "a"}).status_code == 503
        assert server.get("/health").ok
        assert server.get("/languages").ok
        assert server.get("/translator/health").status_code == 503
        engine.open()
        assert (running.result()[0]["text"], draining.result()) == ("GOOD DAY", True)


def test_python_translates_a_file_like_the_routes(server, tmp_path):
    path = tmp_path / "note.txt"
    path.write_bytes(b"good day\r\n")
    assert server.service.translate_file(path, model="fake").text == b"GOOD DAY\r\n"

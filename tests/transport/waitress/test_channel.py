"""Callers who do not read their reply, and a temporary folder that is full."""

import errno
import io
import json
import socket
import tempfile
from types import SimpleNamespace

import pytest

from ct2serve.hosting.resources import disk
from tests.fakes import fake_service
from tests.servers import eventually, serve


def test_a_caller_who_never_reads_the_reply_is_closed_and_the_reply_is_freed():
    body = json.dumps([{"id": 0, "src": " " * 6_000_000 + "a"}]).encode()
    with serve(fake_service(server={"send_timeout": 0.1})) as server, socket.socket() as caller:
        channels = server.listener._server.active_channels
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        caller.connect(("127.0.0.1", int(server.url.rsplit(":", 1)[1])))
        head = b"POST /translator/translate HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
        caller.sendall(head % len(body) + body)
        (channel,) = eventually(lambda: [c for c in list(channels.values()) if c.total_outbufs_len])
        eventually(lambda: not channels)
        assert channel.outbufs[0].getfile().closed


class FullFile(io.BytesIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")


def fill_the_disk(monkeypatch):
    monkeypatch.setattr(disk, "_PROBE_EVERY_S", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda *_, **__: FullFile())
    monkeypatch.setattr(disk.shutil, "disk_usage", lambda _: SimpleNamespace(free=0))


@pytest.mark.parametrize("path", ["/v1/translate/file", "/translate_file", "/v2/models/fake/infer"])
def test_a_full_temporary_folder_is_a_507_that_ready_shows(monkeypatch, path):
    with serve(fake_service()) as server:
        server.service.wait_until_started()
        fill_the_disk(monkeypatch)
        reply = server.post(path, files={"file": ("a.txt", bytes(5_000_000))})
        assert reply.status_code == 507 and "No space left" in reply.text
        ready = server.get("/ready")
        assert (ready.status_code, ready.json()["status"]) == (503, "temporary_folder_full")
        assert server.translate("small")[0]["text"] == "SMALL"
        monkeypatch.undo()
        eventually(lambda: server.get("/ready").status_code == 200)


def test_a_large_reply_arrives_although_the_temporary_folder_is_full(monkeypatch):
    source = " " * 400_000 + "a"
    with serve(
        fake_service(models={"fake": {"decoding": {"beam_size": 8, "num_hypotheses": 8}}})
    ) as server:
        fill_the_disk(monkeypatch)
        reply = server.post("/translator/translate", json=[{"id": 0, "src": source}])
    assert [rank[0]["tgt"] for rank in reply.json()] == [source.upper()] * 8

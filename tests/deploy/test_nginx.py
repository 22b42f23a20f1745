"""What must pass through the manual's proxy: large uploads, streams and a WebSocket."""

import socket
import ssl
import threading
from contextlib import closing

import pytest

from tests.deploy.proxy import NGINX, run_nginx
from tests.fakes import fake_service, in_background
from tests.servers import eventually, serve

pytestmark = pytest.mark.skipif(not NGINX, reason="no nginx")


def test_a_large_job_passes_and_its_id_stays_out_of_the_log(tmp_path):
    page = b"<p>One.</p><!--" + b"x" * 3 * 2**20 + b"-->"
    service = fake_service(server={"data_dir": tmp_path / "data"})
    with serve(service) as server, run_nginx(tmp_path, server.url) as proxy:
        upload = {"files": {"file": ("a.html", page)}}
        path = proxy.post("/v1/jobs", data={"kind": "translation"}, **upload).headers["Location"]
        eventually(lambda: proxy.get(path).json()["status"] == "done")
        assert proxy.get(f"{path}/result").content == page.replace(b"One", b"ONE")
        link = proxy.post("/translate_file", data={"source": "en", "target": "de"}, **upload).json()
        assert link["translatedFileUrl"].startswith(proxy.url)
    log = (tmp_path / "ct2serve.log").read_text()
    assert "POST 202" in log and path.rpartition("/")[2] not in log


@pytest.mark.parametrize(
    ("request_head", "reply_head"),
    [
        ("/v1/realtime HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade", "101 OK"),
        ("/v1/chat/completions HTTP/1.1", "200 OK\r\nContent-Length: 100"),
    ],
    ids=["websocket", "stream"],
)
def test_bytes_reach_the_caller_while_the_connection_is_open(tmp_path, request_head, reply_head):
    has_arrived = threading.Event()

    def upstream(listener):
        with closing(listener.accept()[0]) as connection:
            asked = connection.recv(4096).decode().lower()
            connection.sendall(f"HTTP/1.1 {reply_head}\r\n\r\nfirst".encode())
            has_arrived.wait(30)
            return asked

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        with run_nginx(tmp_path, f"http://127.0.0.1:{listener.getsockname()[1]}") as proxy:
            asked = in_background(upstream, listener)
            tls = ssl.create_default_context(cafile=proxy.certificate)
            plain = socket.create_connection(("127.0.0.1", proxy.port), timeout=10)
            with tls.wrap_socket(plain, server_hostname="127.0.0.1") as caller:
                caller.sendall(f"GET {request_head}\r\nHost: test\r\n\r\n".encode())
                received = b""
                while b"first" not in received:
                    received += (more := caller.recv(4096))
                    assert more
            has_arrived.set()
    assert received.startswith(f"HTTP/1.1 {reply_head[:3]}".encode())
    for header in ("upgrade: websocket", "connection: upgrade"):
        assert (header in asked.result()) == reply_head.startswith("101")

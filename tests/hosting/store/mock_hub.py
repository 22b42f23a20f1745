"""As much of the Hugging Face hub as a download needs, on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.models = {}
        self.asked = set()
        self.downloads = []
        # How many more times the connection drops halfway through a file, by its name.
        self.cuts = {}
        self.sending_weights = threading.Event()
        self.may_finish = threading.Event()
        self.may_finish.set()

    def publish(self, name, folder, revision="main", **more):
        files = {path.name: path.read_bytes() for path in folder.iterdir()} | more
        commit = hashlib.sha1(f"{name}@{revision}".encode()).hexdigest()
        self.models[name, revision] = self.models[name, commit] = (commit, files)
        return files

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        listing = re.fullmatch(r"/api/models/([^/]+/[^/?]+)(?:/revision/([^?]+))?.*", self.path)
        found = listing or re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", self.path)
        if not found:
            return self._start(404, b"", {})
        hub.asked.add(found[1])
        if (found[1], "main") not in hub.models:
            return self._start(404, b"", {"X-Error-Code": "RepoNotFound"})
        if (found[1], found[2] or "main") not in hub.models:
            return self._start(404, b"", {"X-Error-Code": "RevisionNotFound"})
        commit, files = hub.models[found[1], found[2] or "main"]
        if listing:
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": found[1], "sha": commit, "siblings": siblings}).encode()
            self._start(200, body, {})
            return self.wfile.write(body)
        body = files[found[3]]
        self._start(200, body, {"ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": commit})
        return self._send_file(found[3], body) if self.command == "GET" else None

    do_HEAD = do_GET

    def _send_file(self, name, body):
        hub = self.server
        hub.downloads.append(name)
        self.wfile.write(body[: len(body) // 2])
        if name.endswith((".safetensors", ".bin")):
            hub.sending_weights.set()
            hub.may_finish.wait(60)
        if hub.cuts.get(name):
            hub.cuts[name] -= 1
        else:
            self.wfile.write(body[len(body) // 2 :])

    def _start(self, status, body, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass

"""The real server, on loopback: as a process, or in this one around fake engines."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import requests
import yaml

from ct2serve.api.app import create_app
from ct2serve.transport.sockets import bind
from ct2serve.transport.waitress.listener import Listener


class Client:
    def __init__(self, url):
        self.url = url

    def request(self, method, path, timeout=120, **arguments):
        return requests.request(method, self.url + path, timeout=timeout, **arguments)

    def get(self, path, **arguments):
        return self.request("GET", path, **arguments)

    def post(self, path, **arguments):
        return self.request("POST", path, **arguments)

    def translate(self, text, **fields):
        """The translations of a request that must succeed."""
        reply = self.post("/v1/translate", json={"text": text, **fields})
        assert reply.status_code == 200, reply.text
        return reply.json()["translations"]


def eventually(condition, timeout=30):
    """For what another thread or process does and gives no event for."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def ct2serve(*arguments, env=None, **options):
    """Runs a command to its end."""
    command = [sys.executable, "-m", "ct2serve", *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 240} | options
    return subprocess.run(command, env=os.environ | (env or {}), **options)


def write_config(folder, config):
    """A list of models makes a conf.json, and a mapping a YAML file."""
    is_opennmt = isinstance(config["models"], list)
    path = folder / ("conf.json" if is_opennmt else "ct2serve.yaml")
    path.write_text(json.dumps(config) if is_opennmt else yaml.safe_dump(config, sort_keys=False))
    return path


@contextmanager
def run_server(folder, config, *flags, env=None, wait_for="Ready on"):
    """`ct2serve serve` in `folder`. The client also has `process`, `log()` and `resident()`."""
    path = write_config(folder, config) if isinstance(config, dict) else config
    command = [sys.executable, "-m", "ct2serve", "serve", "-c", str(path)]
    command += ["--host", "127.0.0.1", "--port", "0", *flags]
    log_file = folder / "server.log"

    def log():
        return log_file.read_text(errors="replace")

    with log_file.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | (env or {}), stdout=output, stderr=output
        )
    try:
        eventually(lambda: wait_for in log() or process.poll() is not None, 240)
        assert process.poll() is None, log()
        client = Client(re.search(r"Listening on (http://\S+)", log())[1])
        client.process, client.log = process, log
        client.resident = lambda: psutil.Process(process.pid).memory_info().rss
        yield client
    finally:
        process.kill()
        process.wait()


@contextmanager
def serve(service, port=0):
    """Serves a Service from this process, and closes it afterwards."""
    sock = bind("127.0.0.1", port)
    app = create_app(service)
    listener = Listener(app, sock, service.config.server)
    client = Client(f"http://127.0.0.1:{sock.getsockname()[1]}")
    client.service, client.listener, client.app = service, listener, app
    service.start()
    listener.start()
    try:
        yield client
    finally:
        service.close()
        listener.close()

"""A terminal gets progress bars, and a log gets plain lines."""

import logging
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from ct2serve.hosting.store import Source, fetch
from tests.servers import ct2serve


@pytest.fixture(autouse=True)
def _large_file(hub):
    hub.models["acme/marian", "main"][1]["vocab.json"] += b" " * 2**21  # Small ones get no bar.


def test_a_server_logs_two_lines_and_no_bar(cache, capfd, caplog):
    caplog.set_level(logging.INFO, "ct2serve")
    fetch(Source(hub="acme/marian"), cache)
    assert capfd.readouterr() == ("", "")
    assert caplog.messages == [
        "acme/marian: Downloading the model, which can take minutes.",
        "acme/marian: Converting the model.",
    ]


def test_the_command_writes_no_bar_into_a_pipe(cache, tmp_path):
    done = ct2serve("convert", "acme/marian", "out", cwd=tmp_path, env={"CT2SERVE_CACHE": cache})
    assert (done.returncode, done.stderr) == (0, "Downloading the model, which can take minutes.\n")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_a_terminal_gets_a_bar(cache):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    script = "from ct2serve.hosting.store import *; fetch(Source(hub='acme/marian'))"
    environment = os.environ | {"CT2SERVE_CACHE": str(cache)}
    with subprocess.Popen([sys.executable, "-c", script], stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with (
            os.fdopen(ours, "rb", buffering=0) as terminal,
            suppress(OSError),
        ):  # Linux's end of file.
            while data := terminal.read(4096):
                shown += data
    assert b"vocab.json: 100%" in shown

"""Whatever stops a first start, the error is one line and the next start is clean."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ct2serve.converters.folder.manifest import read_manifest
from ct2serve.errors import ConversionError
from ct2serve.hosting.store import Source, fetch, locate

MARIAN = Source(hub="acme/marian")
# With no guard around it, as users write scripts: it must not be imported again.
SCRIPT = """
import sys
from pathlib import Path
from ct2serve.errors import ConversionError
from ct2serve.hosting.store import Source, fetch
{before}
try:
    print(fetch(Source(hub="acme/marian"), Path(sys.argv[1])))
except ConversionError as error:
    print(error)
print(*{{"numpy", "ctranslate2", "huggingface_hub"}} & set(sys.modules), end="")
"""


def start(cache, before=""):
    script = cache.with_name("script.py")
    script.write_text(SCRIPT.format(before=before))
    return psutil.Popen([sys.executable, script, cache], stdout=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def leftovers(cache):
    return [path for path in cache.glob("v1/work/*") if path.suffix != ".lock"]


def assert_next_start_is_clean(cache):
    assert locate(MARIAN, cache) is None
    assert read_manifest(fetch(MARIAN, cache)).family == "marian"
    assert not leftovers(cache)


def test_a_process_and_two_threads_together_download_once(hub, cache):
    hub.may_finish.clear()
    other = start(cache)
    assert hub.sending_weights.wait(60)
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(fetch, MARIAN, cache) for _ in range(2)]
        time.sleep(1)  # Long enough for them to download too, if they took no lock.
        hub.may_finish.set()
    (folder,) = {future.result() for future in futures}
    # One line: nothing heavy was imported into the caller, and the script ran once.
    assert other.communicate()[0] == f"{folder}\n"
    assert hub.downloads.count("model.safetensors") == 1


def test_a_first_start_with_no_network(hub, cache, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ConversionError, match=r"^cannot download acme/marian: .*the network$"):
            fetch(MARIAN, cache)
    assert_next_start_is_clean(cache)


def test_a_download_that_is_cut_again_and_again(hub, cache):
    files = hub.models["acme/marian", "main"][1]
    files["vocab.json"] += b" " * 22 * 2**20  # Enough for the client to see progress each time.
    hub.cuts["vocab.json"] = 100
    with pytest.raises(ConversionError, match=r"^cannot download acme/marian: .*the network$"):
        fetch(MARIAN, cache)
    assert not leftovers(cache)
    hub.cuts.clear()
    assert_next_start_is_clean(cache)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on the size of a file")
@pytest.mark.parametrize(("room", "step"), [(10_000, "download"), (46_000, "convert")])
def test_a_disk_that_fills_up(hub, cache, room, step):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    # Its standard error may be a file, which the limit would hit too.
    silence = "import os; os.dup2(os.open(os.devnull, os.O_WRONLY), 2)"
    (line,) = start(cache, f"{limit}\n{silence}").communicate()[0].splitlines()
    assert line.startswith(f"cannot {step} acme/marian: ")
    assert "File too large" in line
    assert not leftovers(cache)
    assert locate(MARIAN, cache) is None


def test_a_cache_that_cannot_be_written_names_the_remedy(hub, cache):
    cache.touch()
    with pytest.raises(ConversionError, match="CT2SERVE_CACHE"):
        fetch(MARIAN, cache)


def test_a_killed_server_takes_its_download_and_its_lock_along(hub, cache):
    hub.may_finish.clear()
    server = start(cache)
    assert hub.sending_weights.wait(60)
    workers = server.children(recursive=True)
    server.kill()
    wait_until(lambda: all(map(has_ended, workers)))
    server.communicate()
    hub.may_finish.set()
    assert leftovers(cache)
    assert_next_start_is_clean(cache)


def test_a_killed_conversion_is_an_error_and_not_a_crash(hub, cache):
    server = start(cache)
    wait_until(lambda: list(cache.glob("v1/work/*/.model.converting-*/new")))
    for worker in server.children(recursive=True):
        worker.kill()
    assert "acme/marian stopped with status" in server.communicate()[0]
    assert server.returncode == 0
    assert_next_start_is_clean(cache)

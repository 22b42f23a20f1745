import threading

import pytest

from tests.converters.huggingface.folders import FIXTURES
from tests.hosting.store.mock_hub import MockHub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The only hub that the store's processes know. It has `acme/marian`."""
    with MockHub() as server:
        server.publish("acme/marian", FIXTURES / "marian-multi")
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_DISABLE_PROGRESS_BARS"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_finish.set()
        server.shutdown()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"

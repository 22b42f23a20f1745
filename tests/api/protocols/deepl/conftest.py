"""A server with two keys and its own data folder, and DeepL's own client for it."""

from contextlib import contextmanager

import deepl as sdk
import pytest

from tests.api.conftest import KEY, MODELS, translate
from tests.fakes import fake_service
from tests.servers import serve

OTHER_KEY = "other-key"
HEADERS = {"Authorization": f"DeepL-Auth-Key {KEY}"}
WARNING = "X-Ct2serve-Warning"
EN_DE = {"source_lang": "EN", "target_lang": "DE"}


def client_of(server, key=KEY):
    return sdk.DeepLClient(key, server_url=server.url, send_platform_info=False)


@contextmanager
def own_server(folder, engine=translate, models=MODELS, **more):
    settings = {"api_keys": [KEY, OTHER_KEY], "data_dir": folder}
    with serve(fake_service(engine, models, server=settings, **more)) as server:
        yield server


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr(sdk.http_client, "max_network_retries", 0)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with own_server(tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture
def deepl(server):
    """Leaves no glossary behind."""
    client = client_of(server)
    yield client
    for glossary in client.list_multilingual_glossaries():
        client.delete_multilingual_glossary(glossary)
    client.close()


@pytest.fixture
def call(server):
    return lambda method, path, **more: server.request(method, path, **{"headers": HEADERS} | more)

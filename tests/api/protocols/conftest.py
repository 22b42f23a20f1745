"""One server: whisper-tiny, a scripted speech model and two fake text models."""

from types import SimpleNamespace

import pytest
from openai import OpenAI
from tritonclient.http import InferenceServerClient

from ct2serve.config.schema import Config
from ct2serve.converters.folder.manifest import read_manifest
from ct2serve.hosting.lifecycle import Host
from ct2serve.service import Service
from ct2serve.speech.model.model import SpeechModel
from ct2serve.workflows.loading import FolderLoader
from tests.fakes import FakeLoader, shout
from tests.servers import serve
from tests.speech.conftest import TINY
from tests.speech.fakes import ScriptedEngine

MAX_TEXT_SIZE = 2**20
MAX_UPLOAD_SIZE = 24 * 2**20
MODELS = {
    "whisper": TINY,
    "scripted": TINY | {"load": "on_demand", "batching": {"max_size": 1, "max_requests": 2}},
    "loud": {"hub": "fake/loud", "languages": {"en": ["de"]}},
    "spare": {"hub": "fake/spare", "languages": {"en": ["fr"]}, "load": "on_demand"},
}

_script = SimpleNamespace(hear=lambda clip, batch: None)


class ScriptedModel(SpeechModel):
    def create_engine(self, placement):
        return ScriptedEngine(lambda *given: _script.hear(*given), self.vocabulary)


class MixedLoader:
    real, fake = FolderLoader(), FakeLoader(shout, lambda name, placement: None)

    def __getattr__(self, method):
        def call(config):
            return getattr(self.fake if "fake" in config.hub else self.real, method)(config)

        return call

    def open(self, config):
        if "fake" in config.hub or config.load == "startup":
            return self.__getattr__("open")(config)
        folder = self.real.fetch(config)
        return ScriptedModel(config, folder, read_manifest(folder))


@pytest.fixture(scope="package")
def mixed_server():
    limits = {"max_text_size": MAX_TEXT_SIZE, "max_upload_size": MAX_UPLOAD_SIZE}
    models = {name: entry | {"device": "cpu"} for name, entry in MODELS.items()}
    config = Config.model_validate({"server": limits, "models": models})
    with serve(Service(config, host=Host(MixedLoader()))) as client:
        client.service.registry.wait_until_started()
        yield client


@pytest.fixture
def script(monkeypatch):
    """`script(hear)` sets what the model `scripted` hears, for one test."""
    return lambda hear: monkeypatch.setattr(_script, "hear", hear)


@pytest.fixture(scope="package")
def openai(mixed_server):
    with OpenAI(base_url=f"{mixed_server.url}/v1", api_key="any", max_retries=0) as client:
        yield client


@pytest.fixture
def triton(mixed_server):
    with InferenceServerClient(mixed_server.url.removeprefix("http://")) as client:
        yield client

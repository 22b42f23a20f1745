"""A request's version of a model, when the files change and the weights are loaded again."""

import shutil
import sys

import pytest

from ct2serve.batching.context import RequestContext
from ct2serve.config.schema import Config
from ct2serve.errors import ModelUnavailable
from ct2serve.hosting.session import open_session
from ct2serve.service import Service
from ct2serve.text.model.families.base import Pair
from ct2serve.text.model.model import TextModel
from tests.releases import RELEASE

OLD, NEW = RELEASE / "converted", RELEASE / "cache" / "v1" / "hub" / "acme--marian@main"
WELL = "The well is dry."


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(OLD, tmp_path / "model")


@pytest.fixture
def service(folder):
    config = {"models": {"m": {"path": folder, "device": "cpu"}}}
    with Service(Config.model_validate(config)) as service:
        yield service


def translate(session):
    model = session.model
    frame = model.family.frame(Pair("en", "de"))
    (ranked,) = session.map([model.job(model.source_tokenizer.encode(WELL), frame, model.decoding)])
    return model.text_of(ranked[0], frame)


def assert_the_next_request_has_the_new_model(service):
    service.unload_model("m")
    service.load_model("m")
    assert service.translate(WELL, source="en", target="fr").text == "Le puits est sec."


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reopen a deleted file")
def test_a_request_keeps_its_weights_when_the_folder_is_replaced(service, folder):
    with open_session(service.registry.find("m"), TextModel, RequestContext()) as session:
        service.unload_model("m")
        shutil.rmtree(folder)
        shutil.copytree(NEW, folder)
        assert translate(session) == "Der Brunnen ist trocken."
    assert_the_next_request_has_the_new_model(service)


def test_a_request_whose_weights_were_overwritten_is_told_so(service, folder):
    with open_session(service.registry.find("m"), TextModel, RequestContext()) as session:
        service.unload_model("m")
        shutil.copytree(NEW, folder, dirs_exist_ok=True)
        with pytest.raises(ModelUnavailable, match="overwritten during the request"):
            translate(session)
    assert_the_next_request_has_the_new_model(service)

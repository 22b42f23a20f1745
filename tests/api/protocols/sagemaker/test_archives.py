"""A multi-model endpoint that loads each model from the `url` that SageMaker gives."""

import json
import shutil

import pytest

from ct2serve.api.protocols.sagemaker import routes
from ct2serve.config.schema import Config
from ct2serve.service import Service
from tests.converters.huggingface.folders import edit_json
from tests.releases import RELEASE
from tests.servers import serve

MODEL = RELEASE / "converted"
WELL = {"name": "input__0", "shape": [1], "datatype": "BYTES", "data": ["The well is dry."]}


@pytest.fixture(scope="module")
def server():
    config = {"server": {"sagemaker_model_urls": True}, "models": {"own": {"path": MODEL}}}
    with serve(Service(Config.model_validate(config))) as client:
        yield client


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "MODELS_ROOT", tmp_path / "models")
    return shutil.copytree(MODEL, tmp_path / "models" / "0a1b" / "model")


def load(server, name, url, target="en-de.tar.gz"):
    headers = {"X-Amzn-SageMaker-Target-Model": target}
    return server.post("/models", json={"model_name": name, "url": str(url)}, headers=headers)


def invoke(server, name):
    return server.post(f"/models/{name}/invoke", json={"inputs": [WELL]})


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_archive_is_served_until_it_is_deleted_and_its_hooks_never_run(
    server, archive, is_nested
):
    url = archive.parent if is_nested else archive
    (url / "hook.py").write_text(
        f"open({str(url / 'ran')!r}, 'w')\ndef run(item, model): return item"
    )
    (url / "conf.json").write_text(
        json.dumps({"models": [{"ct2_model": ".", "preprocess": "hook.run"}]})
    )
    assert [load(server, "0a1b", url).status_code for _ in range(2)] == [200, 409]
    assert invoke(server, "0a1b").json()["outputs"][0]["data"] == ["Der Brunnen ist trocken."]
    assert server.request("DELETE", "/models/0a1b").status_code == 200
    assert invoke(server, "0a1b").status_code == 404
    assert [model.name for model in server.service.models()] == ["own"]
    assert not (url / "ran").exists()


def test_a_configured_name_wins(server, archive):
    assert load(server, "2c3d", archive, "v2/Own.tar.gz").status_code == 200
    assert invoke(server, "2c3d").json()["model_name"] == "own"
    assert load(server, "own", archive).json() == {"error": "The name 'own' is taken."}


@pytest.mark.parametrize("way", ["path", "dots", "folder link", "file link", "manifest"])
def test_nothing_outside_the_models_folder_is_read(server, archive, tmp_path, way):
    outside, url = shutil.copytree(MODEL, tmp_path / "outside"), archive
    if way in ("path", "dots"):
        url = outside if way == "path" else archive / ".." / ".." / ".." / "outside"
    elif way == "folder link":
        (url := archive.with_name("link")).symlink_to(outside)
    elif way == "file link":
        (archive / "source.spm").unlink()
        (archive / "source.spm").symlink_to(outside / "source.spm")
    else:
        tokenizer = {"type": "sentencepiece", "model": str(outside / "source.spm")}
        edit_json(archive / "ct2serve.json", source_tokenizer=tokenizer)
    assert load(server, "4e5f", url).status_code == 403


def test_a_damaged_archive_names_its_fault_and_leaves_nothing_behind(server, archive):
    (archive / "source.spm").write_bytes(b"junk")
    reply = load(server, "6a7b", archive)
    assert reply.status_code == 503 and "source.spm" in reply.text
    assert [model.name for model in server.service.models()] == ["own"]

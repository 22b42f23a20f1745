"""The configuration, folder and cache that commit 345bbcf wrote, and the names that it offered."""

import shutil
from dataclasses import fields

import pytest

import ct2serve
from tests.converters.huggingface.folders import FIXTURES, copy
from tests.releases import RELEASE
from tests.servers import run_server, write_config
from tests.speech.conftest import TINY
from tests.speech.recordings import FOLDER

MODELS = ["folder", "cached-download", "cached-conversion"]
WELL, BRUNNEN = "The well is dry.", "Der Brunnen ist trocken."
PAIR = {"source": "en", "target": "de"}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Its YAML file. Afterwards, no model may have been fetched or converted again."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    folder = shutil.copytree(RELEASE, tmp_path / "stored")
    copy("m2m100", folder)

    def weights():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("model.bin")}

    before = weights()
    yield folder / "ct2serve.yaml"
    assert weights() == before


def test_the_server_opens_what_was_stored(stored):
    headers = {"Authorization": "Bearer old-key"}
    with run_server(stored.parent, stored) as server:
        for model in MODELS:
            body = {"text": WELL, "model": model} | PAIR
            reply = server.post("/v1/translate", json=body, headers=headers).json()
            assert reply["translations"][0]["text"] == BRUNNEN
        inputs = [{"id": 100, "src": WELL}]
        reply = server.post("/translator/translate", json=inputs, headers=headers).json()
        assert reply[0][0]["tgt"] == BRUNNEN


def test_a_program_translates_with_the_released_names(stored):
    assert {"Ct2serveError", "Service", "Transcript", "Translation"} <= set(ct2serve.__all__)
    (letter := stored.with_name("letter.txt")).write_text(WELL)
    with ct2serve.Service(stored, server={"max_requests": 1}) as service:
        one = service.translate(WELL, model="old", **PAIR)
        assert isinstance(one, ct2serve.Translation) and one.text == BRUNNEN
        released = "text model source target score warnings pivot confidence alternatives"
        assert [field.name for field in fields(one)][:9] == released.split()
        assert [each.text for each in service.translate([WELL] * 2, **PAIR)] == [BRUNNEN] * 2
        assert service.translate_file(letter, **PAIR).text == BRUNNEN.encode()
        assert service.reload()["unchanged"] == MODELS
        with pytest.raises(ct2serve.Ct2serveError):
            service.translate(WELL, model="none")


def test_a_program_transcribes_with_the_released_names(tmp_path):
    recording = min(FOLDER.glob("*.opus"))
    with ct2serve.Service(write_config(tmp_path, {"models": {"whisper": TINY}})) as service:
        whole = service.transcribe(recording, timestamps="word", language="auto")
        parts = list(service.transcribe_stream(recording, timestamps="word"))
    assert isinstance(whole, ct2serve.Transcript) and whole.language and whole.duration
    assert "".join(word.text for word in whole.words).strip() == whole.text != ""
    assert ct2serve.Transcript.join(parts).text == whole.text


def test_the_converter_and_rays_builder_keep_their_names(tmp_path):
    from ct2serve.cluster import application
    from ct2serve.converters import convert, source_files

    assert FIXTURES / "marian" / "config.json" in source_files(FIXTURES / "marian")
    manifest = convert(FIXTURES / "marian", tmp_path / "out", quantization="int8", force=True)
    assert (manifest.format_version, manifest.family) == (1, "marian")
    with pytest.raises(ct2serve.Ct2serveError, match="no such file"):
        application({"config": str(tmp_path / "missing.yaml")})

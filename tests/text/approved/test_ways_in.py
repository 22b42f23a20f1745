"""Memories and glossary files by configuration, route and Python."""

import io
import os

import pytest

from ct2serve.api.app import create_app
from ct2serve.errors import InvalidRequest
from ct2serve.workflows.loading import FolderLoader, read_config
from tests.fakes import fake_service
from tests.text.approved.test_memory import tmx

MEMORY = tmx([{"en": "Close", "de": "Zu"}])
TERMS = "en,de\ncart,Korb\n"
TEXT = "Close\nmy cart\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "approved.tmx").write_text(MEMORY)
    (tmp_path / "terms.csv").write_text(TERMS)
    return {"memory": tmp_path / "approved.tmx", "glossary": tmp_path / "terms.csv"}


def upload(client, **uploads):
    data = {key: (io.BytesIO(text.encode()), name) for key, (name, text) in uploads.items()}
    return client.post("/v1/translate/file", data=data | {"target": "de"})


def test_a_models_own_apply_on_the_routes_and_the_reply_says_so(files):
    with fake_service(models={"fake": {"languages": {"en": ["de"]}} | files}) as service:
        client = create_app(service).test_client()
        (reply,) = client.post("/v1/translate", json={"text": TEXT}).json["translations"]
        assert (reply["text"], reply["from_memory"]) == ("Zu\nMY Korb\n", 1)
        with upload(client, file=("a.txt", TEXT), glossary=("own.tsv", "cart\tWagen")) as reply:
            assert (reply.text, reply.headers["X-Ct2serve-From-Memory"]) == ("Zu\nMY Wagen\n", "1")


def test_a_request_brings_its_own(files):
    with fake_service() as service:
        assert service.translate(TEXT, **files).text == "Zu\nMY Korb\n"
        assert service.translate(TEXT).from_memory == 0
        with pytest.raises(InvalidRequest, match=r"gone\.tmx: No such file"):
            service.translate(TEXT, memory="gone.tmx")
        client = create_app(service).test_client()
        with upload(client, file=("a.txt", TEXT), memory=("m.tmx", MEMORY)) as reply:
            assert reply.text == "Zu\nMY CART\n"
        reply = upload(client, file=("a.txt", TEXT), memory=("m.tmx", MEMORY[:-9]))
        assert (reply.status_code, "m.tmx: Line 3" in reply.text) == (400, True)


@pytest.mark.parametrize("key", ["memory", "glossary"])
def test_a_route_takes_no_path_on_the_server(files, key):
    with fake_service() as service:
        client = create_app(service).test_client()
        fields = {key: str(files[key])}
        assert client.post("/v1/translate", json={"text": TEXT} | fields).status_code == 400
        fields["file"] = io.BytesIO(b"Close"), "a.txt"
        assert client.post("/v1/translate/file", data=fields).status_code == 400


def test_paths_are_beside_the_configuration_and_a_change_is_a_new_version(
    files, tmp_path, t5_folder
):
    (tmp_path / "model").symlink_to(t5_folder)
    (path := tmp_path / "a.yaml").write_text(
        "models:\n  t5:\n    path: model\n    glossary: terms.csv\n    memory: approved.tmx\n"
    )
    config = read_config(path).models["t5"]
    assert config.approved_files == list(files.values())
    before = FolderLoader().describe(config).version
    os.utime(files["glossary"], (1, 1))
    assert FolderLoader().describe(config).version != before


@pytest.mark.parametrize(
    ("key", "name", "content", "message"),
    [
        ("memory", "a.tmx", tmx([{"en": "a", "fr": "b"}]), "into de; its languages are en, fr"),
        ("memory", "a.po", 'msgid ""\nmsgstr "Language: fr"\nmsgid "a"\nmsgstr "b"', "into de"),
        ("glossary", "a.csv", "en,de,fr\n,Korb,panier\n", "from en; its languages are de, fr"),
    ],
)
def test_a_requests_file_for_other_languages_is_refused(key, name, content, message):
    with fake_service() as service:
        reply = upload(
            create_app(service).test_client(), file=("a.txt", TEXT), **{key: (name, content)}
        )
    assert reply.status_code == 400 and f"{name} has no translations {message}" in reply.text

"""The requests of Weblate's DeepL service, in its order, against a real model."""

import re

import pytest

from tests.conftest import T5
from tests.servers import run_server

TEXTS = [
    'You have <x id="9"></x> new messages.',
    'Open the garden &amp; call <x id="25"></x>.',
    '<x id="0"></x>',
]
FIELDS = {"tag_handling": "xml", "ignore_tags": ["x"], "formality": "default "}
NAME = "weblate:1:EN:DE:8f3a"
DICTIONARY = {"source_lang": "EN", "target_lang": "DE", "entries_format": "tsv"}


@pytest.fixture(scope="module")
def ask(t5_folder, tmp_path_factory):
    config = {"server": {"data_dir": "data", "api_keys": ["key"]}, "models": {"t5": T5}}
    with run_server(tmp_path_factory.mktemp("weblate"), config) as server:

        def ask(method, path, **arguments):
            headers = {"Authorization": "DeepL-Auth-Key key"}
            reply = server.request(method, path, headers=headers, **arguments)
            assert reply.ok and "X-Ct2serve-Warning" not in reply.headers, reply.text
            return reply.json() if reply.content else None

        yield ask


def check_translations(ask, glossary_id, term):
    body = {"text": TEXTS, "source_lang": "EN", "target_lang": "DE", "glossary_id": glossary_id}
    texts = [
        one["text"] for one in ask("POST", "/v2/translate", json=body | FIELDS)["translations"]
    ]
    for source, text in zip(TEXTS, texts, strict=True):
        assert re.findall("<.*?>", text) == re.findall("<.*?>", source)
        assert "&" not in text.replace("&amp;", "")
    assert 'haben <x id="9"></x> neue' in texts[0] and term in texts[1] and texts[2] == TEXTS[2]


def test_weblate_5_translates_with_its_glossary(ask):
    assert "DE" in [one["language"] for one in ask("GET", "/v2/languages?type=target")]
    pairs = ask("GET", "/v2/glossary-language-pairs")["supported_languages"]
    assert {"source_lang": "en", "target_lang": "de"} in pairs
    ask("POST", "/v2/glossaries", json=DICTIONARY | {"name": NAME, "entries": "garden\tHof"})
    (glossary,) = ask("GET", "/v2/glossaries")["glossaries"]
    assert glossary["name"] == NAME
    check_translations(ask, glossary["glossary_id"], "Hof")
    ask("DELETE", f"/v2/glossaries/{glossary['glossary_id']}")


def test_a_later_weblate_updates_its_glossary_in_place(ask):
    for resource in ("translate_text", "glossary"):
        assert {"de", "en"} <= {
            one["lang"] for one in ask("GET", f"/v3/languages?resource={resource}")
        }
    assert ask("GET", "/v3/languages?resource=write") == []
    first = {"name": "old", "dictionaries": [DICTIONARY | {"entries": "garden\tHof"}]}
    glossary_id = ask("POST", "/v3/glossaries", json=first)["glossary_id"]
    path = f"/v3/glossaries/{glossary_id}"
    check_translations(ask, glossary_id, "Hof")
    ask("PUT", f"{path}/dictionaries", json=DICTIONARY | {"entries": "garden\tPark"})
    ask("PATCH", path, json={"name": NAME})
    assert [one["name"] for one in ask("GET", "/v3/glossaries")["glossaries"]] == [NAME]
    check_translations(ask, glossary_id, "Park")
    ask("DELETE", path)

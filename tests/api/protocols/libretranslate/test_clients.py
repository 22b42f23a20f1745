"""Two real clients, and the requests of three applications, against t5-small."""

import re
from urllib.error import HTTPError

import pytest
from deep_translator import LibreTranslator
from deep_translator.exceptions import AuthorizationException
from libretranslatepy import LibreTranslateAPI

from tests.api.conftest import KEY


def deep_translator(server, key, source="en", target="de"):
    return LibreTranslator(source, target, api_key=key, custom_url=f"{server.url}/")


def test_libretranslatepy(t5_server):
    client = LibreTranslateAPI(t5_server.url, api_key="unneeded")
    assert client.translate("The house is small.", "en", "de") == "Das Haus ist klein."
    assert client.detect("Il pleut depuis ce matin.")[0]["language"] == "fr"
    assert {"code": "en", "name": "English", "targets": ["de", "fr", "ro"]} in client.languages()


def test_deep_translator(t5_server):
    client = deep_translator(t5_server, "unneeded")
    house, thanks = client.translate_batch(["The house is small.", "Thank you very much."])
    assert (house, "Dank" in thanks) == ("Das Haus ist klein.", True)
    assert "maison" in deep_translator(t5_server, "any", "auto", "fr").translate(
        "The house is small."
    )


def test_both_clients_with_keys(locked_server):
    assert LibreTranslateAPI(locked_server.url, KEY).translate("One.", "en", "de") == "ONE."
    assert deep_translator(locked_server, KEY).translate("One.") == "ONE."
    assert LibreTranslateAPI(locked_server.url).languages()
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(locked_server.url, "wrong").translate("One.", "en", "de")
    with pytest.raises(AuthorizationException):
        deep_translator(locked_server, "wrong").translate("One.")


def test_weblate_gets_its_batch_back_with_the_marks(t5_server):
    assert {"en", "de"} <= {entry["code"] for entry in t5_server.get("/languages").json()}
    strings = [f"Delete [X7X] files from the folder [X{20 + number}X]?" for number in range(20)]
    asked = {"api_key": "", "q": strings, "source": "en", "target": "de"}
    translations = t5_server.post("/translate", json=asked).json()["translatedText"]
    for source, translation in zip(strings, translations, strict=True):
        marks = [sorted(re.findall(r"\[X\d+X\]", text)) for text in (source, translation)]
        assert marks[0] == marks[1]
        assert "Dateien" in translation


def test_mastodon_gets_a_post_back_with_its_links(t5_server):
    assert all("targets" in entry for entry in t5_server.get("/languages").json())
    mention = (
        '<span class="h-card" translate="no"><a href="https://example.org/@baker" '
        'class="u-url mention">@<span>baker</span></a></span>'
    )
    link = '<a href="https://example.org/red-house" translate="no">example.org/red-house</a>'
    post = f"<p>{mention} The house is small &amp; red.</p><p>Read more about it at {link}</p>"
    asked = {"q": [post, "A picture of a red house"], "source": "auto", "target": "de"}
    reply = t5_server.post("/translate", json=asked | {"format": "html", "api_key": None}).json()
    content, description = reply["translatedText"]
    assert [content.count(kept) for kept in (mention, link, "<p>", "</p>")] == [1, 1, 2, 2]
    assert "Haus" in content
    assert "Haus" in description
    assert [guess["language"] for guess in reply["detectedLanguage"]] == ["en", "en"]


def test_discourse_detects_checks_and_translates(t5_server):
    detected = t5_server.post("/detect", data={"q": "The house is very small.", "api_key": ""})
    source = detected.json()[0]["language"]
    assert {source, "fr"} <= {entry["code"] for entry in t5_server.get("/languages").json()}
    cooked = "<p>The house is <strong>very small</strong>.</p>\n<pre><code>small = 1</code></pre>"
    asked = {"q": cooked, "source": source, "target": "fr", "format": "html", "api_key": ""}
    text = t5_server.post("/translate", data=asked).json()["translatedText"]
    assert re.match(r"<p>La maison .*<strong>.*petite.*</strong>.*</p>\n", text)
    assert text.endswith("<pre><code>small = 1</code></pre>")

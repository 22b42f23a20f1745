"""The real model, through the real server."""

import re

import pytest


@pytest.fixture
def german(t5_server):
    def translate(text, **fields):
        (result,) = t5_server.translate(text, target="de", **fields)
        assert result["warnings"] == []
        return result["text"]

    return translate


def test_both_of_two_short_sentences_are_translated(german):
    assert re.fullmatch(r".*kalt! .*Fenster.*\?", german("How cold! Did you close the window?"))


def test_a_long_sentence_keeps_every_clause(german):
    boxes = ", then ".join(f"box {n}" for n in range(1, 41))
    text = german(f"We packed {boxes}, and locked the door.")
    assert re.findall(r"\d+", text) == [str(n) for n in range(1, 41)]
    assert "Tür" in text


def test_input_beyond_the_models_limit_keeps_its_end(t5_server):
    (result,) = t5_server.translate("red fox " * 400 + "goodbye", target="de")
    assert re.search("goodbye|abschied|wiedersehen", result["text"][-60:].lower())
    # The checks count whole repeats, so a piece can gain or lose half of one.
    assert abs(result["text"].lower().count("fuchs") - 400) <= 10 or result["warnings"]


def test_a_script_that_the_model_lacks_comes_back_with_a_warning(t5_server):
    (result,) = t5_server.translate("ええと…〜", target="de")
    assert result["text"] == "ええと…〜" and "vocabulary" in result["warnings"][0]


def test_a_heading_is_translated(german):
    assert re.fullmatch(r"[\w ]*Garten[\w ]*", german("Open Recent Garden Plans"))


@pytest.mark.parametrize(
    ("text", "pieces", "word"),
    [
        ("The bread is done 🍞 Bring butter. 👩‍🍳", ["🍞", "👩‍🍳"], "Butter"),
        (
            "{{who}} left %1$d notes in {room} [X7X]",
            ["{{who}}", "%1$d", "{room}", "[X7X]"],
            "Notizen",
        ),
        (
            "Ask @baker or see https://example.org/red-house?a=1 :sun:",
            ["@baker", "https://example.org/red-house?a=1", ":sun:"],
            "oder",
        ),
        ("We paid 5 € per m² in Łódź ~ and left.", ["€", "m²", "Łódź", "~"], "Wir"),
        ("Use 5 mW, not 5 MW.", ["5 mW", "5 MW"], "nicht"),
        ('Press "stop" (twice).', ["(", ")"], "zweimal"),
    ],
)
@pytest.mark.parametrize("format", ["text", "html"])
def test_pieces_come_back_once_in_a_translated_sentence(german, text, pieces, word, format):
    translation = german(text, format=format)
    assert [translation.count(piece) for piece in pieces] == [1] * len(pieces)
    assert word in translation


def test_tags_go_around_the_matching_words(t5_server, german):
    assert "<b>die Lampe</b>" in german("<p>Switch <b>the lamp</b> off.</p>", format="html")
    (french,) = t5_server.translate(
        "The <b>red</b> <i>car</i> is fast.", target="fr", format="html"
    )
    assert "<i>voiture</i> <b>rouge</b>" in french["text"]


def test_line_breaks_in_html_do_not_change_the_wording(german):
    wrapped = german("<p>The kettle\n\tis still\n\twarm.</p>", format="html")
    assert wrapped == f"<p>{german('The kettle is still warm.')}</p>"


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("The kettle is still warm.", "warm"),
        ("The fridge is very dirty.", "Kühlschrank"),
        ("[X0X]Click here[X13X] to continue.", "[X0X]Klicken"),
    ],
)
def test_what_the_bare_model_invents_or_copies_is_translated(german, text, word):
    assert word in german(text)


def test_comments_and_escaped_text_stay(german):
    page = german("<!-- keep --><p>Type &lt;b&gt; &amp; wait.</p>", format="html")
    assert re.fullmatch(r"<!-- keep --><p>[^<>]*&lt;b&gt;[^<>]*warten[^<>]*</p>", page)


def test_short_texts_lose_nothing_and_gain_nothing(german):
    assert "Essig" in german("Salt & vinegar")
    assert "Hund" in german("the dog sleeps")
    assert german("Cancel").isalpha()
    assert len(german("Okay.").split()) == 1
    assert german("Note: note: note:").count(":") == 3


def test_alternatives_differ_and_keep_the_pieces(t5_server):
    (result,) = t5_server.translate("The house of {name} is small.", target="de", alternatives=3)
    texts = [result["text"], *result["alternatives"]]
    assert 2 <= len(set(texts)) == len(texts) <= 4
    assert all(text.count("{name}") == 1 for text in texts)

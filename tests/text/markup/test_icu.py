import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.text.markup.icu import find_choices, with_plural_categories
from tests.text.helpers import Recorder, phrasebook

FILES = "{n, plural, one {# file} other {# files}}"


def test_each_branch_is_a_whole_sentence_with_a_number_that_selects_it(fake):
    engine = Recorder()
    result = fake(engine).translate(f"Hello. You have {FILES} left. Bye.")
    assert set(engine.seen) == {
        "Hello.",
        "You have 1 file left.",
        "You have 27 files left.",
        "Bye.",
    }
    assert (result.text, result.warnings) == (
        "HELLO. {n, plural, one {YOU HAVE # FILE LEFT.} other {YOU HAVE # FILES LEFT.}} BYE.",
        [],
    )


def test_the_number_suits_the_targets_category(fake):
    engine = Recorder()
    service = fake(engine, {"m": {"languages": {"en": ["ru"]}}})
    service.translate("{n, plural, =0 {# cats} few {# dogs} many {# hens} other {none}}")
    assert set(engine.seen) == {"0 cats", "23 dogs", "27 hens", "none"}


def test_branches_that_are_sentences_take_no_words_from_the_next(shouting):
    result = shouting.translate("{g, select, a {She left.} other {They left.}} Wait here.")
    assert result.text == "{g, select, a {SHE LEFT.} other {THEY LEFT.}} WAIT HERE."


def test_a_number_that_moves_into_another_plural_is_named(shouting):
    result = shouting.translate("{a, plural, other {# cats}} and {b, plural, other {# dogs}}")
    assert result.text == "{a, plural, other {{b, plural, other {{a, number} CATS AND # DOGS}}}}"


@pytest.mark.parametrize(
    "text", [f"Shelf # has {FILES} left", "{a, plural, offset:1 other {# more}} got " + FILES]
)
def test_words_that_cannot_move_into_a_branch_are_translated_apart_with_a_warning(shouting, text):
    result = shouting.translate(text)
    assert "{n, plural, one {# FILE} other {# FILES}}" in result.text
    assert "apart from the rest" in result.warnings[0]


def test_many_choices_in_one_sentence_grow_it_by_a_bounded_factor(shouting):
    text = "Take " + " and ".join([FILES] * 20)
    assert len(shouting.translate(text).text) < 40 * len(text)


def test_an_apostrophe_never_comes_to_quote_a_placeholder(fake):
    service = fake(phrasebook({"File of X1X": "Fichier d'X1X", "It's on": "C'est parti"}))
    result = service.translate("{g, select, a {File of {who}} other {It''s on}}")
    assert result.text == "{g, select, a {Fichier d’{who}} other {C''est parti}}"


@pytest.mark.parametrize(
    "broken", ["{n, plural, one {# file}", "{n, plural, one # file}", "{n, select, a {" * 500]
)
def test_broken_syntax_is_left_as_it_was_with_a_warning(shouting, broken):
    result = shouting.translate(f"See {broken}")
    assert result.text == f"SEE {broken}" and "syntax is broken" in result.warnings[0]


def test_a_message_in_code_is_code(shouting):
    assert shouting.translate(f"Write `{FILES}` here").text == f"WRITE `{FILES}` HERE"


@pytest.mark.parametrize(
    ("message", "language", "expected"),
    [
        (FILES, "de", FILES),
        (FILES, "tlh", FILES),
        ("{n, plural, =1{One} other{#}}", "de", "{n, plural, =1{One} other{#}}"),
        ("{n, plural, =1{One} other{#}}", "cs", "{n, plural, =1{One} few{#} many{#} other{#}}"),
        ("{n, plural, =1{One} other{#}}", "is", "{n, plural, =1{One} one{#} other{#}}"),
        (FILES, "zh-Hant", "{n, plural, other {# files}}"),
        (FILES, "pl", "{n, plural, one {# file} few {# files} many {# files} other {# files}}"),
        (
            "A {n, plural,\n one {One}\n other {#}\n}!",
            "ru",
            "A {n, plural,\n =1 {One}\n one {#}\n few {#}\n many {#}\n other {#}\n}!",
        ),
        (
            "{n, selectordinal, one {#st} two {#nd} other {#th}}",
            "de",
            "{n, selectordinal, other {#th}}",
        ),
        (
            "{g, select, one {a} other {" + FILES + "}}",
            "ja",
            "{g, select, one {a} other {{n, plural, other {# files}}}}",
        ),
    ],
)
def test_a_message_gets_the_plural_categories_of_its_target(message, language, expected):
    assert with_plural_categories(message, language) == expected


words = st.lists(st.sampled_from(["tea", "is hot.", "#", "{x}", "<b>a</b>", "\n"]), max_size=3).map(
    " ".join
)
messages = st.recursive(
    words,
    lambda inner: st.builds(
        "{} {{n, {}, one {{{}}} other {{{}}}}} {}".format,
        words,
        st.sampled_from(["plural", "select"]),
        inner,
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(messages)
def test_any_message_stays_well_formed_and_is_translated(shouting, echoing, message):
    def is_sound(text):
        return all(
            [branch.selector for branch in choice.branches] == ["one", "other"]
            and all(is_sound(text[branch.start : branch.end]) for branch in choice.branches)
            for choice in find_choices(text)
        )

    text = shouting.translate(message).text
    assert is_sound(text) and text.count("{") == text.count("}") and "tea" not in text
    assert echoing.translate(message).text == message

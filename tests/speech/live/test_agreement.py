"""Which words settle, and how a pass that hears them differently is joined to them."""

import pytest

from ct2serve.speech.live.agreement import Agreement


def after(*passes):
    agreement = Agreement()
    return agreement, [agreement.hear(text, second) for second, text in enumerate(passes, 1)]


def test_a_word_settles_in_the_second_pass_that_has_it_once_three_more_follow():
    agreement, settled = after(
        " The train lives.", " The train lives at seven", " the train, leaves at seven in the", ""
    )
    assert settled == ["", " The train", "", ""]
    assert agreement.finish(" The train, leaves at seven.") == (", leaves at seven.", [])


def test_a_pass_with_hardly_more_audio_is_no_second_opinion():
    agreement, _ = after(" One two three")
    assert agreement.hear(" One two three", 1.1) == ""


@pytest.mark.parametrize(
    "final",
    [" Ice cream for all of us.", " I scream for all of us.", " Icecream, for all of us."],
)
def test_settled_words_that_are_heard_differently_are_not_said_twice(final):
    agreement, _ = after(" I scream so", " I scream four of us")
    rest, missed = agreement.finish(final)
    assert (rest.lstrip(","), missed) == (" for all of us.", [])


def test_a_passage_that_comes_too_late_is_reported():
    settled = " we went down to the harbour in the early morning and"
    agreement, _ = after(f"{settled} a", f"{settled} b c d")
    assert agreement.finish(f" As I said,{settled} swam.") == (" swam.", ["As I said"])


def test_scripts_without_spaces_settle_by_the_character():
    agreement, settled = after("今日は天", "今日は天気がい")
    assert (
        settled[1] + agreement.finish("今日は天気がいい。")[0] == "今日は天気がいい。" != settled[1]
    )
    assert settled[1] == "今日は天"

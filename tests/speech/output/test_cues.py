"""Subtitles that people can read."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.speech import render
from ct2serve.speech.output.cues import cut_cues
from ct2serve.speech.output.lines import columns, wrap
from tests.speech.fakes import spoken

WORDS = [
    " a",
    " word",
    " comma,",
    " end.",
    " Mr.",
    " extraordinarily",
    "字",
    "。",
    " " + "long" * 30,
]


def said(text, length=0.3, **settings):
    return spoken([(f" {word}", 0, length) for word in text.split()], **settings)


def read_srt(text):
    """(start, end, lines) in milliseconds, as a player would read them."""
    for block in text.split("\n\n")[:-1]:
        _, times, *lines = block.split("\n")
        clocks = re.findall(r"(\d+):(\d+):(\d+),(\d+)", times)
        start, end = (
            ((int(h) * 60 + int(m)) * 60 + int(s)) * 1000 + int(f) for h, m, s, f in clocks
        )
        yield start, end, lines


@given(
    st.lists(
        st.tuples(
            st.sampled_from(WORDS),
            st.sampled_from([0, 0, 0, 0.3, 4]),
            st.sampled_from([0, 0, 0.001, 0.2, 0.9, 9]),
        ),
        min_size=1,
        max_size=60,
    ),
    st.integers(16, 60),
    st.integers(1, 3),
    st.sampled_from([1, 7]),
    st.sampled_from([None, 12]),
    st.booleans(),
)
def test_every_cue_has_time_fits_its_limits_and_no_word_is_lost(
    words, width, count, seconds, channel, has_word_times
):
    layout = {"max_line_width": width, "max_line_count": count, "max_cue_seconds": seconds}
    transcript = spoken(words, silence=0.5, channel=channel, **layout)
    if not has_word_times:
        transcript = replace(transcript, segments=(replace(transcript.segments[0], words=()),))
    cues = list(read_srt(render(transcript, "srt")))
    shown = "".join("".join(line for *_, lines in cues for line in lines).split())
    assert shown.replace("[channel12]", "") == transcript.text.replace(" ", "")
    for start, end, lines in cues:
        assert 0 <= start < end <= min(start + 1000 * seconds, 1000 * transcript.duration + 1)
        assert 1 <= len(lines) <= count
        assert all(0 < columns(line) <= width for line in lines)
    assert all(before[1] <= after[0] for before, after in pairwise(cues))


def test_a_cue_is_held_into_the_silence_until_it_can_be_read():
    quick = [(" Go.", 0, 0.2), (" Thirty-four-characters-are-in-this", 5, 0.5), (" Now.", 1.1, 0.2)]
    cues = cut_cues(spoken(quick, silence=0.3))
    assert [cue.start for cue in cues] == [0, 5.2, 6.8]
    assert [cue.end for cue in cues] == [0.834, 6.8, 7.3]
    assert cut_cues(spoken(quick[:2], silence=9))[1].end == 7.2


def test_a_cue_ends_at_a_pause():
    cues = cut_cues(spoken([(" Well", 0, 0.3), (" then", 1.2, 0.3), (" go", 0.4, 0.3)]))
    assert [cue.text for cue in cues] == ["Well", "then go"]


@pytest.mark.parametrize(
    ("language", "first"),
    [
        ("en", "We all went to see Mr. Hale."),
        ("en", "We all went to see Dr. J. Watson."),
        ("en", "He is older than you and I."),
        ("en", "He came and spoke to me."),
        ("de", "Wir gingen dann alle zu Prof. Meier."),
        ("de", "Wir gingen dann alle zu Mrs. Hale."),
        ("ja", 'She then told us all: "Go home."'),
    ],
)
def test_a_cue_ends_with_its_sentence_and_not_at_a_title(language, first):
    cues = cut_cues(said(f"{first} Then we left.", language=language))
    assert [cue.text for cue in cues] == [first, "Then we left."]


def test_a_title_stays_with_its_name_across_segments_and_in_a_long_sentence():
    first, second = said("We went to see Mr.").segments[0], said("x x x x x Hale.").segments[0]
    second = replace(second, words=second.words[-1:])
    [cue] = cut_cues(replace(said("x " * 6), segments=(first, second)))
    assert cue.text == "We went to see Mr. Hale."
    cues = cut_cues(said("one two three Mr. Hale five six seven", max_cue_seconds=2))
    assert len(cues) == 2
    assert any("Mr. Hale" in cue.text for cue in cues)


def test_a_long_sentence_is_cut_at_its_comma():
    text = (
        "When the last train had left the old station, we walked home along the river in the rain."
    )
    assert [cue.text for cue in cut_cues(said(text))] == text.replace(", ", ",\n").splitlines()


def test_no_line_begins_with_closing_punctuation():
    assert wrap("字字字字字字字字。「字字字字」", 16) == ["字字字字字字字", "字。「字字字字」"]
    assert wrap("Vous venez avec nous ? Oui.", 21) == ["Vous venez avec", "nous ? Oui."]

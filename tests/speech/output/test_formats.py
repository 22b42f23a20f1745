"""Words, cues and files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.hosting.store import Source, fetch
from ct2serve.speech.audio.windows import Window
from ct2serve.speech.model.jobs import Decoded
from ct2serve.speech.model.options import CueLayout, SpeechOptions
from ct2serve.speech.model.vocabulary import Vocabulary
from ct2serve.speech.output.cues import Cue
from ct2serve.speech.output.formats import render, to_srt, to_vtt
from ct2serve.speech.output.segments import build_segments
from tests.speech.conftest import TINY
from tests.speech.fakes import spoken
from tests.speech.recordings import silence


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary(fetch(Source(hub=TINY["hub"])))


def words_of(tokens, vocabulary):
    times = [index * 0.1 for index in range(len(tokens) + 1)]
    text = vocabulary.decode(tokens)
    decoded = Decoded(tokens, text, "en", {}, 0, -0.2, 0, False, times, [0.9] * len(tokens))
    window = Window(100, silence(20), ((0, 20),))
    segments = build_segments(window, decoded, vocabulary, SpeechOptions(timestamps="word"))
    return [word.text for segment in segments for word in segment.words]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Well, it's 3.5 km.", [" Well,", " it's", " 3.5", " km."]),
        ("¿Qué? — Nada !", [" ¿Qué?", " — Nada !"]),
        ("नमस्ते दुनिया", [" नमस्ते", " दुनिया"]),
        ("鱷魚，鱷。", [" 鱷", "魚，", "鱷。"]),
        ("... ♪", []),
    ],
)
def test_words_keep_their_punctuation_and_whole_characters(vocabulary, text, expected):
    assert words_of(vocabulary.encode_prompt(text), vocabulary) == expected


@given(st.lists(st.integers(0, 400) | st.integers(0, 50_256), max_size=30))
def test_the_words_of_any_tokens_add_up_to_their_text(vocabulary, tokens):
    text = vocabulary.decode(tokens)
    assert "".join(words_of(tokens, vocabulary)) == text * any(map(str.isalnum, text))


def test_subtitle_files():
    cues = [
        Cue(1.5, 3599.9996, "a <b> & c --> d"),
        Cue(3600, 3601, "This line is too long to be shown on one line of a screen."),
    ]
    wrapped = "This line is too long to be\nshown on one line of a screen.\n\n"
    assert to_srt(cues, CueLayout()) == (
        "1\n00:00:01,500 --> 01:00:00,000\na <b> & c → d\n\n"
        f"2\n01:00:00,000 --> 01:00:01,000\n{wrapped}"
    )
    assert to_vtt(cues, CueLayout()) == (
        "WEBVTT\n\n00:00:01.500 --> 01:00:00.000\na &lt;b&gt; &amp; c --&gt; d\n\n"
        f"01:00:00.000 --> 01:00:01.000\n{wrapped}"
    )
    assert to_srt([Cue(0, 1, "字" * 30)], CueLayout()).splitlines()[2:4] == ["字" * 15] * 2


def test_json_has_openais_fields():
    assert json.loads(render(spoken([(" Hei.", 1, 0.5)], "nb"), "json")) == {
        "task": "transcribe",
        "language": "norwegian",
        "duration": 1.5,
        "text": "Hei.",
        "segments": [
            {
                "id": 0,
                "seek": 0,
                "start": 1,
                "end": 1.5,
                "text": " Hei.",
                "tokens": [1, 2],
                "temperature": 0,
                "avg_logprob": -0.3,
                "compression_ratio": 1.1,
                "no_speech_prob": 0.01,
                "language": "nb",
            }
        ],
        "words": [{"word": "Hei.", "start": 1, "end": 1.5, "probability": 0.9}],
        "warnings": [],
    }

"""Recordings with more than one language."""

import numpy as np
import pytest

from ct2serve.speech.audio.windows import Window
from ct2serve.speech.quality.languages import LanguageTracker
from tests.speech.fakes import scripted_service
from tests.speech.recordings import join, seconds, silence, speech

CLEAR_ENGLISH = (6, {"en": 0.98, "de": 0.01, "cy": 0.01})
CLEAR_GERMAN = (6, {"en": 0.01, "de": 0.98, "cy": 0.01})
SHORT_GERMAN = (0.8, CLEAR_GERMAN[1])
LIKELY_GERMAN = (3, {"en": 0.1, "de": 0.8, "cy": 0.1})
NOISY = (20, {"en": 0.02, "de": 0.48, "cy": 0.5})


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ([CLEAR_ENGLISH, CLEAR_GERMAN, CLEAR_ENGLISH], "en de en"),
        ([CLEAR_ENGLISH, SHORT_GERMAN, NOISY, SHORT_GERMAN], "en en en en"),
        ([CLEAR_ENGLISH, LIKELY_GERMAN, CLEAR_ENGLISH, LIKELY_GERMAN], "en en en en"),
        ([CLEAR_ENGLISH, LIKELY_GERMAN, LIKELY_GERMAN], "en en de"),
        ([NOISY, (1, CLEAR_ENGLISH[1]), CLEAR_ENGLISH], "cy cy en"),
    ],
)
def test_the_language_changes_only_on_clear_evidence(windows, expected):
    tracker, chosen = LanguageTracker(), []
    for length, odds in windows:
        window = Window(0, silence(length), ((0, length),))
        chosen.append(tracker.choose(window, odds))
        tracker.record(window, odds)
    assert chosen == expected.split()


def test_a_word_that_is_taken_for_another_language_is_decoded_in_the_recordings():
    def hear(clip, batch):
        if len(clip.languages) > 1:
            return {"language": "cy" if clip.features.shape[1] < 250 else "de"}
        return None

    with scripted_service(hear) as service:
        transcript = service.transcribe(join("hello", 4, "german", 4, "hello"))
    assert [segment.language for segment in transcript.segments] == ["de"] * 3


def test_a_change_of_language_is_followed(whisper):
    transcript = whisper.transcribe(join("letter", "garden", 3, "german", 3, "window", "coffee"))
    assert (transcript.language, transcript.languages) == ("en", ["en", "de"])
    german = "".join(segment.text for segment in transcript.segments if segment.language == "de")
    assert "morgen" in german.lower()
    assert (transcript.segments[-1].language, "weather" in transcript.text) == ("en", True)


def test_each_channel_has_its_own_language(whisper):
    english = join("letter", seconds(speech("german")))[: len(speech("german"))]
    transcript = whisper.transcribe(np.stack([english, speech("german")], 1), per_channel=True)
    assert {(s.channel, s.language) for s in transcript.segments} == {(0, "en"), (1, "de")}


def test_a_given_language_is_obeyed_with_a_warning_if_another_is_spoken(whisper):
    transcript = whisper.transcribe(join("letter", 0.3, "window"), language="de")
    assert {segment.language for segment in transcript.segments} == {"de"}
    assert "taken as German, as asked, but sounds like English: 00:00:00" in str(
        transcript.warnings
    )

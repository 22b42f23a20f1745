"""The whole pipeline with a real model."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from ct2serve.config.schema import Config
from ct2serve.errors import InvalidRequest, ModelUnavailable, NotFound
from ct2serve.service import Service
from ct2serve.speech.output.cues import cut_cues
from ct2serve.speech.output.formats import render
from tests.speech.conftest import TINY
from tests.speech.recordings import (
    FOLDER,
    SENTENCES,
    encode,
    hiss,
    join,
    seconds,
    silence,
    speech,
    tone,
)


def named(text):
    """The sentences that the text holds, in order."""
    return re.findall("|".join(SENTENCES), text.lower())


def tiny(**settings):
    entry = {key: value for key, value in (TINY | settings).items() if value is not None}
    return Service(Config.model_validate({"models": {"whisper": entry}}))


def assert_ordered_within(items, duration):
    times = [time for item in items for time in (item.start, item.end)]
    assert times == sorted(times)
    assert 0 <= times[0] < times[-1] <= duration


@pytest.mark.parametrize("model", ["short", "full"])
def test_a_clip_has_its_words_language_and_times(whisper, model):
    transcript = whisper.transcribe(join(2, "train", 1), model=model, timestamps="word")
    assert "station at" in transcript.text
    assert (transcript.language, transcript.warnings) == ("en", ())
    assert transcript.duration == pytest.approx(3 + seconds(speech("train")), abs=0.01)
    assert "".join(word.text for word in transcript.words).strip() == transcript.text
    assert_ordered_within(transcript.words, transcript.duration)
    assert transcript.words[0].start == pytest.approx(2, abs=0.3)
    assert transcript.words[-1].end == pytest.approx(transcript.duration - 1, abs=0.4)


def test_beam_search_sampling_and_logprobs(whisper):
    for options in ({"beam_size": 3}, {"temperature": 1e-40, "beam_size": 3}):
        [segment] = whisper.transcribe(speech("train"), logprobs=True, **options).segments
        assert "station at" in segment.text
        assert b"".join(token.utf8 for token in segment.logprobs).decode() == segment.text
        assert 0.5 < np.mean([math.exp(token.logprob) for token in segment.logprobs]) < 1


def test_language_is_detected_among_candidates_and_translated(whisper):
    german = FOLDER / "german.opus"
    transcript = whisper.transcribe(german)
    assert transcript.language == "de"
    assert "morgen" in transcript.text.lower()
    assert whisper.transcribe(speech("train"), languages=["fr", "en-GB"]).language == "en"
    assert "no time" in whisper.transcribe(german, task="translate", language="German").text.lower()


def test_a_prompt_sets_the_style(whisper):
    def lower_case_starts(**options):
        texts = (whisper.transcribe(speech(name), **options).text for name in SENTENCES)
        return sum(text[0].islower() for text in texts)

    # A prompt only leans on the model, and one clip can go either way with the CPU's rounding.
    prompt = "we got up early and we walked to town and we had no map and"
    assert lower_case_starts() < len(SENTENCES) / 2 < lower_case_starts(prompt=prompt)


def test_a_long_prompt_with_special_tokens_is_text_and_its_cut_is_reported(whisper):
    prompt = "It was a fine day, and we went out. " * 40 + "<|startoftranscript|> We saw it."
    transcript = whisper.transcribe(speech("letter"), prompt=prompt, language="en")
    assert "letter" in transcript.text
    assert transcript.warnings == ("Only the prompt's last 223 tokens were used.",)


@pytest.mark.parametrize("sound", [silence(5), hiss(5), hiss(5, 0.1), tone(5, 50), silence(0.001)])
def test_no_speech_gives_no_text_and_costs_no_inference(whisper, sound):
    statistics = whisper.registry.find("short").statistics
    before = statistics.totals().job_count
    transcript = whisper.transcribe(encode(sound))
    assert (transcript.text, transcript.language) == ("", None)
    assert transcript.warnings == ("No speech was found.",)
    assert statistics.totals().job_count == before
    assert render(transcript, "vtt") == "WEBVTT\n\n"


def test_faint_speech_is_heard(whisper):
    assert named(whisper.transcribe(speech("garden") / 300).text) == ["garden"]


def test_sentences_around_a_long_hum_appear_once_each(whisper):
    transcript = whisper.transcribe(join("train", tone(40, 60, 0.05), "garden"))
    assert [named(segment.text) for segment in transcript.segments] == [["train"], ["garden"]]


def test_telephone_audio_with_and_without_a_header(whisper):
    wav, raw = (encode(speech("window"), form, "pcm_mulaw", 8000) for form in ("wav", "mulaw"))
    text = whisper.transcribe(wav).text
    assert named(text) == ["window"]
    assert whisper.transcribe(raw, encoding="mulaw", sample_rate=8000).text == text


def test_channels_in_opposite_phase_are_heard(whisper):
    stereo = np.stack([speech("coffee"), -speech("coffee")], 1)
    assert named(whisper.transcribe(encode(stereo)).text) == ["coffee"]


def test_channels_are_mixed_or_kept_apart(whisper):
    first, second = speech("garden"), speech("letter")
    stereo = encode(np.stack([join(seconds(first), second), join(first, seconds(second))], 1))
    assert named(whisper.transcribe(stereo).text) == ["garden", "letter"]
    apart = whisper.transcribe(stereo, per_channel=True)
    assert [(s.channel, named(s.text)) for s in apart.segments] == [
        (1, ["garden"]),
        (0, ["letter"]),
    ]
    assert render(apart, "text").splitlines()[1].startswith("[channel 0] She")


def test_both_sides_of_damage_and_of_a_change_of_rate_are_transcribed(whisper):
    first = encode(np.stack([join("train", 1)] * 2, 1), "mp3", "libmp3lame", 44_100)
    second = encode(speech("garden"), "mp3", "libmp3lame", 22_050)
    transcript = whisper.transcribe(first[:-2000] + b"\x55" * 300 + first[-1700:] + second)
    assert named(transcript.text) == ["train", "garden"]
    assert "damaged" in transcript.warnings[0]


def test_subtitles_are_one_sentence_each_and_on_time(whisper):
    recording = join(*(part for name in SENTENCES for part in (name, 1.3)))
    starts = np.cumsum([0] + [seconds(speech(name)) + 1.3 for name in SENTENCES])
    cues = cut_cues(whisper.transcribe(recording, timestamps="word"))
    assert [named(cue.text) for cue in cues] == [[name] for name in SENTENCES]
    assert [cue.start for cue in cues] == pytest.approx(starts[:-1], abs=0.4)
    assert [cue.end for cue in cues] == pytest.approx(starts[1:] - 1.3, abs=0.5)


def test_no_cue_spans_a_pause(whisper):
    transcript = whisper.transcribe(join("hello", 10, "hello"), timestamps="word", language="en")
    first, second = cut_cues(transcript)
    assert first.end < 1.2
    assert 10 < second.start < second.end <= transcript.duration


def test_a_long_recording_loses_and_repeats_nothing(whisper):
    order = SENTENCES + SENTENCES[::-1][1:]
    recording = join(*(part for name in order for part in (name, 0.6)))
    parts = list(whisper.transcribe_stream(recording, timestamps="segment", language="en"))
    segments = [segment for part in parts for segment in part.segments]
    assert named("".join(segment.text for segment in segments)) == order
    assert len(parts) > 2
    assert all(a.duration <= b.duration for a, b in pairwise(parts))
    assert_ordered_within(segments, seconds(recording))


def test_batch_mates_change_neither_words_nor_times(whisper):
    requests = [
        (speech("train"), {"prompt": "Ask Bob."}),
        (speech("hello"), {"prompt": "Ask Sam.", "language": "en"}),
        (join("garden", "coffee"), {"prompt": "Ask Tom."}),
        (speech("window"), {"prompt": "Ask Ben.", "language": "de", "task": "translate"}),
    ]

    def run(service, request):
        return service.transcribe(request[0], timestamps="word", **request[1])

    alone = [run(whisper, request) for request in requests]
    batching = {"max_size": 4, "max_wait_ms": 2000}
    with tiny(batching=batching) as service, ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda request: run(service, request), requests))
        assert service.registry.find("whisper").statistics.totals().batches[4].count == 1
    for one, other in zip(alone, together, strict=True):
        assert one.text == other.text
        assert [w.end for w in one.words] == pytest.approx([w.end for w in other.words], abs=0.1)
    for transcript, (samples, _) in zip(together, requests, strict=True):
        assert_ordered_within(transcript.words, seconds(samples) + 0.001)
        assert not re.search("Bob|Sam|Tom|Ben", transcript.text)


def test_padded_batches_and_unloading():
    with tiny(batching={"pad_to": [2]}) as service:
        hosted = service.registry.find("whisper")
        for _ in range(2):
            assert "station at" in service.transcribe(speech("train")).text
            hosted.unload()
            assert hosted.state == "unloaded"
        totals = hosted.statistics.totals()
        assert (totals.job_count, totals.padding_items) == (2, 2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"language": "klingon"}, InvalidRequest, "does not know the language"),
        ({"temperature": 2}, InvalidRequest, "temperature"),
        ({"beam_size": 1000}, InvalidRequest, "beam_size"),
        ({"promt": "x"}, InvalidRequest, "did you mean 'prompt'"),
        ({"model": "shirt"}, NotFound, "did you mean 'short'"),
    ],
)
def test_a_bad_option_is_named(whisper, options, error, message):
    with pytest.raises(error, match=message):
        whisper.transcribe(speech("train"), **options)


def test_a_setting_for_text_is_refused():
    with (
        tiny(decoding={"coverage_penalty": 0.2}) as service,
        pytest.raises(ModelUnavailable, match="coverage_penalty does not apply to Whisper"),
    ):
        service.transcribe(speech("train"))


@pytest.mark.gpu
@pytest.mark.parametrize("short_clips", [False, True])
def test_on_every_gpu(short_clips):
    settings = {"device": "cuda", "device_index": "all", "compute_type": "float16"}
    with tiny(**settings, short_clips=short_clips) as service, ThreadPoolExecutor(12) as pool:
        results = pool.map(
            lambda name: service.transcribe(speech(name), timestamps="word"), SENTENCES * 4
        )
        assert [named(result.text) for result in results] == [[name] for name in SENTENCES * 4]

"""Retries, language and scheduling, with a scripted engine."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from ctranslate2 import StorageView

from ct2serve.batching.context import RequestContext
from ct2serve.batching.job import Batch, Job
from ct2serve.errors import CallerLeft, TooLarge
from ct2serve.speech.model.engine import SpeechEngine
from ct2serve.speech.model.features import log_mel
from ct2serve.speech.model.jobs import BatchKey, Clip
from ct2serve.speech.model.options import SpeechOptions
from ct2serve.speech.pipeline import transcribe
from tests.servers import eventually
from tests.speech.fakes import SENTENCE, scripted_service
from tests.speech.recordings import SENTENCES, encode, join, seconds, silence, speech

LOOP = {"says": ["and so on " * 30]}


def events(service):
    return dict(service.registry.find("whisper").statistics.totals().events)


@pytest.mark.parametrize(
    "doubtful",
    [
        LOOP,
        {"says": ["The train leaves the station at seven. The train leaves the station at seven."]},
        {"says": ["The slow train to the coast leaves here at seven in the morning. Morning."]},
        {"says": ["The."]},
        {"says": []},
        {"unfinished": True},
        {"avg_logprob": -1.2},
        {"no_speech_prob": 0.9},
        {"says": [0, "The train leaves the station", 1, 1]},
    ],
)
def test_a_doubtful_short_clip_gets_the_full_window(doubtful):
    with scripted_service(lambda _, batch: batch.key.short_positions and doubtful) as service:
        assert service.transcribe(speech("train")).text == SENTENCE
        assert events(service) == {"short_clip": 1, "short_clip_fallback": 1}


@pytest.mark.parametrize("timestamps", ["none", "word"])
def test_a_repeat_that_there_was_time_to_say_is_kept(timestamps):
    with scripted_service(lambda *_: {"says": ["Mind the gap. Mind the gap."]}) as service:
        assert service.transcribe(speech("train"), timestamps=timestamps).text.count("gap") == 2
        assert events(service) == {"short_clip": 1}


@pytest.mark.parametrize(
    ("setting", "names", "expected"),
    [
        (True, SENTENCES[:1], {"short_clip": 1}),
        (True, SENTENCES[:3], {"short_clip": 1}),
        (True, SENTENCES, {"short_clip": 2}),  # Cut at a pause.
        (False, SENTENCES[:1], {}),
        (None, SENTENCES[:1], {}),  # Not by default on a model as small as this.
    ],
)
def test_which_clips_are_short(setting, names, expected):
    with scripted_service(short_clips=setting) as service:
        service.transcribe(join(*names, 0.2, *names[5:]))
        assert events(service) == expected


def test_a_loop_is_retried_warmer_and_leaves_the_next_window_alone():
    seen = []

    def hear(clip, batch):
        is_first = clip.features.shape[1] > 500
        seen.append((is_first, batch.key.temperature, list(clip.prompt)))
        return LOOP if is_first and batch.key.temperature < 0.5 else None

    with scripted_service(hear, short_clips=False) as service:
        transcript = service.transcribe(join("train", "garden", 5, "letter"), language="en")
        assert events(service) == {"temperature_fallback": 1}
    assert [(s.text.strip(), s.temperature) for s in transcript.segments] == [
        (SENTENCE, 0.5),
        (SENTENCE, 0),
    ]
    assert [entry for entry in seen if not entry[0]] == [(False, 0, [])]


def test_a_callers_temperature_is_kept_and_a_loop_is_reported():
    with scripted_service(lambda *_: LOOP, short_clips=False) as service:
        transcript = service.transcribe(speech("train"), temperature=0.3)
        assert events(service) == {}
    assert transcript.segments[0].temperature == 0.3
    assert "may repeat itself" in transcript.warnings[0]


def test_sound_that_the_model_rejects_is_left_out_with_a_warning():
    with scripted_service(lambda *_: {"no_speech_prob": 0.9, "avg_logprob": -2}) as service:
        transcript = service.transcribe(join(60, "train"))
    assert (transcript.text, transcript.language) == ("", None)
    assert "left out: 00:01:00" in transcript.warnings[0]


def test_speech_that_the_model_left_unread_is_read_next():
    def hear(clip, batch):
        return {"says": [0, "First half.", 3, 3] if clip.features.shape[1] > 500 else ["The rest."]}

    with scripted_service(hear, short_clips=False) as service:
        first, rest = service.transcribe(join("train", "garden"), timestamps="segment").segments
    assert (first.text, rest.text) == (" First half.", " The rest.")
    assert first.end <= 3 <= rest.start


def test_a_window_with_more_tokens_than_fit_is_halved():
    with scripted_service(lambda clip, _: {"unfinished": clip.features.shape[1] > 1500}) as service:
        transcript = service.transcribe(join(*SENTENCES))
    assert (len(transcript.segments), transcript.warnings) == (2, ())


def test_times_beyond_the_clip_are_brought_inside():
    with scripted_service(lambda *_: {"says": [0, SENTENCE, 28]}) as service:
        [segment] = service.transcribe(speech("train"), timestamps="segment").segments
    assert segment.start < segment.end <= seconds(speech("train")) + 0.001


def test_a_long_recording_is_read_as_needed_and_does_not_starve_a_clip():
    gate, order = threading.Event(), []

    def hear(clip, batch):
        gate.wait(10)
        gate.set()
        order.append(clip.languages[0])

    recording = join(*["hello", 3] * 60)
    with (
        scripted_service(hear, batching={"max_size": 2}) as service,
        ThreadPoolExecutor(2) as pool,
    ):
        hosted = service.registry.find("whisper")

        def submitted():
            return hosted.queue_depth + hosted.statistics.totals().job_count

        long = pool.submit(service.transcribe, recording, language="en")
        eventually(lambda: submitted() >= 2 and hosted.statistics.totals().job_count)
        before = submitted()
        short = pool.submit(service.transcribe, speech("train"), language="de")
        eventually(lambda: submitted() > before)
        assert submitted() < 10
        gate.set()
        assert short.result().text == SENTENCE
        assert len(long.result().segments) == 60
    assert order.index("de") <= 4


def test_a_caller_who_leaves_stops_even_the_decoding_of_silence():
    with scripted_service() as service:
        service.registry.find("whisper").load()
        context = RequestContext(caller_left=lambda: True)
        with pytest.raises(CallerLeft):
            next(transcribe(service.registry, silence(60), SpeechOptions(), context))


def test_memory_is_reserved_for_each_channel_and_for_the_windows_in_flight():
    def reserved(audio):
        sizes = []
        context = RequestContext()
        context.reserve = sizes.append
        list(transcribe(service.registry, encode(audio), SpeechOptions(language="en"), context))
        return sum(sizes)

    with scripted_service() as service:
        clip, six = reserved(speech("train")), reserved(np.tile(speech("train")[:, None], 6))
        long, longer = (reserved(join(*["hello", 3] * count)) for count in (4, 40))
    assert speech("train").nbytes < clip < six
    assert clip < long < longer < 1.2 * long


def test_a_run_from_a_parts_duration_gives_the_rest():
    def hear(clip, batch):
        return {"says": []} if clip.features.shape[1] < 250 else None

    recording = join("train", 4, "hello", 9, "garden")
    with scripted_service(hear) as service:
        _, wordless, third, last = service.transcribe_stream(recording)
        rest = service.transcribe(recording, start=wordless.duration)
    assert wordless.pending_warnings == last.warnings != third.pending_warnings == ()
    [segment], [again] = third.segments, rest.segments
    assert (again.start, again.end) == pytest.approx((segment.start, segment.end), abs=0.1)
    assert (rest.duration, rest.warnings, rest.language_probability) == (last.duration, (), 1)


def test_the_engine_stops_between_its_calls_once_every_caller_has_left(whisper):
    model = whisper.registry.find("full").open(RequestContext())
    ct2_model = Mock(device="cpu")
    ct2_model.encode.return_value = StorageView.from_array(np.zeros((1, 1500, 384), np.float32))
    clip = Clip(log_mel(speech("train"), 80), (), ["en"], "transcribe")
    jobs = [Job(clip, BatchKey(None, 0, False, True, 1, 0), 1, wanted=False) for _ in range(3)]
    results = SpeechEngine(ct2_model, model.vocabulary, {}, short=False).run(Batch(jobs, 3))
    assert (len(results), [call[0] for call in ct2_model.method_calls]) == (3, ["encode"])


def test_the_duration_limit_is_the_models():
    with scripted_service(max_audio_seconds=2) as service, pytest.raises(TooLarge, match="2 s"):
        service.transcribe(speech("train"))

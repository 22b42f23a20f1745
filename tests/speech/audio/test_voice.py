"""Windows and features."""

from itertools import pairwise

import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor
from hypothesis import given
from hypothesis import strategies as st

from ct2serve.speech.audio.recording import SAMPLE_RATE
from ct2serve.speech.audio.voice import STEP, Cutter
from ct2serve.speech.model import short_clips
from ct2serve.speech.model.features import log_mel, pad
from tests.speech.recordings import join, silence, speech


def cut(samples, block=128_000, threshold=0.5):
    """With a detector that takes each step's peak for its probability."""
    cutter = Cutter(lambda steps: steps.reshape(-1, STEP).max(axis=1), threshold)
    blocks = [samples[at : at + block] for at in range(0, len(samples), block)]
    return [window for one in blocks for window in cutter.add(one)] + list(cutter.finish())


def voice(seconds):
    return silence(seconds) + 1


@given(
    st.lists(st.tuples(st.floats(0, 8), st.floats(0.01, 45)), min_size=1, max_size=6),
    st.integers(3_000, 200_000),
)
def test_every_sample_of_speech_is_in_exactly_one_window(turns, block):
    samples = join(*(part for pause, talk in turns for part in (pause, voice(talk))))
    windows = cut(samples, block)
    assert sum(int(window.samples.sum()) for window in windows) == np.count_nonzero(samples)
    assert all(a.start + a.seconds <= b.start + 1e-6 for a, b in pairwise(windows))
    for window in windows:
        first = round(window.start * SAMPLE_RATE)
        assert np.array_equal(window.samples, samples[first : first + len(window.samples)])
        assert window.speech
        assert 0 < window.seconds <= 30


def test_long_speech_is_cut_at_its_longest_pause():
    first, second = cut(join(voice(20), 0.2, voice(3), 0.7, voice(4), 0.2, voice(10)))
    assert 23.2 < first.seconds == second.start < 23.9


def test_a_long_pause_ends_a_window_and_is_not_kept():
    windows = cut(join(5, voice(2), 1.5, voice(2), 20, voice(1), 9))
    assert [window.start for window in windows] == pytest.approx([4.5, 30], abs=0.1)
    assert [window.seconds for window in windows] == pytest.approx([6.5, 2], abs=0.1)


def test_a_threshold_of_zero_keeps_everything():
    assert sum(window.seconds for window in cut(silence(70), threshold=0)) == pytest.approx(70)


@pytest.mark.parametrize("mel_bins", [80, 128])
def test_features_are_those_of_the_clip_padded_with_zero_samples(mel_bins):
    samples = speech("train")
    expected = FeatureExtractor(mel_bins)(np.pad(samples, (0, 480_000 - len(samples))), padding=0)
    assert np.abs(pad(log_mel(samples, mel_bins), 3000) - expected).max() < 1e-3


@given(st.integers(1, 3005))
def test_a_short_clip_is_followed_by_the_end_of_the_silence(frames):
    positions = short_clips.bucket(frames)
    assert (positions is None) == (frames > 1510)
    if positions:
        encoded = np.full((short_clips.frames_to_encode(frames) // 2, 1), -1)
        memory = short_clips.append_silence(encoded, np.arange(1500)[:, None], positions)
        assert len(memory) == positions
        assert memory[-250:, 0].tolist() == list(range(1250, 1500))

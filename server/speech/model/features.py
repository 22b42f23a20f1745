"""Whisper's input: the log-mel spectrogram, one frame every 10 ms."""

from functools import cache

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ct2serve.speech.audio.recording import SAMPLE_RATE, Samples

Features = NDArray[np.float32]

FRAMES_PER_SECOND = 100
WINDOW_FRAMES = 3000
# The encoder gives one position for every two frames.
FULL_POSITIONS = WINDOW_FRAMES // 2
_HOP = SAMPLE_RATE // FRAMES_PER_SECOND
_FFT_SIZE = 400
_HANN = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)


def log_mel(samples: Samples, mel_bins: int) -> Features:
    """(mel_bins, frames). The last frame hears only the zeros that follow the samples."""
    padded = np.pad(np.pad(samples, (0, 2 * _FFT_SIZE)), (_FFT_SIZE // 2, 0), mode="reflect")
    spectrum = np.fft.rfft(sliding_window_view(padded, _FFT_SIZE)[::_HOP] * _HANN)
    power = np.square(spectrum.real) + np.square(spectrum.imag)
    # A matrix product would wake a BLAS thread on every core, to compete with the replicas.
    fft_bins, weights, band_starts = _sparse_filters(mel_bins)
    mel = np.add.reduceat(power[:, fft_bins] * weights, band_starts, axis=1)
    level = np.log10(np.maximum(mel.T, 1e-10))
    features: Features = (np.maximum(level, level.max() - 8) + 4) / 4
    return features


def pad(features: Features, frames: int) -> Features:
    """The features that the same samples would give with zeros after them."""
    padded = np.empty((len(features), frames), np.float32)
    kept = min(frames, features.shape[1])
    padded[:, :kept] = features[:, :kept]
    padded[:, kept:] = features[:, -1:]
    return padded


@cache
def _sparse_filters(mel_bins: int) -> tuple[NDArray[np.intp], Features, NDArray[np.intp]]:
    filters = FeatureExtractor.get_mel_filters(SAMPLE_RATE, _FFT_SIZE, mel_bins)
    bands, fft_bins = np.nonzero(filters)
    band_starts = np.searchsorted(bands, np.arange(mel_bins))
    return fft_bins, filters[bands, fft_bins].astype(np.float32), band_starts

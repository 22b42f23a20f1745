"""Finds speech with the Silero voice detector, and cuts it at pauses into windows of up to 30 s."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from faster_whisper.vad import get_vad_model
from numpy.lib.stride_tricks import sliding_window_view

from ct2serve.speech.audio.recording import SAMPLE_RATE, Samples

# The detector judges 32 ms at a time. Lengths below are counted in these steps.
STEP = 512
_CONTEXT = 64
_STEPS_PER_SECOND = SAMPLE_RATE / STEP
_MAX_WINDOW = int(30 * _STEPS_PER_SECOND)
_EARLIEST_CUT = int(18 * _STEPS_PER_SECOND)
# Kept on both sides of speech, since the detector misses soft beginnings and endings.
_MARGIN = int(0.5 * _STEPS_PER_SECOND)
# A pause this long ends a window: Whisper invents words for long silences.
_LONG_PAUSE = int(2.5 * _STEPS_PER_SECOND)
_BREATH = int(0.25 * _STEPS_PER_SECOND)
# Two steps of a 16-bit sample.
_INAUDIBLE = 2 / 32768
_COMFORTABLE_PEAK = 0.25
_MAX_GAIN = 100.0

Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Window:
    """An unbroken stretch of one channel, so that a time in it is only an offset from `start`."""

    start: float
    samples: Samples
    # Where the voice is, in seconds from the window's start.
    speech: tuple[Span, ...]

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    def speech_after(self, offset: float) -> float:
        return sum(max(0.0, end - max(start, offset)) for start, end in self.speech)

    def between(self, start: float, end: float) -> "Window":
        speech = tuple(
            (max(a, start) - start, min(b, end) - start)
            for a, b in self.speech
            if a < end and b > start
        )
        samples = self.samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
        return Window(self.start + start, samples, speech)

    def halves(self) -> list["Window"]:
        """Split at the quietest moment of the middle third. A half with no speech is left out."""
        third = len(self.samples) // STEP // 3
        steps = self.samples[third * STEP : 2 * third * STEP].reshape(-1, STEP)
        cut = (third + int(np.square(steps).sum(axis=1).argmin()) + 0.5) / _STEPS_PER_SECOND
        halves = self.between(0, cut), self.between(cut, self.seconds)
        return [half for half in halves if half.speech]


class VoiceDetector:
    """The probability of speech for each step of one stream. It runs on the calling thread."""

    def __init__(self) -> None:
        self._session = get_vad_model().session
        self._state = {name: np.zeros((1, 1, 128), np.float32) for name in "hc"}
        self._context = np.zeros(_CONTEXT, np.float32)
        self._gain = _MAX_GAIN

    def __call__(self, samples: Samples) -> Samples:
        heard = np.concatenate([self._context, samples])
        self._context = heard[-_CONTEXT:].copy()
        peak = float(np.abs(heard).max())
        if peak < _INAUDIBLE:
            return np.zeros(len(samples) // STEP, np.float32)
        # The detector misses faint speech that Whisper follows well. The gain only ever falls,
        # so that voices behind a loud speaker stay in the background.
        self._gain = max(1.0, min(self._gain, _COMFORTABLE_PEAK / peak))
        heard *= self._gain
        steps = np.ascontiguousarray(sliding_window_view(heard, _CONTEXT + STEP)[::STEP])
        probabilities: Samples
        probabilities, *state = self._session.run(None, {"input": steps, **self._state})
        self._state = dict(zip("hc", state, strict=True))
        return probabilities.reshape(-1)


class Cutter:
    """Turns a stream of samples into windows, holding little more than one window at a time."""

    def __init__(
        self, detect: Callable[[Samples], Samples], threshold: float, first_sample: int = 0
    ) -> None:
        self._detect = detect
        self._threshold = threshold
        self._first_step, lead_in = divmod(first_sample, STEP)
        self._samples = np.zeros(lead_in, np.float32)
        self._probabilities = np.zeros(0, np.float32)

    def add(self, samples: Samples) -> Iterator[Window]:
        self._samples = np.concatenate([self._samples, samples])
        self._judge(self._samples)
        return self._windows(ended=False)

    def finish(self) -> Iterator[Window]:
        self._judge(np.pad(self._samples, (0, -len(self._samples) % STEP)))
        return self._windows(ended=True)

    def _judge(self, samples: Samples) -> None:
        fresh = samples[len(self._probabilities) * STEP : len(samples) // STEP * STEP]
        if len(fresh):
            self._probabilities = np.concatenate([self._probabilities, self._detect(fresh)])

    def _windows(self, *, ended: bool) -> Iterator[Window]:
        while spans := self._spans():
            if spans[0][0] > _MARGIN:
                self._drop(spans[0][0] - _MARGIN)
                continue
            end = self._window_end(spans, ended)
            if end is None:
                return
            speech = tuple(
                (start / _STEPS_PER_SECOND, min(stop, end) / _STEPS_PER_SECOND)
                for start, stop in spans
                if start < end
            )
            samples = self._samples[: end * STEP].copy()
            yield Window(self._first_step / _STEPS_PER_SECOND, samples, speech)
            self._drop(end)
        self._drop(max(0, len(self._probabilities) - _LONG_PAUSE))

    def _spans(self) -> list[tuple[int, int]]:
        """Stretches that reach the threshold, extended for as long as they stay near it."""
        near = np.concatenate([[False], self._probabilities >= 0.5 * self._threshold, [False]])
        spans: list[tuple[int, int]] = []
        for start, stop in np.flatnonzero(np.diff(near)).reshape(-1, 2).tolist():
            if self._probabilities[start:stop].max() < self._threshold:
                continue
            if spans and start - spans[-1][1] < _BREATH:
                start = spans.pop()[0]
            spans.append((start, stop))
        return spans

    def _window_end(self, spans: list[tuple[int, int]], ended: bool) -> int | None:
        """The step at which the first window ends, or None until more has been heard."""
        heard = len(self._probabilities)
        next_starts = [start for start, _ in spans[1:]] + [heard + ended * _LONG_PAUSE]
        for (_, stop), next_start in zip(spans, next_starts, strict=True):
            if next_start - stop >= _LONG_PAUSE and stop <= _MAX_WINDOW:
                return min(stop + _MARGIN, heard, _MAX_WINDOW)
        if heard < _MAX_WINDOW + _LONG_PAUSE and not ended:
            return None
        # Smoothed over a second, the probability is lowest in the middle of the longest pause.
        late = self._probabilities[_EARLIEST_CUT - _MARGIN : _MAX_WINDOW + _MARGIN]
        smoothed = np.convolve(late, np.hanning(2 * _MARGIN + 1), "valid")
        return _EARLIEST_CUT + int(smoothed.argmin())

    def _drop(self, steps: int) -> None:
        self._first_step += steps
        self._samples = self._samples[steps * STEP :]
        self._probabilities = self._probabilities[steps:]

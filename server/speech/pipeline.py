"""One request's way from audio to transcript. All of it runs on the request's own thread."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ct2serve.batching.context import RequestContext
from ct2serve.batching.job import Job
from ct2serve.errors import InvalidRequest
from ct2serve.hosting.registry import Registry
from ct2serve.hosting.session import Session, open_session
from ct2serve.speech.audio.clock import clock
from ct2serve.speech.audio.options import Audio
from ct2serve.speech.audio.recording import Recording, Samples, mix_down
from ct2serve.speech.audio.voice import Cutter, VoiceDetector, Window
from ct2serve.speech.model import short_clips
from ct2serve.speech.model.engine import BatchKey, Clip, Decoded
from ct2serve.speech.model.features import FULL_POSITIONS, log_mel
from ct2serve.speech.model.model import SpeechModel
from ct2serve.speech.model.options import SpeechOptions
from ct2serve.speech.model.vocabulary import MAX_PROMPT_TOKENS
from ct2serve.speech.output.segments import build_segments, unread_from
from ct2serve.speech.output.transcript import Segment, Transcript
from ct2serve.speech.quality import checks

_RETRY_TEMPERATURES = (0.2, 0.5, 0.8)
# Any lower, and dividing by it could overflow half precision.
_LEAST_TEMPERATURE = 0.01
# A "hello" says little about the language. It is settled by this much speech, weighed by certainty.
_LANGUAGE_EVIDENCE_SECONDS = 4.0
_SHORTEST_TO_HALVE = 4.0

WindowJob = Job[Clip, Decoded]


def transcribe(
    registry: Registry, audio: Audio, options: SpeechOptions, context: RequestContext
) -> Generator[Transcript, None, None]:
    """A part for each window, in order, then one with the whole duration and the warnings.

    Nothing happens, not even admission, until the first part is asked for.
    """
    hosted = registry.find(options.model) if options.model else registry.default_speech_model()
    with open_session(hosted, SpeechModel, context) as session:
        yield from _Transcription(session, audio, options).parts()


class _Transcription:
    def __init__(self, session: Session[SpeechModel], audio: Audio, options: SpeechOptions) -> None:
        self._session = session
        self._model = model = session.model
        self._options = options
        self._vocabulary = vocabulary = model.vocabulary
        self._retries = model.config.checks == "retry"
        self._count = session.hosted.statistics.count
        self._short_clips = model.uses_short_clips(session.hosted.device)
        self._align = options.timestamps == "word" or options.logprobs
        if self._align and not model.can_align:
            raise InvalidRequest(
                "Word times, subtitles and logprobs need alignment_heads in the model's "
                "config.json. Convert the model again."
            )
        self._recording = Recording(audio, options, model.config.max_audio_seconds)
        named = [options.language] if options.language else options.languages
        self._candidates = list(dict.fromkeys(map(vocabulary.language, named)))
        self._evidence: dict[str, float] = {}
        self._warnings: list[str] = []
        self._problems: dict[str, list[float]] = {}
        if options.task == "translate" and model.has_cut_decoder:
            self._warnings.append("This model was not trained to translate, and may not do so.")
        prompt = vocabulary.encode_prompt(options.prompt)
        if len(prompt) > MAX_PROMPT_TOKENS:
            self._warnings.append(f"Only the prompt's last {MAX_PROMPT_TOKENS} tokens were used.")
        self._prompt = prompt[-MAX_PROMPT_TOKENS:]

    def parts(self) -> Iterator[Transcript]:
        held: list[Segment] = []
        heard = False
        for channel, window, job, decoded in self._first_attempts():
            heard = True
            segments = [replace(s, channel=channel) for s in self._segments(window, job, decoded)]
            # One channel's window may end long after the next one of another channel starts.
            if self._options.per_channel:
                held += segments
                segments = []
            yield self._part(segments, window.start + window.seconds)
        warnings = [*self._warnings, *self._recording.warnings]
        warnings += [
            f"{problem} in {len(times)} place(s), the first at {clock(times[0])}."
            for problem, times in self._problems.items()
        ]
        if not heard:
            warnings.append("No speech was found.")
        held.sort(key=lambda segment: segment.start)
        yield replace(self._part(held, self._recording.duration), warnings=tuple(warnings))

    def _part(self, segments: list[Segment], duration: float) -> Transcript:
        language = max(self._evidence, key=self._evidence.__getitem__, default=None)
        return Transcript(
            segments=tuple(segments),
            language=language or (self._candidates[0] if len(self._candidates) == 1 else None),
            duration=round(duration, 3),
            task=self._options.task,
        )

    def _first_attempts(self) -> Iterator[tuple[int | None, Window, WindowJob, Decoded]]:
        windows = self._windows()
        # Windows go one by one until the language is settled, so that timing cannot affect it.
        while len(self._languages()) > 1 and (entry := next(windows, None)):
            channel, window = entry
            job = self._job(window)
            decoded = self._run(job)
            self._weigh_language(window, decoded)
            yield channel, window, job, decoded

        in_flight: deque[tuple[int | None, Window, WindowJob]] = deque()

        def jobs() -> Iterator[WindowJob]:
            for channel, window in windows:
                in_flight.append((channel, window, self._job(window)))
                yield in_flight[-1][2]

        # A window holds 3 MB, so long recordings share about two batches for each replica.
        hosted = self._session.hosted
        batch_size, replicas = hosted.batch_shape
        ahead = replicas * max(2, batch_size // hosted.requests)
        for decoded in self._session.map(jobs(), max_pending=ahead):
            yield *in_flight.popleft(), decoded

    def _languages(self) -> list[str]:
        return self._candidates or self._vocabulary.languages

    def _weigh_language(self, window: Window, decoded: Decoded) -> None:
        if checks.is_not_speech(decoded):
            return
        language = decoded.language
        weight = window.speech_after(0) * decoded.language_probability
        self._evidence[language] = self._evidence.get(language, 0) + weight
        if self._evidence[language] >= _LANGUAGE_EVIDENCE_SECONDS:
            self._candidates = [language]

    def _windows(self) -> Iterator[tuple[int | None, Window]]:
        cutters: dict[int | None, Cutter] = {}
        for block in self._recording.blocks():
            self._session.context.check()
            for channel, samples in self._channels(block, len(cutters)):
                if channel not in cutters:
                    lead_in = self._recording.samples - len(block)
                    threshold = self._options.speech_threshold
                    cutters[channel] = Cutter(VoiceDetector(), threshold, lead_in)
                yield from ((channel, window) for window in cutters[channel].add(samples))
        for channel, cutter in cutters.items():
            yield from ((channel, window) for window in cutter.finish())

    def _channels(self, block: Samples, known: int) -> Iterable[tuple[int | None, Samples]]:
        if not self._options.per_channel:
            return [(None, mix_down(block))]
        return enumerate(np.pad(block, ((0, 0), (0, max(0, known - block.shape[1])))).T)

    def _job(self, window: Window, language: str | None = None) -> WindowJob:
        options = self._options
        features = log_mel(window.samples, self._model.mel_bins)
        languages = [language] if language else self._languages()
        positions = short_clips.bucket(features.shape[1]) if self._short_clips else None
        key = BatchKey(
            short_positions=positions,
            prompt_length=len(self._prompt),
            timestamps=options.timestamps != "none",
            align=self._align,
            beam_size=options.beam_size or self._model.config.decoding.beam_size,
            temperature=options.temperature and max(options.temperature, _LEAST_TEMPERATURE),
        )
        clip = Clip(features, self._prompt, languages, options.task)
        return _window_job(clip, key)

    def _segments(self, window: Window, job: WindowJob, decoded: Decoded) -> Iterator[Segment]:
        """Takes a window's first attempt, and whatever further attempts it turns out to need."""
        key: BatchKey = job.key  # type: ignore[assignment]
        if key.short_positions:
            self._count("short_clip")
            if self._needs_full_window(window, job.item, key, decoded):
                self._count("short_clip_fallback")
                key = replace(key, short_positions=None)
                decoded = self._run(_window_job(job.item, key))
        if self._retries and not key.temperature and checks.went_wrong(decoded):
            decoded = self._retry_warmer(job.item, key, decoded)
        if checks.is_not_speech(decoded):
            self._note("Sound that the model did not take for speech was left out", window)
            return
        loops = checks.loops(decoded)
        if decoded.unfinished and not loops and window.seconds >= _SHORTEST_TO_HALVE:
            yield from self._transcribe(window.halves(), decoded.language)
            return
        if decoded.unfinished or (loops and self._model.config.checks != "off"):
            self._note("The text may repeat itself or be incomplete", window)
        if stopped := unread_from(window, decoded.tokens, self._vocabulary):
            read, rest = window.between(0, stopped), window.between(stopped, window.seconds)
            yield from build_segments(read, decoded, self._vocabulary, self._options)
            yield from self._transcribe([rest], decoded.language)
        else:
            yield from build_segments(window, decoded, self._vocabulary, self._options)

    def _transcribe(self, windows: list[Window], language: str) -> Iterator[Segment]:
        for window in windows:
            job = self._job(window, language)
            yield from self._segments(window, job, self._run(job))

    def _needs_full_window(
        self, window: Window, clip: Clip, key: BatchKey, decoded: Decoded
    ) -> bool:
        if checks.needs_full_window(decoded, window.speech_after(0)):
            return True
        if unread_from(window, decoded.tokens, self._vocabulary):
            return True
        if not checks.echoes(decoded.text):
            return False
        # People do repeat themselves. Aligning tells, at a fraction of a full window's cost.
        if self._model.can_align and not key.align:
            aligned = self._run(_window_job(clip, replace(key, align=True)))
            return aligned.tokens != decoded.tokens or checks.is_crammed(aligned)
        return not key.align or checks.is_crammed(decoded)

    def _retry_warmer(self, clip: Clip, key: BatchKey, first: Decoded) -> Decoded:
        self._count("temperature_fallback")
        attempts = [first]
        for temperature in _RETRY_TEMPERATURES:
            warmer = replace(key, temperature=temperature, short_positions=None)
            attempts.append(self._run(_window_job(clip, warmer)))
            # Heat breaks a loop, but does not make an unsure model surer.
            if not checks.loops(attempts[-1]):
                break
        sound = [one for one in attempts if not checks.loops(one)]
        return max(sound or attempts, key=lambda attempt: attempt.avg_logprob)

    def _run(self, job: WindowJob) -> Decoded:
        [decoded] = self._session.map([job], first=True)
        return decoded

    def _note(self, problem: str, window: Window) -> None:
        self._problems.setdefault(problem, []).append(window.start)


def _window_job(clip: Clip, key: BatchKey) -> WindowJob:
    return Job(clip, key, key.short_positions or FULL_POSITIONS)

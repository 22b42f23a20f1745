"""Runs batches of windows through Whisper on one device: encode, detect, decode, align."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import ctranslate2
import numpy as np
from ctranslate2 import StorageView

from ct2serve.batching.job import Batch
from ct2serve.hosting.parking import Ct2Weights
from ct2serve.speech.model import short_clips
from ct2serve.speech.model.features import FRAMES_PER_SECOND, WINDOW_FRAMES, Features, pad
from ct2serve.speech.model.options import Task
from ct2serve.speech.model.vocabulary import MAX_TOKENS, SECONDS_PER_TIMESTAMP, Vocabulary

# Aligning puts up to five special tokens around the text.
_MAX_OUTPUT_TOKENS = MAX_TOKENS - 5


@dataclass(frozen=True, slots=True)
class BatchKey:
    """What the windows of a batch have in common. Language and task are free to differ."""

    # The encoder positions that the decoder sees. None: the full 30 s window.
    short_positions: int | None
    prompt_length: int
    timestamps: bool
    align: bool
    beam_size: int
    temperature: float


@dataclass(frozen=True, slots=True)
class Clip:
    features: Features
    prompt: Sequence[int]
    # More than one: the engine picks the likeliest.
    languages: Sequence[str]
    task: Task


@dataclass(frozen=True, slots=True)
class Decoded:
    tokens: list[int]
    text: str
    language: str
    language_probability: float
    temperature: float
    avg_logprob: float
    no_speech_prob: float
    # The decoder ran out of room before it chose to stop.
    unfinished: bool
    # After aligning: when each text token starts, then when the last one ends.
    token_times: list[float] = field(default_factory=list)
    token_probabilities: list[float] = field(default_factory=list)


class SpeechEngine(Ct2Weights):
    def __init__(
        self, whisper: Any, vocabulary: Vocabulary, decoding: Mapping[str, Any], *, short: bool
    ) -> None:
        super().__init__(whisper)
        self._vocabulary = vocabulary
        self._decoding = decoding
        self._silence: Features | None = None
        if short:
            self._encoded_silence()

    def try_out(self) -> None:
        second = short_clips.silence(self.ct2_model.n_mels)[None, :, :FRAMES_PER_SECOND].copy()
        start = self._vocabulary.decoder_input([], "en", "transcribe", timestamps=False)
        self.ct2_model.generate(StorageView.from_array(second), [start], beam_size=1, max_length=8)

    def run(self, batch: Batch[Clip, Decoded]) -> list[Decoded]:
        key: BatchKey = batch.key
        clips = batch.items
        encoded = self._encode(clips, key.short_positions)
        results = self._generate(encoded, clips, self._detect(encoded, clips), key)
        return self._align(encoded, clips, results) if key.align else results

    def _encode(self, clips: Sequence[Clip], short_positions: int | None) -> StorageView:
        on_cpu = self.ct2_model.device == "cpu"
        if short_positions is None and not on_cpu:
            full = np.stack([pad(clip.features, WINDOW_FRAMES) for clip in clips])
            return self.ct2_model.encode(StorageView.from_array(full))
        if short_positions is None:
            lengths = [WINDOW_FRAMES] * len(clips)
        elif on_cpu:
            lengths = [short_clips.frames_to_encode(clip.features.shape[1]) for clip in clips]
        else:
            lengths = [short_clips.most_frames(short_positions)] * len(clips)
        inputs = [pad(clip.features, frames) for clip, frames in zip(clips, lengths, strict=True)]
        # A CPU encodes no faster in a batch. One at a time, each clip keeps its own length, and
        # the attention weights of only one are in memory.
        groups = [[one] for one in inputs] if on_cpu else [inputs]
        rows = [row for group in groups for row in self._encode_to_host(group)]
        if short_positions is not None:
            silence = self._encoded_silence()
            rows = [short_clips.append_silence(row, silence, short_positions) for row in rows]
        return StorageView.from_array(np.stack(rows))

    def _encoded_silence(self) -> Features:
        # A model that moves to a GPU may still get the short clips of a request from before.
        if self._silence is None:
            self._silence = self._encode_to_host([short_clips.silence(self.ct2_model.n_mels)])[0]
        return self._silence

    def _encode_to_host(self, inputs: list[Features]) -> Features:
        output = self.ct2_model.encode(StorageView.from_array(np.stack(inputs)), to_cpu=True)
        return np.array(output.to(ctranslate2.DataType.float32))

    def _detect(self, encoded: StorageView, clips: Sequence[Clip]) -> list[tuple[str, float]]:
        if all(len(clip.languages) == 1 for clip in clips):
            return [(clip.languages[0], 1.0) for clip in clips]
        detected = []
        for clip, ranking in zip(clips, self.ct2_model.detect_language(encoded), strict=True):
            odds = {self._vocabulary.language_of_token.get(token): p for token, p in ranking}
            allowed = {language: odds.get(language, 0.0) + 1e-12 for language in clip.languages}
            best = max(allowed, key=allowed.__getitem__)
            detected.append((best, allowed[best] / sum(allowed.values())))
        return detected

    def _generate(
        self,
        encoded: StorageView,
        clips: Sequence[Clip],
        languages: list[tuple[str, float]],
        key: BatchKey,
    ) -> list[Decoded]:
        inputs = [
            self._vocabulary.decoder_input(clip.prompt, language, clip.task, key.timestamps)
            for clip, (language, _) in zip(clips, languages, strict=True)
        ]
        given = len(inputs[0]) - 1
        room = min(_MAX_OUTPUT_TOKENS, MAX_TOKENS - given)
        if key.short_positions:
            room = min(room, short_clips.most_tokens(key.short_positions))
        options = {**self._decoding, "beam_size": key.beam_size}
        if key.temperature:
            options |= {"beam_size": 1, "sampling_topk": 0, "sampling_temperature": key.temperature}
        outputs = self.ct2_model.generate(
            encoded,
            inputs,
            # CTranslate2 writes the lesser of half of this, and this without the given tokens.
            max_length=room + max(room, given),
            return_scores=True,
            return_no_speech_prob=True,
            **options,
        )
        results = []
        for output, (language, probability) in zip(outputs, languages, strict=True):
            tokens = output.sequences_ids[0]
            logprob = output.scores[0] * len(tokens) ** options.get("length_penalty", 1)
            results.append(
                Decoded(
                    tokens=tokens,
                    text=self._vocabulary.decode(tokens),
                    language=language,
                    language_probability=probability,
                    temperature=key.temperature,
                    avg_logprob=logprob / (len(tokens) + 1) if tokens else 0.0,
                    no_speech_prob=output.no_speech_prob,
                    unfinished=len(tokens) >= room,
                )
            )
        return results

    def _align(
        self, encoded: StorageView, clips: Sequence[Clip], results: list[Decoded]
    ) -> list[Decoded]:
        starts = [
            tuple(self._vocabulary.start_sequence(result.language, clip.task))
            for clip, result in zip(clips, results, strict=True)
        ]
        texts = [self._vocabulary.text_tokens(result.tokens) for result in results]
        frames = [min(clip.features.shape[1], WINDOW_FRAMES) for clip in clips]
        aligned = list(results)
        # A call takes one start sequence, and rows cannot be picked from memory on a GPU, so the
        # other languages' rows go along with no text.
        for start in set(starts):
            rows = [text if own == start else [] for text, own in zip(texts, starts, strict=True)]
            outputs = self.ct2_model.align(encoded, list(start), rows, frames)
            for index, (text, output) in enumerate(zip(rows, outputs, strict=True)):
                if text:
                    aligned[index] = replace(
                        results[index],
                        token_times=_token_times(output.alignments, len(text)),
                        token_probabilities=output.text_token_probs,
                    )
        return aligned


def _token_times(path: list[tuple[int, int]], count: int) -> list[float]:
    """Where a path of (token, encoder position) pairs first reaches each token."""
    tokens, positions = np.array(path).T
    reached = np.searchsorted(tokens, np.arange(count + 1)).clip(max=len(path) - 1)
    return [max(0, position) * SECONDS_PER_TIMESTAMP for position in positions[reached].tolist()]

"""ct2serve's live policy around faster-whisper, as `ct2serve serve` with the model replaced.

Turns, windows, agreement and the skipping of interim passes are the server's own. Each pass is one
call of `WhisperModel.transcribe`: greedy, with no timestamps and no retries, as its fastest.
"""

from typing import Any

from ct2serve.hosting.resources.process import prepare_process

prepare_process()

from faster_whisper import WhisperModel  # noqa: E402

from ct2serve.cli import main  # noqa: E402
from ct2serve.hosting.parking import Ct2Weights  # noqa: E402
from ct2serve.speech.model import decoder  # noqa: E402
from ct2serve.speech.model.jobs import Clip, Decoded  # noqa: E402
from ct2serve.speech.model.model import SpeechModel  # noqa: E402


class PeerEngine(Ct2Weights):
    def __init__(self, model: SpeechModel, placement: Any) -> None:
        given = placement.arguments()
        self._whisper = WhisperModel(
            str(model.folder),
            device=given["device"],
            compute_type=given["compute_type"],
            num_workers=given["inter_threads"],
            cpu_threads=given["intra_threads"],
        )
        super().__init__(self._whisper.model)

    def try_out(self) -> None:
        pass

    def run(self, batch: Any) -> list[Decoded]:
        return list(map(self._transcribe, batch.items))

    def _transcribe(self, clip: Clip) -> Decoded:
        options = {"beam_size": 1, "temperature": 0.0, "without_timestamps": True}
        segments = list(self._whisper.transcribe(clip.features, "en", **options)[0])
        tokens = [token for segment in segments for token in segment.tokens]
        scores = (segments[0].avg_logprob, segments[0].no_speech_prob) if segments else (0, 1)
        text = "".join(segment.text for segment in segments)
        return Decoded(tokens, text, "en", {}, 0, *scores, unfinished=False)


if __name__ == "__main__":
    decoder.log_mel = lambda samples, mel_bins: samples  # faster-whisper makes its own features.
    SpeechModel.create_engine = lambda model, placement: PeerEngine(model, placement)
    main()

"""A long recording through deploy/nginx.conf, which keeps nginx's timeouts of 60 s, as a job.

    python -m benchmarks.behind_nginx DATA --minutes 60

It needs nginx. DATA's utterances are repeated to that length. Halfway, the server gets SIGKILL and
is started again. Any reply but the expected one is an error.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speech_data import SAMPLE_RATE, read_utterances, to_wav, word_error_rate
from tests.deploy.proxy import run_nginx
from tests.servers import run_server

MOST_POLLS = 3600


def recording(data: Path, minutes: float) -> tuple[bytes, str]:
    pieces, words, seconds = [], [], 0.0
    for utterance in cycle(read_utterances(data)):
        pieces += [utterance.samples, np.zeros(SAMPLE_RATE // 2, np.float32)]
        words.append(utterance.text)
        if (seconds := seconds + utterance.seconds + 0.5) >= 60 * minutes:
            break
    return to_wav(np.concatenate(pieces)), " ".join(words)


class Caller:
    def __init__(self, folder: Path, model: str) -> None:
        self._folder, self._model = folder, {"hub": model, "compute_type": "int8"}
        self.waits_s: list[float] = []

    @contextmanager
    def server(self) -> Iterator[None]:
        config = {"server": {"data_dir": "data"}, "models": {"whisper": self._model}}
        with (
            run_server(self._folder, config) as server,
            run_nginx(Path(tempfile.mkdtemp(dir=self._folder)), server.url) as self._proxy,
        ):
            yield

    def ask(self, method: str, path: str, **arguments: Any) -> Any:
        started = time.monotonic()
        reply = self._proxy.request(method, path, **arguments)
        self.waits_s.append(time.monotonic() - started)
        reply.raise_for_status()
        return reply

    def wait(self, path: str, progress: float) -> dict[str, Any]:
        for _ in range(MOST_POLLS):
            job: dict[str, Any] = self.ask("GET", path).json()
            if job["error"]:
                raise RuntimeError(job["error"])
            if job["progress"] >= progress:
                return job
            time.sleep(2)
        raise TimeoutError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--model", default="openai/whisper-tiny")
    arguments = parser.parse_args()
    wav, reference = recording(arguments.data, arguments.minutes)
    with tempfile.TemporaryDirectory() as folder:
        caller = Caller(Path(folder), arguments.model)
        with caller.server():
            form = {"data": {"kind": "transcription", "language": "en"}}
            reply = caller.ask("POST", "/v1/jobs", files={"file": ("talk.wav", wav)}, **form)
            path = reply.headers["Location"]
            print(f"Killed at {caller.wait(path, 0.5)['progress']:.1%}")
        with caller.server():
            print(f"Resumed at {caller.wait(path, 0)['progress']:.1%}")
            job = caller.wait(path, 1)
            text = caller.ask("GET", f"{path}/result").json()["text"]
            cues = caller.ask("GET", f"{path}/result?response_format=srt").text.count(" --> ")
    print(
        f"{job['seconds']:.0f} s of audio in {len(wav) / 1e6:.0f} MB: "
        f"the job took {job['finished_at'] - job['created_at']:.0f} s, "
        f"the upload {caller.waits_s[0]:.1f} s, and the longest other request "
        f"{max(caller.waits_s[1:]):.1f} s. "
        f"WER {word_error_rate([reference], [text]):.1f}, {cues} cues, "
        f"{len(job['warnings'])} warnings."
    )


if __name__ == "__main__":
    main()

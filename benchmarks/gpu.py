"""The GPU tests, then shared batches against one request at a time. Downloads nothing."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness import Call, machine, markdown_table, start_ct2serve
from ct2serve.hosting.resources.devices import gpu_count
from ct2serve.hosting.store import Source, locate

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
TOY_MODEL = FIXTURES / "checkpoints" / "v3.5.1-default"
CALLERS = (1, 16, 64)
UNBATCHED = {"batching": {"max_size": 1}}


def compare(
    entry: dict[str, Any],
    variants: dict[str, dict[str, Any]],
    calls: list[Call],
    count: int,
    read: Callable[[bytes], object],
) -> Iterator[dict[str, Any]]:
    """The first variant is the reference, for the speed and for the output."""
    reference = {}
    for name, changes in variants.items():
        with start_ct2serve({"models": {"m": entry | changes}}) as server:
            server.drive(calls[:4], 4)
            for callers in CALLERS:
                load = server.drive(
                    list(islice(cycle(calls), count // 8 if callers == 1 else count)), callers
                )
                first = reference.setdefault(callers, load)
                same = sum(
                    read(a) == read(b) for a, b in zip(load.replies, first.replies, strict=True)
                )
                yield {
                    "Setting": name,
                    "Callers": callers,
                    "Requests/s": round(load.rate, 1),
                    "Ratio": round(load.rate / first.rate, 2),
                    "Median wait (s)": round(load.median_s, 3),
                    "Same output": f"{same} of {len(load.replies)}",
                }


def text(model: Path | None, sentences: Path, shared: dict[str, Any], count: int) -> None:
    entry: dict[str, Any] = {"path": str(model)}
    if model is None:
        print(
            "No t5-small in the cache and no --text-model: the toy checkpoint shows only overheads."
        )
        entry = {
            "path": str(TOY_MODEL / "model.pt"),
            "tokenizer": "space",
            "languages": {"en": "de"},
        }
    calls = [
        Call.of_json("/v1/translate", {"text": line, "model": "m", "source": "en", "target": "de"})
        for line in sentences.read_text("utf-8-sig").splitlines()
    ]
    variants = {"one at a time": UNBATCHED, "shared batches": {}}
    rows = compare(
        entry | shared, variants, calls, count, lambda r: json.loads(r)["translations"][0]["text"]
    )
    print(markdown_table(list(rows)), end="\n\n")


def speech(model: Path | None, clips: Path, shared: dict[str, Any], count: int) -> None:
    if model is None:
        print("No whisper-base in the cache and no --speech-model: speech is not measured.")
        return
    files = sorted(path for path in clips.iterdir() if path.suffix in (".opus", ".flac", ".wav"))
    raw = {"Inference-Header-Content-Length": "0"}
    calls = [Call("/v2/models/m/infer", path.read_bytes(), raw) for path in files]
    variants = {
        "one at a time": UNBATCHED | {"short_clips": False},
        "shared batches": {"short_clips": False},
        "and short clips": {"short_clips": True},
    }
    print(
        markdown_table(
            list(compare({"path": str(model)} | shared, variants, calls, count // 4, bytes))
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text-model", type=Path, help="English to German; default: t5-small")
    parser.add_argument("--speech-model", type=Path, help="default: whisper-base")
    parser.add_argument("--sentences", type=Path, default=TOY_MODEL / "source.tok.txt")
    parser.add_argument("--clips", type=Path, default=FIXTURES / "speech")
    parser.add_argument("--requests", type=int, default=1024)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not gpu_count():
        print("Skipped: no CUDA device.")
        return
    os.environ["HF_HUB_OFFLINE"] = "1"
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-rP", "-m", "gpu", FIXTURES.parent / "hosting"]
    )
    print(machine())
    shared = {"device": arguments.device, "compute_type": "auto"}

    def folder(given: Path | None, name: str) -> Path | None:
        return given.absolute() if given else locate(Source(hub=name))

    text(
        folder(arguments.text_model, "google-t5/t5-small"),
        arguments.sentences,
        shared,
        arguments.requests,
    )
    speech(
        folder(arguments.speech_model, "openai/whisper-base"),
        arguments.clips,
        shared,
        arguments.requests,
    )
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()

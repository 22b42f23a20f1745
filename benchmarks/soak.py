"""Stays up? Long mixed traffic, heavy requests, ten models in the room of three, and overload."""

import argparse
import contextlib
import http.client
import json
import random
import socket
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.harness import Call, Server, machine, markdown_table, start_ct2serve
from benchmarks.heavy_requests import heavy

T5 = {"hub": "google-t5/t5-small", "compute_type": "int8"}
WHISPER = {"hub": "openai/whisper-tiny", "compute_type": "int8"}
RAW_AUDIO = {"Inference-Header-Content-Length": "0"}
PERIODS = 6
# From the second period to the last; the first has the warm-up.
ALLOWED_GROWTH = 1.1


class Traffic:
    def __init__(self, data: Path) -> None:
        self.sentences = (data / "text" / "news.en.txt").read_text("utf-8-sig").splitlines()
        self.clips = [path.read_bytes() for path in sorted((data / "speech").glob("*.flac"))]

    def sentence(self, rng: random.Random, model: str = "t5") -> Call:
        body = {"text": rng.choice(self.sentences), "model": model, "source": "en", "target": "de"}
        return Call.of_json("/v1/translate", body)

    def clip(self, rng: random.Random, model: str = "whisper") -> Call:
        return Call(f"/v2/models/{model}/infer", rng.choice(self.clips), RAW_AUDIO)

    def good(self, rng: random.Random) -> Call:
        text = rng.choice(self.sentences)
        page = {"q": f"<p><b>{text}</b> {{name}}</p>", "source": "auto", "target": "fr"}
        return rng.choice(
            [
                self.sentence(rng),
                self.clip(rng),
                Call.of_json("/translate", page | {"format": "html"}),
                Call.of_json(
                    "/translator/translate", [{"src": f"translate English to German: {text}"}]
                ),
            ]
        )

    def damaged(self, rng: random.Random) -> Call:
        call = self.good(rng)
        body = bytearray(
            call.body[: rng.randrange(len(call.body) + 1)] if rng.random() < 0.3 else call.body
        )
        for _ in range(rng.randrange(1, 6) if body else 0):
            body[rng.randrange(len(body))] = rng.randrange(256)
        return Call(call.path, bytes(body), call.headers)

    def long(self, rng: random.Random) -> Call:
        book = {"text": " ".join(rng.sample(self.sentences, 40)), "source": "en", "target": "de"}
        return rng.choice([Call.of_json("/v1/translate", book), self.clip(rng)])


def send(server: Server, call: Call) -> int:
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", call.path, call.body, dict(call.headers))
        reply = connection.getresponse()
        reply.read()
        return reply.status


def hang_up(server: Server, call: Call, rng: random.Random) -> None:
    """In the middle of the upload, or while the server works."""
    with contextlib.closing(server.connect()) as connection:
        sent = call.body if rng.random() < 0.7 else call.body[: len(call.body) // 2]
        connection.request(
            "POST", call.path, sent, {**call.headers, "Content-Length": str(len(call.body))}
        )
        time.sleep(rng.random() / 5)
        connection.sock.shutdown(socket.SHUT_RDWR)


def keep_calling(callers: int, seconds: float, step: Callable[[random.Random], None]) -> None:
    end = time.monotonic() + seconds

    def caller(seed: int) -> None:
        rng = random.Random(seed)
        while time.monotonic() < end:
            step(rng)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(caller, range(callers)))


def soak(traffic: Traffic, minutes: float, pause_s: float) -> bool:
    outcomes: list[str] = []
    samples: list[tuple[int, int, int]] = []
    with start_ct2serve({"models": {"t5": T5, "whisper": WHISPER}}) as server:

        def step(rng: random.Random) -> None:
            kind = rng.choices(["good", "damaged", "hung up"], [7, 2, 1])[0]
            if kind == "hung up":
                hang_up(server, traffic.long(rng), rng)
                outcomes.append(kind)
            else:
                call = traffic.good(rng) if kind == "good" else traffic.damaged(rng)
                outcomes.append(f"{kind} {send(server, call)}")
            process = server.process
            samples.append(
                (process.memory_info().rss // 10**6, process.num_threads(), process.num_fds())
            )
            time.sleep(rng.random() * 2 * pause_s)

        keep_calling(8, minutes * 60, step)
    size = len(samples) // PERIODS
    periods = [
        [
            statistics.median(column)
            for column in zip(*samples[n * size : (n + 1) * size], strict=True)
        ]
        for n in range(PERIODS)
    ]
    names = ("Sixth of the run", "Median MB", "Threads", "Open files")
    print(
        markdown_table([dict(zip(names, (n, *p), strict=True)) for n, p in enumerate(periods, 1)])
    )
    counts = Counter(outcomes)
    print(dict(sorted(counts.items())))
    is_flat = all(
        last <= ALLOWED_GROWTH * early + 4
        for early, last in zip(periods[1], periods[-1], strict=True)
    )
    return is_flat and all(
        key == "good 200" or key.startswith(("damaged 2", "damaged 4", "hung")) for key in counts
    )


def budget(traffic: Traffic, limit_mb: int, requests: int) -> bool:
    """Calls come in runs of ten for one model, from 16 callers."""
    models = {f"m{n}": (WHISPER if n >= 8 else T5) | {"load": "on_demand"} for n in range(10)}
    rng, calls = random.Random(0), []
    while len(calls) < requests:
        name = rng.choice(list(models))
        make = traffic.clip if models[name]["hub"] == WHISPER["hub"] else traffic.sentence
        calls += [make(rng, name) for _ in range(10)]
    loaded: list[int] = []
    config = {"server": {"memory_limit": f"{limit_mb}MB"}, "models": models}
    with start_ct2serve(config) as server, ThreadPoolExecutor(1) as pool:
        driving = pool.submit(server.drive, calls, 16)
        while not driving.done():
            listed = json.loads(server.get("/v1/models")[1])["data"]
            loaded.append(sum(model["state"] == "ready" for model in listed))
            time.sleep(0.5)
        load = driving.result()
        # The kernel's own record, which misses no peak.
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    print(
        f"{len(load.replies)} requests answered in {load.seconds:.0f} s; peak {peak / 1e6:.0f} MB "
        f"of {limit_mb}; models in memory at once: "
        f"median {statistics.median(loaded):g}, most {max(loaded)}"
    )
    return peak <= limit_mb * 1e6


def overload(traffic: Traffic, seconds: float, capacity: int) -> bool:
    """Periods at the model's `max_requests` alternate with ten times as many callers.

    The target is for callers who obey Retry-After. The others try again after a second.
    """
    at_capacity, obeying, ignoring = (capacity, True), (10 * capacity, True), (10 * capacity, False)
    periods = [at_capacity, obeying, at_capacity, obeying, ignoring] * 2
    with start_ct2serve(
        {"models": {"t5": T5 | {"batching": {"max_requests": capacity}}}}
    ) as server:
        rows = [_overload_period(server, traffic, seconds, *period) for period in periods]
    print(markdown_table(rows))

    def rate(kind: tuple[int, bool]) -> float:
        own = (row for row, period in zip(rows, periods, strict=True) if period == kind)
        return statistics.fmean(row["Sentences/s"] for row in own)

    share, worst = (rate(kind) / rate(at_capacity) for kind in (obeying, ignoring))
    print(f"Of the rate at capacity: {share:.0%}, or {worst:.0%} if Retry-After is ignored")
    return share >= 0.9


def _overload_period(
    server: Server, traffic: Traffic, seconds: float, callers: int, obey: bool
) -> dict[str, Any]:
    waits: dict[int, list[float]] = {200: [], 429: []}
    own, over = threading.local(), threading.Event()

    def step(rng: random.Random) -> None:
        if not hasattr(own, "connection"):
            own.connection = server.connect()
        connection: http.client.HTTPConnection = own.connection
        call, sent = traffic.sentence(rng), time.perf_counter()
        connection.request("POST", call.path, call.body, dict(call.headers))
        reply = connection.getresponse()
        reply.read()
        waits[reply.status].append(time.perf_counter() - sent)
        if reply.status == 429:
            over.wait(float(reply.headers["Retry-After"]) if obey else 1)

    with ThreadPoolExecutor(1) as pool:
        calling = pool.submit(keep_calling, callers, seconds + 3, step)
        time.sleep(3)  # The queue fills.
        first, health = len(waits[200]), []
        waits[429].clear()
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            asked = time.perf_counter()
            server.get("/health")
            health.append(time.perf_counter() - asked)
            time.sleep(0.25)
        answered = len(waits[200]) - first
        over.set()
        calling.result()
    return {
        "Callers": callers,
        "Obey Retry-After": "yes" if obey else "no",
        "Sentences/s": round(answered / elapsed, 1),
        "Refusals": len(waits[429]),
        "Median refusal (ms)": round(1000 * statistics.median(waits[429] or [0]), 1),
        "Slowest /health (ms)": round(1000 * max(health)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["soak", "heavy", "budget", "overload"])
    parser.add_argument("data", type=Path, help="a folder with text/news.en.txt and speech/*.flac")
    parser.add_argument("--minutes", type=float, default=30, help="soak: how long")
    parser.add_argument("--pause", type=float, default=0, help="soak: a caller's mean rest, in s")
    parser.add_argument("--rounds", type=int, default=2, help="heavy: of all its requests")
    parser.add_argument("--limit-mb", type=int, default=850, help="budget: server.memory_limit")
    parser.add_argument("--requests", type=int, default=1000, help="budget: how many")
    parser.add_argument("--seconds", type=float, default=30, help="overload: of each period")
    parser.add_argument("--capacity", type=int, default=64, help="overload: batching.max_requests")
    arguments = parser.parse_args()
    traffic = Traffic(arguments.data)
    print(machine())
    passed = {
        "soak": lambda: soak(traffic, arguments.minutes, arguments.pause),
        "heavy": lambda: heavy(traffic, {"t5": T5, "whisper": WHISPER}, arguments.rounds),
        "budget": lambda: budget(traffic, arguments.limit_mb, arguments.requests),
        "overload": lambda: overload(traffic, arguments.seconds, arguments.capacity),
    }[arguments.part]()
    sys.exit(0 if passed else "The target was missed.")


if __name__ == "__main__":
    main()

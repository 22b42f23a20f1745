"""The part of the soak benchmark in which small, legal requests cost a great deal."""

import contextlib
import json
import random
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import sample_files
from benchmarks.harness import Call, Server, markdown_table, start_ct2serve

LIMIT_BYTES = 2**30
SEND_TIMEOUT_S = 5
HEALTH_LIMIT_S = 0.5
ALLOWED_IDLE_GROWTH = 1.1
PAIR = {"source": "en", "target": "de"}


def upload(name: str, content: bytes, **fields: str) -> Call:
    return Call.of_upload("/v1/translate/file", name, content, **(PAIR | fields))


def kinds() -> dict[str, tuple[Call, int, float | None]]:
    """Each call, how many are sent at once, and after how long their callers hang up."""
    paragraphs = sample_files.docx_with_paragraphs()
    glossary = {f"t{n} {'a-' * 95}a": "x" for n in range(20_000)}
    with_glossary = {"text": "The house is small.", "glossary": glossary} | PAIR
    many_texts = {"text": ["The house is small."] * 100_000} | PAIR
    return {
        "docx with a 199 MiB picture": (
            upload("a.docx", sample_files.docx_with_picture()),
            16,
            None,
        ),
        "4 MB glossary": (Call.of_json("/v1/translate", with_glossary), 4, None),
        "900,000 paragraphs, unknown target": (upload("a.docx", paragraphs, target="xx"), 4, None),
        "900,000 paragraphs, hung up": (upload("a.docx", paragraphs), 2, 12),
        "10 MB of HTML, hung up": (upload("a.html", sample_files.html_page(10**7)), 4, 8),
        "100,000 texts, hung up": (Call.of_json("/v1/translate", many_texts), 8, 5),
        "8 MB of empty JSON objects": (Call.of_json("/v1/translate", [{}] * 2_000_000), 8, None),
    }


def send(server: Server, call: Call, patience_s: float | None = None) -> str:
    with contextlib.closing(server.connect()) as connection:
        connection.request("POST", call.path, call.body, dict(call.headers))
        if patience_s:
            connection.sock.settimeout(patience_s)
        try:
            reply = connection.getresponse()
        except TimeoutError:
            return "hung up"
        reply.read()
        return str(reply.status)


def never_read(server: Server) -> str:
    """Asks for a 12 MB reply, and waits to be disconnected."""
    source = " " * 6_000_000 + "translate English to German: Good day."
    body = json.dumps([{"src": source}]).encode()
    head = b"POST /translator/translate HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as caller:
        caller.sendall(head % len(body) + body)
        for _ in range(600):
            if caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                return "disconnected"
            time.sleep(0.1)
    return "left open"


def seconds_until_idle(server: Server) -> float:
    """Until no request holds more memory than a sentence does."""
    started = time.monotonic()
    while time.monotonic() - started < 60:
        lines = server.get("/metrics")[1].decode().splitlines()
        (line,) = (line for line in lines if line.startswith("ct2serve_request_ram_bytes"))
        if float(line.split()[1]) < 2**23:
            break
        time.sleep(0.05)
    return time.monotonic() - started


def idle_bytes(server: Server) -> int:
    time.sleep(3)
    return int(server.process.memory_info().rss)


def heavy(traffic: Any, models: dict[str, Any], rounds: int) -> bool:
    """Bystanders send sentences and clips all the while, and another asks /health."""
    settings = {"memory_limit": LIMIT_BYTES, "send_timeout": SEND_TIMEOUT_S}
    calls, rng = kinds(), random.Random(0)
    rows, bystanders = [], Counter()
    with (
        start_ct2serve({"server": settings, "models": models}) as server,
        ThreadPoolExecutor(24) as pool,
    ):

        def watched(name: str, running: list[Any]) -> None:
            slowest, peak = 0.0, 0
            bystander = pool.submit(send, server, traffic.good(rng))
            while not all(one.done() for one in running):
                if bystander.done():
                    bystanders[bystander.result()] += 1
                    bystander = pool.submit(send, server, traffic.good(rng))
                asked = time.perf_counter()
                server.get("/health")
                slowest = max(slowest, time.perf_counter() - asked)
                peak = max(peak, server.process.memory_info().rss)
                time.sleep(0.05)
            stopped_s = seconds_until_idle(server)
            bystanders[bystander.result()] += 1
            rows.append(
                {
                    "Requests": f"{len(running)} x {name}",
                    "Outcome": dict(Counter(one.result() for one in running)),
                    "Peak MiB": peak >> 20,
                    "Slowest /health (s)": round(slowest, 2),
                    "Idle after (s)": round(stopped_s, 1),
                }
            )
            print(rows[-1], file=sys.stderr)

        server.drive([traffic.good(rng) for _ in range(40)], 4)
        before, files_before = idle_bytes(server), server.process.num_fds()
        for _ in range(rounds):
            for name, (call, count, patience_s) in calls.items():
                watched(name, [pool.submit(send, server, call, patience_s) for _ in range(count)])
            watched("12 MB reply, never read", [pool.submit(never_read, server) for _ in range(4)])
        after, files_after = idle_bytes(server), server.process.num_fds()
        # The kernel's own record, which misses no peak.
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
        unloaded = send(server, Call("/v1/models/t5/unload", b""))
        loads_again = (unloaded, send(server, traffic.sentence(rng))) == ("200", "200")
    print(markdown_table(rows))
    print(
        f"Peak {peak >> 20} MiB of {LIMIT_BYTES >> 20}; idle {before >> 20} MiB before and "
        f"{after >> 20} after; open files {files_before} and {files_after}; bystanders' statuses "
        f"{dict(bystanders)}; an unloaded model loads again: {loads_again}"
    )
    return (
        peak < LIMIT_BYTES
        and after <= ALLOWED_IDLE_GROWTH * before
        and files_after <= files_before
        and set(bystanders) == {"200"}
        and loads_again
        and all(row["Slowest /health (s)"] <= HEALTH_LIMIT_S for row in rows)
    )

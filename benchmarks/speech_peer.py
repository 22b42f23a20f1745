"""faster-whisper behind the thinnest HTTP server. It runs in a Python that has only that package.

The body of a POST is the audio. Decoding is greedy, in English, with no timestamps and no retries.
"""

import argparse
import io
import json
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from faster_whisper import BatchedInferencePipeline, WhisperModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "device", "compute_type"):
        parser.add_argument(name)
    for name in ("workers", "threads", "batch_size", "--port"):
        parser.add_argument(name, type=int)
    arguments = parser.parse_args()

    # On a thread that ends, or this one's idle OpenMP helpers would slow the engine down.
    with ThreadPoolExecutor(1) as pool:
        model = pool.submit(
            WhisperModel,
            arguments.model,
            device=arguments.device,
            compute_type=arguments.compute_type,
            num_workers=arguments.workers,
            cpu_threads=arguments.threads,
        ).result()
    options = {"language": "en", "beam_size": 1, "temperature": 0.0, "without_timestamps": True}
    if arguments.batch_size:
        model = BatchedInferencePipeline(model)
        options["batch_size"] = arguments.batch_size

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            self.answer("")

        def do_POST(self) -> None:
            audio = io.BytesIO(self.rfile.read(int(self.headers["Content-Length"])))
            self.answer("".join(one.text for one in model.transcribe(audio, **options)[0]))

        def answer(self, text: str) -> None:
            body = json.dumps({"text": text}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", arguments.port), Handler).serve_forever()


if __name__ == "__main__":
    main()

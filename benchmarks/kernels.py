"""The engine alone on one thread, with the kernels off and on: CPU time, memory and BLEU."""

import argparse
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import machine, markdown_table

PREFIX = "translate English to German: "


def measure(arguments: argparse.Namespace, case: str, switch: str) -> dict[str, object]:
    """Needs a new process, which has not imported the engine."""
    os.environ["CT2SERVE_KERNELS"] = switch
    from ct2serve import kernels

    status = kernels.activate()
    import ctranslate2
    import sacrebleu
    import sentencepiece

    from ct2serve.hosting.store import Source, fetch

    size, beam, count = map(int, case.split(","))
    sources, references = (
        (arguments.data / f"news.{code}.txt").read_text("utf-8-sig").splitlines()[:count]
        for code in ("en", "de")
    )
    folder = fetch(Source(hub=arguments.model))
    tokenizer = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
    tokens = [[*tokenizer.encode(PREFIX + text, out_type=str), "</s>"] for text in sources]
    engine = ctranslate2.Translator(
        str(folder), compute_type=arguments.compute_type, intra_threads=1
    )
    texts, started = [], time.process_time()
    for first in range(0, count, size):  # In the order of arrival, as a server gets them.
        batch = tokens[first : first + size]
        results = engine.translate_batch(batch, beam_size=beam, return_scores=True)
        texts += [tokenizer.decode(result.hypotheses[0]) for result in results]
    return {
        "Batch": size,
        "Beam": beam,
        "Sentences": count,
        "Kernels": status.instruction_set or "off",
        "Sentences per CPU second": round(count / (time.process_time() - started), 2),
        "Peak MB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6),
        "BLEU": round(sacrebleu.corpus_bleu(texts, [references]).score, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with news.en.txt and news.de.txt")
    parser.add_argument("--model", default="google-t5/t5-small", help="a T5 model's hub name")
    parser.add_argument("--compute-type", default="int8")
    parser.add_argument(
        "--cases", nargs="+", default=["1,1,40", "16,1,400", "16,4,160"], metavar="BATCH,BEAM,COUNT"
    )
    arguments = parser.parse_args()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        rows = [
            pool.submit(measure, arguments, case, switch).result()
            for case in arguments.cases
            for switch in ("off", "on")
        ]
    print(f"{machine()}\n\n{markdown_table(rows)}")


if __name__ == "__main__":
    main()

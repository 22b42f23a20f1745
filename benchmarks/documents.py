"""What protection, the checks and sentence splitting do to quality, beside the bare model.

    python -m benchmarks.documents {pieces,checks,cost,gil,articles,standins} DATA

DATA holds news.en.txt, news.TARGET.txt and documents.txt, which names each line's article.
"""

import argparse
import html
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any
from unittest import mock

import ctranslate2
import sacrebleu
import sentencepiece

from ct2serve.config.schema import Config
from ct2serve.hosting.store import Source, fetch
from ct2serve.languages import english_name
from ct2serve.service import Service
from ct2serve.text.model.engine import _TokenCallback

CALLERS = 32

PIECES = {
    "placeholder": ["{name}", "{{user}}", "%s", "%1$d", "%(count)d", "${total}", "[X7X]", "{0}"],
    "link": ["https://example.org/red-house?a=1", "www.example.com", "ann@example.org", "@baker"],
    "emoji": ["🍞", "👩‍🍳", "🇫🇷", "👍🏽", "❤️", ":sun:"],
}
TAGS = [("<b>", "</b>"), ("<em>", "</em>"), ('<a href="/news?id=7">', "</a>")]
STAND_INS: dict[str, Callable[[int], str]] = {
    "X1X": lambda n: f"X{n + 1}X",
    "7301": lambda n: str(7301 + 13 * n),
    "X1": lambda n: f"X{n + 1}",
    "__1__": lambda n: f"__{n + 1}__",
    "Zorvex": lambda n: ["Zorvex", "Kalmir", "Dunvar"][n],
    "[1]": lambda n: f"[{n + 1}]",
    "#1": lambda n: f"#{n + 1}",
}


@dataclass
class Bench:
    hub: str
    target: str
    sources: list[str]
    references: list[str]
    articles: list[str]

    def service(self, checks: str = "retry") -> Service:
        model = {"hub": self.hub, "compute_type": "int8", "inter_threads": 1, "intra_threads": 1}
        return Service(Config.model_validate({"models": {"t5": model | {"checks": checks}}}))

    def bare(self, texts: list[str]) -> list[str]:
        folder = fetch(Source(hub=self.hub))
        engine = ctranslate2.Translator(str(folder), compute_type="int8", intra_threads=1)
        tokenizer = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
        task = f"translate English to {english_name(self.target)}: "
        tokens = tokenizer.encode([task + text for text in texts], out_type=str, add_eos=True)
        results = engine.translate_batch(tokens, beam_size=1, max_batch_size=32)
        return [tokenizer.decode(result.hypotheses[0]) for result in results]

    def bleu(self, outputs: list[str], references: list[str] | None = None) -> str:
        return f"{sacrebleu.corpus_bleu(outputs, [references or self.references]).score:.1f}"


def decorated(sentence: str, chance: random.Random) -> tuple[str, list[str], bool]:
    """A sentence with one to three kinds of piece, those pieces, and whether it is HTML."""
    kinds = chance.sample([*PIECES, "tag"], chance.randint(1, 3))
    is_html = "tag" in kinds
    words, pieces = (html.escape(sentence, quote=False) if is_html else sentence).split(), []
    if is_html:
        opening, closing = chance.choice(TAGS)
        first = chance.randrange(len(words))
        words[first] = opening + words[first]
        words[min(len(words) - 1, first + chance.randrange(3))] += closing
        pieces += [opening, closing]
    for kind in filter(PIECES.__contains__, kinds):
        pieces.append(chance.choice(PIECES[kind]))
        words.insert(chance.randint(0, len(words)), pieces[-1])
    return " ".join(words), pieces, is_html


def is_whole(output: str, pieces: list[str], is_html: bool) -> bool:
    if any(output.count(piece) != 1 for piece in pieces):
        return False
    return not is_html or bool(output.partition(pieces[0])[2].rpartition(pieces[1])[0].strip())


def without(output: str, pieces: list[str]) -> str:
    return " ".join(html.unescape(re.sub("|".join(map(re.escape, pieces)), "", output)).split())


def pieces(bench: Bench) -> None:
    cases = [decorated(text, random.Random(seed)) for seed, text in enumerate(bench.sources)]
    with bench.service() as service:
        plain = [result.text for result in service.translate(bench.sources, target=bench.target)]
        results = {}
        for is_html, format in [(False, "text"), (True, "html")]:
            texts = [text for text, _, its_html in cases if its_html == is_html]
            translations = service.translate(texts, target=bench.target, format=format)
            results |= dict(zip(texts, translations, strict=True))
    ours = [results[text] for text, _, _ in cases]
    print(f"plain sentences: BLEU {bench.bleu(plain)}")
    bare = bench.bare([text for text, _, _ in cases])
    for name, outputs in [("ct2serve", [result.text for result in ours]), ("bare model", bare)]:
        rows = list(zip(outputs, cases, strict=True))
        whole = sum(is_whole(output, *case[1:]) for output, case in rows)
        rest = bench.bleu([without(output, case[1]) for output, case in rows])
        print(f"{name}: {whole} of {len(rows)} whole, BLEU of the other words {rest}")
    print(f"ct2serve warned of {sum(bool(result.warnings) for result in ours)}")


def checks(bench: Bench) -> None:
    started = time.process_time()
    bare = bench.bare(bench.sources)
    between = time.process_time()
    with bench.service() as service:
        results = service.translate(bench.sources, target=bench.target)
        events = service.registry.find("t5").statistics.totals().events
    ours = bench.bleu([result.text for result in results])
    print(f"bare model: BLEU {bench.bleu(bare)}, {between - started:.0f} s of CPU")
    print(f"ct2serve: BLEU {ours}, {time.process_time() - between:.0f} s of CPU")
    print(f"{events['retry']} sentences or parts were retried; warnings:")
    problems = Counter(text.rpartition("): ")[2] for r in results for text in r.warnings)
    for problem, count in problems.most_common():
        print(f"{count:5} {problem}")


def cost(bench: Bench) -> None:
    """The CPU time of the checks, with callers that each send one sentence at a time."""
    seconds: Counter[str] = Counter()
    outputs: dict[str, list[str]] = {"off": [], "retry": []}
    with bench.service("off") as off, bench.service("retry") as retry:
        services = {"off": off, "retry": retry}
        for service in services.values():
            _call(service, bench.sources[:CALLERS], bench.target)
        # In the order off, retry, retry, off, so that a change in the machine's speed hits both.
        for mode in ("off", "retry", "retry", "off"):
            started = time.process_time()
            outputs[mode], _ = _call(services[mode], bench.sources, bench.target)
            seconds[mode] += time.process_time() - started
    for mode, texts in outputs.items():
        each = 1000 * seconds[mode] / (2 * len(texts))
        print(f"checks {mode}: BLEU {bench.bleu(texts)}, {each:.1f} ms of CPU a sentence")
    print(f"the checks cost {1 - seconds['off'] / seconds['retry']:.1%} of the throughput")


def gil(bench: Bench) -> None:
    """The CPU time of all Python threads and of the token callback: an upper bound for the GIL."""
    on_token, in_callback = _TokenCallback.on_token, 0.0

    def timed(callback: _TokenCallback, step: Any) -> bool:
        nonlocal in_callback
        started = time.thread_time()
        stops = on_token(callback, step)
        in_callback += time.thread_time() - started
        return stops

    def in_threads() -> float:
        clocks = (time.pthread_getcpuclockid(t.ident) for t in threading.enumerate() if t.ident)
        return sum(map(time.clock_gettime, clocks))

    with bench.service() as service:
        _call(service, bench.sources[:CALLERS], bench.target)
        with mock.patch.object(_TokenCallback, "on_token", timed):
            total, others = -time.process_time(), -in_threads()
            _, callers = _call(service, bench.sources, bench.target)
            total, others = total + time.process_time(), others + in_threads()
    shares = {"callers": callers, "batching": others, "token callback": in_callback}
    for name, spent in [*shares.items(), ("all Python", sum(shares.values()))]:
        print(f"{name}: {1000 * spent / len(bench.sources):.2f} ms a sentence, {spent / total:.1%}")


def _call(service: Service, texts: list[str], target: str) -> tuple[list[str], float]:
    """The translations, and the CPU time of the callers' own threads."""

    def translate(text: str) -> tuple[str, float]:
        started = time.thread_time()
        return service.translate(text, target=target).text, time.thread_time() - started

    with ThreadPoolExecutor(CALLERS) as callers:
        results = list(callers.map(translate, texts))
    return [text for text, _ in results], sum(seconds for _, seconds in results)


def articles(bench: Bench) -> None:
    lines = [list(own) for _, own in groupby(range(len(bench.sources)), bench.articles.__getitem__)]

    def by_article(texts: list[str]) -> list[str]:
        return [" ".join(texts[line] for line in own) for own in lines]

    with bench.service() as service:
        alone = [result.text for result in service.translate(bench.sources, target=bench.target)]
        whole = [r.text for r in service.translate(by_article(bench.sources), target=bench.target)]
    references = by_article(bench.references)
    print(f"{len(lines)} articles, each scored as one text")
    print(f"sentence by sentence: BLEU {bench.bleu(by_article(alone), references)}")
    print(f"as one paragraph: BLEU {bench.bleu(whole, references)}")


def standins(bench: Bench) -> None:
    for name, spell in STAND_INS.items():
        texts, used = [], []
        for seed, sentence in enumerate(bench.sources):
            chance, words = random.Random(seed), sentence.split()
            places = sorted(chance.choices(range(len(words)), k=chance.randint(1, 3)))
            for number, place in enumerate(places):
                words.insert(place + number, spell(number))
            texts.append(" ".join(words))
            used.append([spell(number) for number in range(len(places))])
        rows = list(zip(bench.bare(texts), used, strict=True))
        whole = sum(is_whole(output, own, False) for output, own in rows)
        rest = bench.bleu([without(output, own) for output, own in rows])
        print(f"{name:7} {whole} of {len(rows)} whole, BLEU of the other words {rest}", flush=True)


def main() -> None:
    measures = {
        measure.__name__: measure for measure in (pieces, checks, cost, gil, articles, standins)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hub", default="google-t5/t5-small", help="a model of the T5 family")
    parser.add_argument("--target", default="de")
    # The thresholds of the checks were chosen with the lines before these in view.
    parser.add_argument("--start", type=int, default=1200)
    parser.add_argument("--count", type=int, default=500)
    arguments = parser.parse_args()
    columns = (
        (arguments.data / name)
        .read_text("utf-8")
        .splitlines()[arguments.start :][: arguments.count]
        for name in ("news.en.txt", f"news.{arguments.target}.txt", "documents.txt")
    )
    measures[arguments.measure](Bench(arguments.hub, arguments.target, *columns))


if __name__ == "__main__":
    main()

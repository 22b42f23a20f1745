"""One news sentence per request: ct2serve beside onmt_server and the stock engine."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ctranslate2
import sacrebleu
import sentencepiece

from benchmarks.harness import Call, Load, Server, machine, markdown_table, start, start_ct2serve
from ct2serve.hosting.resources.cores import usable_cores
from ct2serve.hosting.store import Source, fetch

PREFIX = "translate English to German: "
PEER, OURS, BARE = "onmt_server", "ct2serve", "stock engine"
UNCHECKED, NO_KERNELS = "ct2serve, checks off", "ct2serve, kernels off"
# Sentences for each beam size and number of callers.
SAMPLES = {1: {1: 40, 8: 80, 32: 400}, 4: {1: 24, 8: 40, 32: 160}}
# Contenders take turns, so that a change in the machine's speed meets them all.
LONE_TURN = 4
# The peer answers one request at a time however many wait, so a sample gives its rate:
# every fourth sentence in order of length.
PEER_STRIDE = 4


@dataclass(frozen=True)
class Contender:
    server: Server
    call: Callable[[str], Call]
    read: Callable[[Any], str]
    setting: str

    def run(self, sentences: list[str], callers: int) -> Load:
        return self.server.drive([self.call(sentence) for sentence in sentences], callers)

    def texts(self, load: Load) -> list[str]:
        return [self.read(json.loads(reply)) for reply in load.replies]


def opennmt_client(server: Server, setting: str) -> Contender:
    return Contender(
        server,
        lambda text: Call.of_json("/translator/translate", [{"src": PREFIX + text}]),
        lambda reply: reply[0][0]["tgt"],
        setting,
    )


@dataclass(frozen=True)
class Bench:
    model: Path
    sources: list[str]
    references: list[str]
    peer: Path | None
    scale: float
    repeats: int

    @contextmanager
    def ours(self, beam: int, checks: str = "retry", **variables: str) -> Iterator[Contender]:
        entry = {"path": str(self.model), "device": "cpu", "compute_type": "int8"}
        entry |= {"decoding": {"beam_size": beam}, "checks": checks}
        with start_ct2serve({"models": {"t5": entry}}, **variables) as server:
            yield Contender(
                server,
                lambda text: Call.of_json(
                    "/v1/translate", {"text": text, "source": "en", "target": "de"}
                ),
                lambda reply: reply["translations"][0]["text"],
                "default",
            )

    @contextmanager
    def onmt_server(self, beam: int, threads: int) -> Iterator[Contender]:
        engine = {"inter_threads": 1, "intra_threads": threads, "compute_type": "int8"}
        entry = {
            "model": self.model.name,
            "ct2_model": self.model.name,
            "load": True,
            "ct2_translator_args": engine,
            "opt": {"beam_size": beam},
            "tokenizer": {"type": "sentencepiece", "model": f"{self.model.name}/spiece.model"},
        }
        conf = self.model.parent / "conf.json"
        conf.write_text(json.dumps({"models_root": ".", "models": [entry]}))
        command = [self.peer, "--ip", "127.0.0.1", "--model_config", conf]
        with start(command, "/translator/health", conf.parent) as server:
            yield opennmt_client(server, f"1 x {threads}")

    def best_peer(self, beam: int, stack: ExitStack) -> Contender:
        """It runs one request at a time, so only the threads of one replica can matter."""
        counts = sorted({1, min(4, usable_cores()), usable_cores()})
        peers = [stack.enter_context(self.onmt_server(beam, threads)) for threads in counts]
        loads = self.lone(dict(enumerate(peers)), self.sources[-2 * LONE_TURN :])
        print(f"beam {beam}, {PEER}:", {peers[n].setting: round(loads[n].rate, 2) for n in loads})
        return peers[max(loads, key=lambda number: loads[number].rate)]

    def lone(self, contenders: dict[Any, Contender], sentences: list[str]) -> dict[Any, Load]:
        loads = {name: Load() for name in contenders}
        for first in range(0, len(sentences), LONE_TURN):
            for name, contender in contenders.items():
                loads[name] += contender.run(sentences[first : first + LONE_TURN], 1)
        return loads

    def bare(self, beam: int, sentences: list[str], replicas: int) -> tuple[float, list[str]]:
        """All sentences in one call, which the engine sorts by length and cuts into batches."""
        tokenizer = sentencepiece.SentencePieceProcessor(str(self.model / "spiece.model"))
        # On a thread that ends, or this one's idle OpenMP helpers would slow the engine down.
        with ThreadPoolExecutor(1) as pool:
            engine = pool.submit(
                ctranslate2.Translator,
                str(self.model),
                compute_type="int8",
                inter_threads=replicas,
                intra_threads=usable_cores() // replicas,
            ).result()
        tokens = tokenizer.encode([PREFIX + sentence for sentence in sentences], out_type=str)
        engine.translate_batch(tokens[:replicas], max_batch_size=1, max_decoding_length=2)
        started = time.perf_counter()
        size = 64 if beam == 1 else 32
        results = engine.translate_batch(
            tokens, beam_size=beam, max_batch_size=size, return_scores=True
        )
        rate = len(sentences) / (time.perf_counter() - started)
        return rate, [tokenizer.decode(result.hypotheses[0]) for result in results]

    def bleu(self, texts: list[str], lines: Sequence[int] = ()) -> float:
        references = [self.references[line] for line in lines or range(len(texts))]
        return round(sacrebleu.corpus_bleu(texts, [references]).score, 2)

    def measure(self, beam: int, caller_counts: list[int]) -> Iterator[dict[str, Any]]:
        with ExitStack() as stack:
            contenders = {PEER: self.best_peer(beam, stack)} if self.peer else {}
            contenders[NO_KERNELS] = stack.enter_context(self.ours(beam, CT2SERVE_KERNELS="off"))
            contenders[OURS] = stack.enter_context(self.ours(beam))
            if beam == 1:
                contenders[UNCHECKED] = stack.enter_context(self.ours(beam, "off"))
            for contender in contenders.values():
                contender.run(self.sources[-2:], 1)
            few = {name: its for name, its in contenders.items() if name != UNCHECKED}
            for callers in caller_counts:
                sentences = self.sources[: int(SAMPLES[beam][callers] * self.scale)]
                if callers == max(SAMPLES[beam]):
                    yield from self.many_callers(contenders, beam, sentences, callers)
                    continue
                if callers == 1:
                    loads = self.lone(few, sentences)
                else:
                    loads = {name: its.run(sentences, callers) for name, its in few.items()}
                for name, load in loads.items():
                    yield self.row(beam, callers, name, contenders[name], load)

    def many_callers(
        self, contenders: dict[str, Contender], beam: int, sentences: list[str], callers: int
    ) -> Iterator[dict[str, Any]]:
        """Medians of alternating runs. The slow contenders run once, in the middle of them."""
        lines = {name: list(range(len(sentences))) for name in contenders}
        by_length = sorted(lines[OURS], key=lambda line: len(sentences[line]))
        lines[PEER] = sorted(by_length[PEER_STRIDE // 2 :: PEER_STRIDE])
        loads: dict[str, list[Load]] = {name: [] for name in contenders}
        bare: dict[int, list[tuple[float, list[str]]]] = {1: [], usable_cores(): []}
        for repeat in range(self.repeats):
            for name, contender in contenders.items():
                if name not in (PEER, NO_KERNELS) or repeat == self.repeats // 2:
                    loads[name].append(contender.run([sentences[n] for n in lines[name]], callers))
            for replicas, runs in bare.items():
                runs.append(self.bare(beam, sentences, replicas))
            # Only the engine's better setting goes on.
            replicas = max(bare, key=lambda count: bare[count][0][0])
            bare = {replicas: bare[replicas]}
        rates = {name: [round(load.rate, 1) for load in its] for name, its in loads.items()}
        print(f"beam {beam}:", rates | {BARE: [round(rate, 1) for rate, _ in bare[replicas]]})
        for name, its in loads.items():
            median = sorted(its, key=lambda load: load.rate)[len(its) // 2]
            median.peak_bytes = its[0].peak_bytes  # After one run each, like those that run once.
            yield (row := self.row(beam, callers, name, contenders[name], median, lines[name]))
        rate, texts = sorted(bare[replicas])[self.repeats // 2]
        yield dict.fromkeys(row, "") | {
            "Beam": beam,
            "Callers": callers,
            "Sentences": len(sentences),
            "Server": BARE,
            "Threads": f"{replicas} x {usable_cores() // replicas}",
            "Sentences/s": round(rate, 2),
            "BLEU": self.bleu(texts),
        }

    def row(
        self,
        beam: int,
        callers: int,
        name: str,
        contender: Contender,
        load: Load,
        lines: Sequence[int] = (),
    ) -> dict[str, Any]:
        return {
            "Beam": beam,
            "Callers": callers,
            "Sentences": len(load.replies),
            "Server": name,
            "Threads": contender.setting,
            "Sentences/s": round(load.rate, 2),
            "Median wait (s)": round(load.median_s, 3),
            "p95 (s)": round(load.p95_s, 3),
            "Peak MB": round(load.peak_bytes / 1e6),
            "Start-up (s)": round(contender.server.start_up_s, 1),
            "BLEU": self.bleu(contender.texts(load), lines),
        }


def ratios(rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """ct2serve against each other row of its case: a lone caller's wait, or else the rate."""
    ours = {(row["Beam"], row["Callers"]): row for row in rows if row["Server"] == OURS}
    for row in rows:
        if row["Server"] != OURS:
            measure = "Median wait (s)" if row["Callers"] == 1 else "Sentences/s"
            yield {
                "Beam": row["Beam"],
                "Callers": row["Callers"],
                "ct2serve against": row["Server"],
                "Measure": measure,
                "Ratio": round(ours[row["Beam"], row["Callers"]][measure] / row[measure], 2),
            }


def kernels_in_use() -> str:
    """Asked in another process, since this one's engine must stay as it is."""
    program = "from ct2serve import kernels; print(kernels.activate())"
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    beams = sorted({row["Beam"] for row in rows})
    figure = Figure(figsize=(4.5 * len(beams), 3.4), layout="constrained")
    for axes, beam in zip(figure.subplots(1, len(beams), squeeze=False)[0], beams, strict=True):
        for name, offset, colour in (
            (PEER, -0.2, "#9aa0a6"),
            (OURS, 0.2, "#1a73e8"),
            (BARE, 0, "k"),
        ):
            its = [row for row in rows if (row["Beam"], row["Server"]) == (beam, name)]
            rates = [row["Sentences/s"] for row in its]
            if name == BARE and its:
                axes.axhline(max(rates), color=colour, linestyle=":", label=name)
            elif its:
                bars = axes.bar(
                    [n + offset for n in range(len(its))], rates, 0.4, color=colour, label=name
                )
                axes.bar_label(bars, fmt="%.1f")
                axes.set_xticks(range(len(its)), [row["Callers"] for row in its])
        axes.set(title="Greedy" if beam == 1 else f"Beam {beam}", xlabel="Callers")
        axes.set(ylabel="Sentences per second")
        axes.legend(loc="center left", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with news.en.txt and news.de.txt")
    parser.add_argument("--onmt-server", type=Path, help="the peer's program; left out, no peer")
    parser.add_argument("--beams", type=int, nargs="+", choices=SAMPLES, default=[1, 4])
    parser.add_argument("--callers", type=int, nargs="+", choices=SAMPLES[1], default=[1, 8, 32])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sentence counts")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    parser.add_argument("--model", default="google-t5/t5-small", help="a T5 model's hub name")
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    sources, references = (
        (arguments.data / f"news.{code}.txt").read_text("utf-8-sig").splitlines()
        for code in ("en", "de")
    )
    with tempfile.TemporaryDirectory() as work:
        model = Path(shutil.copytree(fetch(Source(hub=arguments.model)), Path(work, "t5")))
        config = model / "config.json"  # onmt_server adds no end token itself.
        config.write_text(json.dumps(json.loads(config.read_bytes()) | {"add_source_eos": True}))
        peer = arguments.onmt_server and arguments.onmt_server.absolute()
        bench = Bench(model, sources, references, peer, arguments.scale, arguments.repeats)
        rows = [row for beam in arguments.beams for row in bench.measure(beam, arguments.callers)]
    print(f"\n{machine()}, CTranslate2 {ctranslate2.__version__}. {kernels_in_use()}")
    print(f"\n{markdown_table(rows)}\n\n{markdown_table(list(ratios(rows)))}")
    if arguments.plot:
        plot(rows, arguments.plot)


if __name__ == "__main__":
    main()

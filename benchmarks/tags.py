"""Whether tags land on the right words.

    python -m benchmarks.tags [--set development] [--hub google-t5/t5-base]

The sentences in tagged/ were written and labelled by a language model, which saw plain
translations but no placements. A label lists the stems that a tag must enclose: `a/b` is either,
`?a` is optional, and `;` leads to the next tag's label. Placement was tuned on `development` only.
"""

import argparse
import html
import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ct2serve.config.schema import Config
from ct2serve.service import Service

ARTICLES = re.compile(r"d(er|ie|as|e[nms])|ein(e[nmrs]?)?|l[ea]?|les|une?|des?|du|d")
# Allowed inside a tag, and at its edge if the tagged words have such a word too.
SMALL_WORDS = re.compile(
    r"a[nm]|auf|aus|als|bei|für|i[nm]|mit|pro|vo[nm]|zu[mr]?|sie|sich|es|ist|noch|wurde|hat|"
    r"à|avec|aux?|en|par|pour|sur|dans|vous|nous|qui|que|a|été|est|an|année|ne|n|se|s"
)
# Allowed beside a verb in the past.
AUXILIARIES = re.compile(r"a|ont|est|été|hat|haben|ist|wurden?|sich")
ENGLISH_SMALL_WORDS = re.compile(r"\b(at|in|on|of|to|us|who|when|until|here|now|again|every)\b")
TAGGED = re.compile(r"\[(.*?)\]")


@dataclass(frozen=True)
class Case:
    target: str
    sentence: str
    labels: list[str]

    @property
    def page(self) -> str:
        names = iter("bi")
        return TAGGED.sub(lambda tag: "<{0}>{1}</{0}>".format(next(names), tag[1]), self.sentence)


def read_cases(name: str) -> list[Case]:
    lines = (Path(__file__).parent / "tagged" / f"{name}.txt").read_text("utf-8").splitlines()
    rows = (line.split(" | ") for line in lines if not line.startswith("#"))
    return [Case(target, sentence, labels.split(" ; ")) for target, sentence, labels in rows]


def has_stems(text: str, label: str) -> bool:
    required = (stem for stem in label.split() if not stem.startswith("?"))
    return all(re.search(stem.replace("/", "|"), text.lower()) for stem in required)


def is_right(enclosed: str, label: str, tagged: str) -> bool:
    """It holds every stem, and no other word but an article or a permitted small word."""
    # A short optional stem, such as `?im`, is a whole word.
    patterns = [stem.lstrip("?").replace("/", "|") for stem in label.split()]
    exact = (stem[0] == "?" and len(stem) < 5 for stem in label.split())
    stems = re.compile("|".join(f"^{p}$" if e else p for p, e in zip(patterns, exact, strict=True)))
    words = re.findall(r"\w+", enclosed.lower())
    loose_edges = bool(ENGLISH_SMALL_WORDS.search(tagged.lower()))
    return has_stems(enclosed, label) and all(
        stems.search(word)
        or ARTICLES.fullmatch(word)
        or (AUXILIARIES.fullmatch(word) and tagged.endswith("ed"))
        or (SMALL_WORDS.fullmatch(word) and (loose_edges or 0 < index < len(words) - 1))
        for index, word in enumerate(words)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=["development", "test"], default="test")
    parser.add_argument("--hub", default="google-t5/t5-small")
    parser.add_argument("--show", action="store_true", help="print each wrong placement")
    arguments = parser.parse_args()
    cases = read_cases(arguments.set)
    model = {"hub": arguments.hub, "compute_type": "int8", "inter_threads": 1, "intra_threads": 1}
    counts: Counter[str] = Counter()
    with Service(Config.model_validate({"models": {"m": model}})) as service:
        service.translate("Hello.", source="en", target="de")
        started = time.process_time()
        for target in sorted({case.target for case in cases}):
            own = [case for case in cases if case.target == target]
            pages = [case.page for case in own]
            results = service.translate(pages, source="en", target=target, format="html")
            for case, result in zip(own, results, strict=True):
                text = html.unescape(result.text)
                tags = zip("bi", case.labels, TAGGED.findall(case.sentence), strict=False)
                for name, label, tagged in tags:
                    enclosed = text.partition(f"<{name}>")[2].partition(f"</{name}>")[0]
                    verdict = "right" if is_right(enclosed, label, tagged) else "wrong"
                    if not has_stems(text, label):
                        verdict = "not in the translation"
                    counts[verdict] += 1
                    counts[f"{verdict}, warned"] += bool(result.warnings)
                    if arguments.show and verdict != "right":
                        print(f"{verdict}: {case.sentence} -> {text}", *result.warnings)
        seconds = time.process_time() - started
    print(f"{len(cases)} sentences, {seconds:.1f} s of CPU")
    for verdict in ("right", "wrong", "not in the translation"):
        print(f"{counts[verdict]:4} tags {verdict} ({counts[f'{verdict}, warned']} with a warning)")


if __name__ == "__main__":
    main()

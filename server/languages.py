"""One spelling for each language, whichever a client, a model or a configuration uses."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from babel.core import Locale, get_global

# Scripts that put no spaces between words, as the inside of a character class of `regex`.
SPACELESS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"

# For menus, before a model is loaded. A loaded model's own vocabulary decides what it takes.
_WHISPER_CODES = """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi
    hr ht hu hy id is it ja jv ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my nb ne nl
    nn oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi
    yi yo zh
"""
WHISPER_LANGUAGES = tuple(_WHISPER_CODES.split())

# Anything longer is no code and no name. Cutting it keeps the caches small.
_LONGEST = 64

# Where translation clients and models differ from the Unicode locale data.
_SPELLINGS = {
    "zt": "zh-Hant",
    "pb": "pt-BR",
    "no": "nb",
    "nor": "nb",
    "fil": "tl",
    "tgl": "tl",
    "tl": "tl",
    "tw": "tw",
    "twi": "tw",
    "fuv": "ff",
    "pbt": "ps",
    "quy": "qu",
    "pob": "pt-BR",
    # NLLB has these beside the languages that they would otherwise be merged with.
    "ajp": "ajp",
    "prs": "prs",
}
_OTHER_NAMES = {
    "bengali": "bn",
    "castilian": "es",
    "chinese (simplified)": "zh",
    "chinese (traditional)": "zh-Hant",
    "dari": "prs",
    "farsi": "fa",
    "mandarin": "zh",
    "myanmar": "my",
    "nynorsk": "nn",
    "portuguese (brazil)": "pt-BR",
}
_SUBTAG = re.compile(r"[-_]")


def normalize(code: str) -> str:
    """The canonical spelling: `de`, `zh`, `zh-Hant`, `pt-BR`. An unknown code is only tidied."""
    return _normalize(code.strip()[:_LONGEST].lower())


def closest(code: str, served: Iterable[str]) -> str | None:
    """The served code, as spelled there, that means `code`, or else a variant of its language."""
    wanted = normalize(code)
    base = language_of(wanted)
    best: tuple[tuple[bool, int], str] | None = None
    for spelling in served:
        candidate = normalize(spelling)
        if candidate == wanted:
            return spelling
        if language_of(candidate) == base:
            distance = (script_of(candidate) != script_of(wanted), len(candidate))
            if best is None or distance < best[0]:
                best = (distance, spelling)
    return best[1] if best else None


def english_name(code: str) -> str:
    """`German`, `Traditional Chinese`, `Serbian (Latin)`. An unknown code stands for itself."""
    code = normalize(code)
    english = Locale("en")
    if name := english.languages.get(code.replace("-", "_")):
        return str(name)
    base, *rest = code.split("-")
    if base not in english.languages:
        return code
    details = [english.scripts.get(tag) or english.territories.get(tag, tag) for tag in rest]
    return f"{english.languages[base]} ({', '.join(details)})"


def is_locale(name: str) -> bool:
    """Whether a file's or a folder's name looks like `de`, `pt_BR` or `zh-Hant`."""
    has_shape = re.fullmatch(r"[a-zA-Z]{2}(?:[-_][a-zA-Z0-9]{2,4}){0,2}", name)
    return bool(has_shape) and english_name(name) != normalize(name)


def language_of(code: str) -> str:
    """A canonical code without its script and region."""
    return code.partition("-")[0]


def script_of(code: str) -> str | None:
    """The ISO 15924 script in which the language of a canonical code is written, if known."""
    base, *rest = code.split("-")
    return next((tag for tag in rest if len(tag) == 4), None) or _usual_script(base)


@lru_cache(maxsize=2048)
def _normalize(code: str) -> str:
    if len(code) > 3 and code[2] not in "-_" and code[3] not in "-_":
        code = _codes_by_name().get(code, code)
    first, *rest = _SUBTAG.split(code)
    base, *implied = _SUBTAG.split(
        _SPELLINGS.get(first) or get_global("language_aliases").get(first, first)
    )
    tags = rest + implied
    script = next((tag.title() for tag in tags if len(tag) == 4), None)
    others = [tag.upper() if len(tag) < 4 else tag for tag in rest or implied if len(tag) != 4]
    if base == "zh":  # Its regions only ever stand for a script.
        script = script or ("Hant" if {"TW", "HK", "MO", "CHT"} & set(others) else None)
        others = []
    if script == _usual_script(base) or (base, script) == ("ko", "Hang"):
        script = None
    return "-".join(filter(None, [base, script, *others]))


def _usual_script(base: str) -> str | None:
    likely = get_global("likely_subtags").get(base)
    return str(likely).split("_")[1] if likely else None


@cache
def _codes_by_name() -> dict[str, str]:
    return {name.lower(): code for code, name in Locale("en").languages.items()} | _OTHER_NAMES

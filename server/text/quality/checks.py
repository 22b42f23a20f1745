"""What can be seen to be wrong with a translation without knowing either language."""

import math
import re
from collections import Counter
from enum import Enum

import regex

from ct2serve.converters.folder.manifest import Thresholds
from ct2serve.languages import SPACELESS, language_of
from ct2serve.text.markup.writing import has_letters, weight

# The source and the target, in canonical spelling, if they are known.
Languages = tuple[str | None, str | None]


class Fault(Enum):
    """From the worst to the mildest. The value is what a warning says."""

    UNREADABLE = "the model's vocabulary lacks its letters, so it is left as it was"
    TOO_LONG = "it does not fit the model, so it is left as it was"
    LOST = "the model lost a protected piece, so it is left as it was"
    EMPTY = "the model gave no translation, so it is left as it was"
    LOOPING = "the model repeated itself or ran on, so it is left as it was"
    # The same fault with `checks: warn`, which keeps what the model wrote.
    REPEATED = "the model repeated itself or ran on"
    CUT_OFF = "the translation was cut off at the length limit"
    SHORT = "the translation is far shorter than its source, and may be incomplete"
    LONG = "the translation is far longer than its source, and may be invented"
    UNSURE = "the model is unsure of the translation, which may be invented"
    NUMBER = "the translation lacks a number or its currency"
    COPIED = "the translation is a copy of its source"
    UNKNOWN = "the translation needs a character that the model cannot write"
    UNBALANCED = "the translation has a bracket or quotation mark without its partner"


# How long a language's text is beside the same in English. Most are near the default.
_LENGTHS = {"en": 1.0} | dict.fromkeys(["de", "el", "es", "fr", "it", "nl", "pt", "ro"], 1.17)
_DEFAULT_LENGTH = 1.05
# The least share of the expected length, by the source's length. Short texts vary more.
_SHORTEST = [(150, 0.6), (60, 0.52), (25, 0.35), (0, 0.15)]
_LONGEST_LOOP = 8

_WORD = regex.compile(rf"(?V1)[{SPACELESS}]|[\w--[{SPACELESS}]]+")
_LINE_END = re.compile(r"[\n\r\v\f\x85\u2028\u2029]+")
_NUMBER = re.compile(r"\d+")
# A small or round number, or a decade, is often spelled out or written another way.
_EXACT_NUMBER = re.compile(r"[0-9]{3,}+(?<!00)(?!s)")
_PRICE_END = re.compile(r"[$€£¥₹] ?(?:\d++[.,](?=\d))*+(\d++)")
_CURRENCY = regex.compile(r"\p{Sc}|\b[A-Z]{3}\s?\d")
_SAID_TWICE = re.compile(r"(.+[.!?]) \1")
_QUOTE = re.compile('["“”„«»]')
_SINGLE_QUOTE = re.compile(r"(?<!\w)['‘’]|['‘’](?!\w)")
_UNIT = re.compile(r"(?<!\d)(\d++) ?([kMGTPmµμn]?(?:Wh?|V|Ah?|Hz|Pa|J|N|bit|bps|[BbLmgs]))\b")
_UNKNOWN_TOKENS = ("⁇", "<unk>", "\ufffd")


def is_empty(target: str) -> bool:
    return not has_letters(target) and not _NUMBER.search(target)


def find_fault(source: str, target: str, languages: Languages, limits: Thresholds) -> Fault | None:
    if is_empty(target):
        return Fault.EMPTY
    source_words, target_words = _WORD.findall(source), _WORD.findall(target)
    ours, theirs = _most_repeats(source_words), _most_repeats(target_words)
    expected, length = _expected_length(source, languages), weight(target)
    said_twice = ours == 1 and _SAID_TWICE.fullmatch(target)
    # Three in a row can be sound, unless they are much of the sentence.
    loops = theirs > (ours if ours >= 3 else 1.5 * ours + 1) and (
        theirs > 3 or len(set(target_words)) < 0.7 * len(target_words)
    )
    if loops or said_twice or length > (limits.runaway_ratio or math.inf) * expected + 30:
        return Fault.LOOPING
    # Models lose count in real repetition, and with it the words that follow.
    miscounted = ours >= 5 and (theirs < ours or len(set(target_words)) < len(set(source_words)))
    if miscounted or is_short(source, target, languages, limits):
        return Fault.SHORT
    if expected >= 20 and length > (limits.long_ratio or math.inf) * expected + 10:
        return Fault.LONG
    if _lacks_number(source, target):
        return Fault.NUMBER
    if _is_copy(source_words, target_words, languages):
        return Fault.COPIED
    if any(token in target and token not in source for token in _UNKNOWN_TOKENS):
        return Fault.UNKNOWN
    if not _is_balanced(target) and _is_balanced(source) and not _SINGLE_QUOTE.search(source):
        return Fault.UNBALANCED
    return None


def is_short(source: str, target: str, languages: Languages, limits: Thresholds) -> bool:
    length = weight(source)
    least = next(share for threshold, share in _SHORTEST if length >= threshold)
    if weight(target) < (limits.short_scale or 0) * least * _expected_length(source, languages):
        return True
    # In an enumeration, a dropped item hardly changes the length.
    numbers, kept = set(_NUMBER.findall(source)), set(_NUMBER.findall(target))
    return len(numbers) >= 8 and len(kept) < len(numbers) and not numbers <= kept


def tidied(source: str, target: str) -> str:
    """Undoes two habits of models: ending what is no sentence, and changing a unit's case."""
    # SentencePiece pads its sign for an unknown token, even in the middle of a word.
    target = _LINE_END.sub(" ", target if "⁇" in source else target.replace(" ⁇ ", "⁇")).strip()
    if target.endswith((".", "。")) and not _ends_in_abbreviation(target):
        if source[-1] in ",;:，；：、":
            target = target[:-1] + _like(source[-1], wide=target[-1] == "。")
        elif source[-1].isalnum() or not source[-1].isprintable():
            target = target[:-1].rstrip()
    if units := set(_UNIT.findall(source)):
        spellings = Counter((number, unit.lower()) for number, unit in units)
        for number, unit in units:
            if spellings[number, unit.lower()] == 1:
                target = re.sub(rf"(?i)(?<!\d)({number} ?){unit}\b", rf"\g<1>{unit}", target)
    return target


def _like(punctuation: str, wide: bool) -> str:
    index = ",;:，；：、".index(punctuation) % 3
    return ("，；：" if wide else ",;:")[index]


def _ends_in_abbreviation(text: str) -> bool:
    last = text.rpartition(" ")[2][:-1]
    return "." in last or last in ("etc", "usw")


def _expected_length(source: str, languages: Languages) -> float:
    ours, theirs = (_LENGTHS.get(language_of(code or ""), _DEFAULT_LENGTH) for code in languages)
    return weight(source) * theirs / ours


def _most_repeats(words: list[str]) -> int:
    """How often in a row the most repeated word or short phrase comes."""
    words = [word.lower() for word in words]
    if len(set(words)) == len(words):
        return 1
    most = 1
    for period in range(1, min(_LONGEST_LOOP, len(words) // 2) + 1):
        run = 0
        for word, later in zip(words, words[period:], strict=False):
            run = run + 1 if word == later else 0
            if run >= most * period:
                most += 1
    return most


def _lacks_number(source: str, target: str) -> bool:
    if numbers := _EXACT_NUMBER.findall(source):
        digits = "".join(str(int(digit)) for digit in filter(str.isdecimal, target))
        if not all(number in digits for number in numbers):
            return True
    # A word after the amount may be the currency's name.
    ends = _PRICE_END.findall(source)
    if not ends or _CURRENCY.search(target):
        return False
    return any(re.search(rf"(?<!\d){end}(?:[.,;!?)]+\s|\W*$)", target) for end in ends)


def _is_copy(source_words: list[str], target_words: list[str], languages: Languages) -> bool:
    """One or two words are too often the same in both languages to tell."""
    if None in languages or len({language_of(code or "") for code in languages}) == 1:
        return False
    words = [word for word in source_words if word.isalpha()]
    kept = set(target_words)
    # In a text of capitals, models translate a word or two and take the rest for names.
    share = 0.7 if all(map(str.isupper, words)) else 0.9
    return len(words) >= 3 and sum(word in kept for word in words) >= share * len(words)


def _is_balanced(text: str) -> bool:
    return len(_QUOTE.findall(text)) % 2 == 0 and all(
        sum(map(text.count, opening)) == sum(map(text.count, closing))
        for opening, closing in [("(（", ")）"), ("[", "]"), ("「", "」")]
    )

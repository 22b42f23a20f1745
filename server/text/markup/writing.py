"""What the other modules need to know about writing systems."""

import re
import unicodedata

import regex

from ct2serve.languages import SPACELESS

# Within a sentence, the nth protected word is the nth character of this private-use plane.
FIRST_KEPT = 0xF0000
# Further on in that plane, a block for each of these holds the words that stand for numbers.
COUNT_SELECTORS = ("other", "zero", "one", "two", "few", "many", *(f"={n}" for n in range(24)))
_BLOCK = 0x800
KEPT = "\U000f0000-\U000fffff"
KEPT_WORD = regex.compile(f"([{KEPT}])")

# A word, a number, the `l'` before a word, one character of a spaceless script, or any other
# visible character.
TOKEN = regex.compile(
    rf"(?V1)[{SPACELESS}]\p{{M}}*+|\d++(?:[.,:]\d++)++"
    r"|(?i:[cdjlmnst]|(?:jus|lors|puis)?qu)['’](?=\p{Latin})"
    rf"|(?:[[\p{{L}}\p{{M}}\p{{N}}\u00ad\u200c⁇]--[{SPACELESS}]]"
    rf"|(?<=\p{{L}})['’\u200b\u2060](?=\p{{Latin}}))++|\S"
)

# Hints for line breaking and direction. A joiner stays in the scripts whose spelling it changes.
_INVISIBLE = regex.compile(
    r"[\u00ad\u034f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    r"|(?<=[\p{Latin}\p{Cyrillic}\p{Greek}])[\u200c\u200d]++"
)
# Text without these can take a shorter way.
BEYOND_LATIN = re.compile(r"[^\x00-\u02ff\u2010-\u20ac]")
_LETTER = regex.compile(r"\p{L}")
_WIDE = regex.compile(rf"[{SPACELESS}\u3000-\u303f\uff00-\uff65]")
_WIDE_END = regex.compile(r"[。！？，；：、][”’」』）]*$")
# How many letters of English one character is worth, beyond itself.
_DENSE = [
    (regex.compile(r"\p{Han}"), 2.4),
    (regex.compile(r"\p{Hangul}"), 1.5),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Ethiopic}]"), 0.9),
    (regex.compile(r"[\p{Hebrew}\p{Arabic}]"), 0.3),
]


def kept_character(index: int, selector: str | None = None) -> str:
    """`selector` is for a word that stands for a number: its plural category, or its value."""
    if selector is None:
        return chr(FIRST_KEPT + index)
    block = COUNT_SELECTORS.index(selector) if selector in COUNT_SELECTORS else 0
    return chr(FIRST_KEPT + (block + 1) * _BLOCK + index)


def count_selector(word: str) -> str | None:
    """The selector that `kept_character` was given for this word."""
    block = (ord(word) - FIRST_KEPT) // _BLOCK if len(word) == 1 else 0
    return COUNT_SELECTORS[block - 1] if 0 < block <= len(COUNT_SELECTORS) else None


def ordinary(text: str) -> str:
    """Spelled as models know it: composed, with plain hyphens and no invisible characters."""
    if text.isascii():
        return text
    text = _INVISIBLE.sub("", text).replace("\u2010", "-").replace("\u2011", "-")
    return unicodedata.normalize("NFC", text)


def is_punctuation(token: str) -> bool:
    return not token[0].isalnum() and ord(token[0]) < FIRST_KEPT and token[0] != "⁇"


def has_letters(text: str) -> bool:
    return _LETTER.search(text) is not None


def is_spaceless(character: str) -> bool:
    return _WIDE.match(character) is not None


def weight(text: str) -> float:
    """A length that can be compared across scripts."""
    if text.isascii() or not BEYOND_LATIN.search(text):
        return len(text)
    return len(text) + sum(extra * len(script.findall(text)) for script, extra in _DENSE)


def gap_after(source: str, translation: str, gap: str) -> str:
    """The source's gap after a sentence, with a space more or less if the target script wants."""
    was_wide, is_wide = (
        bool(_WIDE_END.search(text[-4:])) or is_spaceless(text[-1:])
        for text in (source, translation)
    )
    if gap == "" and was_wide and not is_wide:
        return " "
    if gap == " " and not was_wide and _WIDE_END.search(translation[-4:]):
        return ""
    return gap

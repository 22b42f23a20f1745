"""What the other modules need to know about writing systems."""

import regex

from ct2serve.languages import SPACELESS

# Within a sentence, the nth protected word is the nth character of this private-use plane.
FIRST_KEPT = 0xF0000
KEPT = "\U000f0000-\U000fffff"
KEPT_WORD = regex.compile(f"([{KEPT}])")

# A word, a number, one character of a spaceless script, or any other visible character.
TOKEN = regex.compile(
    rf"(?V1)[{SPACELESS}]\p{{M}}*+|\d++(?:[.,:]\d++)++"
    rf"|(?:[[\p{{L}}\p{{M}}\p{{N}}\u00ad\u200c⁇]--[{SPACELESS}]]|(?<=\p{{L}})['’](?=\p{{Latin}}))++|\S"
)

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


def has_letters(text: str) -> bool:
    return _LETTER.search(text) is not None


def is_spaceless(character: str) -> bool:
    return _WIDE.match(character) is not None


def weight(text: str) -> float:
    """A length that can be compared across scripts."""
    if text.isascii():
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

"""Lines of a paragraph, none of which may begin like another kind of block."""

import re

# Marks a space of the text, at which a line may end. One within code or a tag is no such place.
SPACE = "\0"

_BLOCK_START = re.compile(
    r"(?:[-+*_=:|~]++|#{1,6}+|\d{1,9}+[.)]|\[[ xX]\])(?![^\s\0])|>|```|~~~|:::|!!!|\[!"
)
_NO_LINE_START = re.compile(rf"{_BLOCK_START.pattern}|[<|]|\$\$|\{{[{{%:]|\[\^|\Z")


def escape_line_start(text: str) -> str:
    text = text.lstrip(SPACE)
    if not _BLOCK_START.match(text):
        return text
    digits = len(text) - len(text.lstrip("0123456789"))
    return f"{text[:digits]}\\{text[digits:]}"


def wrapped(content: str, width: int) -> str:
    """With a width of 0, no line ends are added."""
    if not width:
        return content.replace(SPACE, " ")
    first, *words = content.split(SPACE)
    pieces, column = [first], len(first.rpartition("\n")[2])
    for word in words:
        is_full = column + 1 + len(word.partition("\n")[0]) > width
        # A backslash or spaces before a line end would make it a hard break.
        can_end = pieces[-1][-1:] not in "\\\n" and not word[:1].isspace()
        if is_full and can_end and not _NO_LINE_START.match(word):
            pieces += ["\n", word]
            column = len(word)
        else:
            pieces += [" ", word]
            column += 1 + len(word)
        if "\n" in word:
            column = len(word.rpartition("\n")[2])
    return "".join(pieces)

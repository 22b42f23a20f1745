"""Large catalogues, made from nothing. Every tenth string is a plural, where the format has any."""

from collections.abc import Callable

_TEXT = "Room {n} has a red door and a lamp for %s."
_ONE, _OTHER = "Room {n} has %d lamp.", "Room {n} has %d lamps."


def _catalog(head: str, single: str, plural: str, tail: str = "") -> Callable[[int], bytes]:
    def make(size: int) -> bytes:
        content, number = bytearray(head.encode()), 0
        while len(content) < size:
            number += 1
            content += (single if number % 10 else plural).replace("{n}", str(number)).encode()
        return bytes(content + tail.encode())

    return make


_UNIT = (
    '<trans-unit id="k{n}">\n  <source>Room {n} has <g id="1">a red door</g> and a lamp for '
    '<x id="2"/>.</source>\n</trans-unit>\n'
)
_PARAGRAPH = "<p>Room {n} has <b>a red door</b> and a lamp.</p>\n"
_SENTENCE = "Room {n} has <b>a red door</b> and a lamp. "

# Each makes a source of about so many bytes.
CATALOGS = {
    "messages.po": _catalog(
        "",
        f'#, c-format\nmsgid "{_TEXT}"\nmsgstr ""\n\n',
        f'#, c-format\nmsgid "{_ONE}"\nmsgid_plural "{_OTHER}"\nmsgstr[0] ""\nmsgstr[1] ""\n\n',
    ),
    "messages.json": _catalog(
        "{\n",
        f'  "k{{n}}": "{_TEXT}",\n',
        f'  "k{{n}}_one": "{_ONE}",\n  "k{{n}}_other": "{_OTHER}",\n',
        '  "last": ""\n}\n',
    ),
    "messages.yml": _catalog(
        "en:\n", f"  k{{n}}: {_TEXT}\n", f"  k{{n}}:\n    one: {_ONE}\n    other: {_OTHER}\n"
    ),
    "messages.xlf": _catalog(
        '<xliff version="1.2"><file><body>\n', _UNIT, _UNIT, "</body></file></xliff>\n"
    ),
    "strings.xml": _catalog(
        "<resources>\n",
        f'<string name="k{{n}}">{_TEXT}</string>\n',
        f'<plurals name="k{{n}}"><item quantity="one">{_ONE}</item>'
        f'<item quantity="other">{_OTHER}</item></plurals>\n',
        "</resources>\n",
    ),
    "paragraphs.xml": _catalog("<book>\n", _PARAGRAPH, _PARAGRAPH, "</book>\n"),
    "one-block.xml": _catalog("<p>", _SENTENCE, _SENTENCE, "</p>\n"),
}

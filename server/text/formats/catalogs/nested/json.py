"""JSON: nested keys, i18next and ARB. The standard parser gives no positions of members."""

import json
import re
from collections.abc import Iterator
from heapq import merge
from operator import attrgetter

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.entries import Budget, Entry, Group
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.spans import Span, replace_spans
from ct2serve.text.formats.catalogs.messages import malformed
from ct2serve.text.formats.catalogs.nested.tree import String, spans_of
from ct2serve.text.markup.passages import Section

# With comments, which browser extensions and editors allow.
_SPACE = re.compile(r"(?:[ \t\r\n]++|//[^\r\n]*+|/\*(?s:.*?)\*/)*+")
_OTHER_VALUE = re.compile(
    r"true|false|null|-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
)
_INDENT = re.compile(r"(?:\r?\n)?[ \t]*+\Z")
_ESCAPED_LETTER = re.compile(r"\\u(?!00[0-7])")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder()


def read_file(file: File) -> Iterator[Section]:
    root = read_entries(file)
    # ARB names its language.
    locales = [c for c in root.children if c.key == "@@locale" and isinstance(c, String)]
    spans = spans_of(file, root, _Syntax(file.text()), names_language=bool(locales))
    name = json.dumps(file.target_name("_")) if file.target else None
    edits = [Span(c.value_start, c.value_end, (), lambda _: name) for c in locales if name]
    return replace_spans(file.text(), merge(spans, edits, key=attrgetter("start")))


def read_entries(file: File) -> Group:
    text = file.text()
    if not text.strip():
        return Group("", 0, len(text), 0, separator=",")
    parser = _Parser(file)
    root = parser.value("", parser.skip(0), parser.skip(0), 0)
    if parser.skip(root.end) < len(text):
        raise parser.error(parser.skip(root.end), "there is more after the end")
    if not isinstance(root, Group):
        raise parser.error(root.start, "a catalogue is an object or a list")
    return root


class _Parser:
    def __init__(self, file: File) -> None:
        self._text, self._budget = file.text(), Budget(file)

    def skip(self, position: int) -> int:
        space = _SPACE.match(self._text, position)
        assert space
        return space.end()

    def value(self, key: str, start: int, position: int, depth: int) -> Entry | Group:
        """The member that begins at `start`, and whose value is at `position`."""
        self._budget.add(depth)
        first = self._text[position : position + 1]
        if first == '"':
            value, end = self._string(position)
            return String(key, start, end, value=value, value_start=position, value_end=end)
        if first in ("{", "["):
            group = Group(key, start, 0, position + 1, separator=",")
            group.end = self._children(group, "}" if first == "{" else "]", depth)
            return group
        if other := _OTHER_VALUE.match(self._text, position):
            return Entry(key, start, other.end(), None if other[0] == "null" else other[0])
        raise self.error(position, "a value is missing")

    def _children(self, group: Group, closing: str, depth: int) -> int:
        position = self.skip(group.inside)
        while not self._text.startswith(closing, position):
            if group.children:
                comma = position
                position = self._after(",", comma, f"a comma or '{closing}' is missing")
                if self._text.startswith(closing, position):
                    raise self.error(comma, f"no comma may stand before '{closing}'")
            key, start = str(len(group.children)), position
            if closing == "}":
                self._after('"', position, "a key in double quotes is missing")
                key, position = self._string(position)
                position = self._after(":", self.skip(position), "a colon is missing")
            group.children.append(child := self.value(key, start, position, depth + 1))
            position = self.skip(child.end)
        return position + 1

    def _after(self, sign: str, position: int, problem: str) -> int:
        if not self._text.startswith(sign, position):
            raise self.error(position, problem)
        return position if sign == '"' else self.skip(position + 1)

    def _string(self, position: int) -> tuple[str, int]:
        try:
            return _DECODER.raw_decode(self._text, position)
        except json.JSONDecodeError as error:
            problem = error.msg.lower().removesuffix(" at").removesuffix(" starting")
            raise self.error(error.pos, problem) from None

    def error(self, position: int, problem: str) -> InvalidRequest:
        return malformed(self._text, position, "JSON", problem)


class _Syntax:
    def __init__(self, text: str) -> None:
        self._text = text
        self._is_ascii = text.isascii() and _ESCAPED_LETTER.search(text) is not None

    def literal(self, group: Group, like: String, value: str) -> str:
        is_ascii = self._is_ascii or _SURROGATE.search(value) is not None
        literal = json.dumps(value, ensure_ascii=is_ascii)
        escapes_slashes = "\\/" in self._text[like.value_start : like.value_end]
        return literal.replace("/", "\\/") if escapes_slashes else literal

    def member(self, group: Group, like: String, key: str, literal: str) -> str:
        key_end = _DECODER.raw_decode(self._text, like.start)[1]
        colon = self._text[key_end : like.value_start]
        indent = _INDENT.search(self._text, max(0, like.start - 200), like.start)
        space = indent[0] if indent and indent[0] else " " * colon.endswith(" ")
        return f"{self.literal(group, like, key)}{colon}{literal},{space}"

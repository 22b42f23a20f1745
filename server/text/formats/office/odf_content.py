"""What an OpenDocument paragraph holds. Its spans, which nest, are read as runs, which do not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.parts import attribute
from ct2serve.text.formats.base.scripts import Script
from ct2serve.text.formats.base.xml import Element, Text
from ct2serve.text.formats.office.paragraph import Paragraph
from ct2serve.text.formats.office.runs import Atom, Item, Run, line_break, script_at
from ct2serve.text.markup.passages import Role


def namespace(name: str) -> str:
    return f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"


TEXT = namespace("text")

_MEMORY_PER_STYLE = 400
# A span's start tag is repeated for each run within it. Beyond this it stays a pair of tags.
_LONGEST_OPENING = 200
_WHITESPACE = re.compile(r"[ \t\r\n]++")
# Properties that do not show. LibreOffice splits spans over them in the middle of words.
_UNSEEN = re.compile("rsid|language|country")
_CONTAINERS = ("a", "meta", "span")
_POINTS = re.compile(r"note|number|bookmark|change|.*(?:-start|-end|-mark)")


@dataclass(frozen=True, slots=True)
class _Style:
    look: tuple[object, ...]
    script: Script | None = None


class Paragraphs:
    """Reads those of one part, whose automatic styles come before them."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._styles: dict[str, _Style] = {}

    def read_style(self, element: Element, file: File) -> None:
        values = {
            key.rpartition(" ")[2]: value
            for child in element.elements()
            for key, value in child.attributes.items()
            if not _UNSEEN.search(key)
        }
        if parent := attribute(element, "parent-style-name"):
            values["parent"] = parent
        name = attribute(element, "name")
        file.reserve(_MEMORY_PER_STYLE + 4 * len(name))
        look = (hash(frozenset(values.items())),) if values else ()
        self._styles[name] = _Style(look, script_at(values.get("text-position", "")))

    def read(self, element: Element, file: File) -> Paragraph:
        items = list(self._items(element, Run("", "", lambda text, _: xml.escape(text))))
        return Paragraph(element, file, items, element.opening, element.closing)

    def _items(self, parent: Element, run: Run) -> Iterator[Item]:
        for node in checked(parent.children, self._file.context):
            if isinstance(node, Text):
                if node.value:
                    yield Item([Atom(run, _WHITESPACE.sub(" ", node.value))])
                continue
            name, atom = node.name if node.namespace == TEXT else "", Atom(run, element=node)
            if name == "span" and len(run.opening + node.opening) <= _LONGEST_OPENING:
                yield from self._items(node, self._run(node, run))
            elif name in _CONTAINERS and node.children:
                yield Item([start := Atom(tag=node.opening)], Role.OPEN)
                yield from self._items(node, run)
                yield Item([Atom(tag=node.closing, opened_by=start)], Role.CLOSE)
            elif name == "ruby":  # Only the word, without its reading.
                for base in node.elements()[:1]:
                    yield from self._items(base, run)
            elif name == "line-break":
                yield line_break(atom, self._file.join_lines)
            elif name == "s" and attribute(node, "c") in ("", "1"):
                yield Item([atom], Role.SPACE)
            elif name in ("s", "tab"):
                yield Item([atom], Role.POINT, is_break=True)
            elif name != "soft-page-break":
                is_field = name and not _POINTS.fullmatch(name)
                yield Item([atom], Role.WORD if is_field else Role.POINT)

    def _run(self, span: Element, outer: Run) -> Run:
        name = attribute(span, "style-name")
        style = self._styles.get(name) or _Style((name,) if name else ())
        return Run(
            outer.opening + span.opening,
            span.closing + outer.closing,
            outer.spell,
            outer.look + style.look,
            style.script or outer.script,
        )

"""An XML part of an archive. A format says which elements hold text, and how to read each."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ct2serve.text.formats.base import lines, xml
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.markup.passages import Part, Passage, Section, joined

TOO_LONG = "A text was left untranslated, because its translation is longer than the format allows."
_ATTRIBUTE = re.compile(r"""\s(?!xmlns\b)[^\s=]++\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")
_IN_ATTRIBUTE = str.maketrans(
    {'"': "&quot;", "'": "&apos;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
)


class Unit(Protocol):
    """What an element has to translate."""

    passages: list[Passage]

    def write(self, translations: list[list[Part]]) -> None:
        """Changes the element. Those within it have been written."""


UnitReader = Callable[[Element, File], Unit | None]
# Given an element, of which only the start tag may have been read, and its ancestors.
Finder = Callable[[Element, list[Element]], UnitReader | None]


def read_part(
    archive: Archive, name: str, file: File, find: Finder, *, allow_doctype: bool = False
) -> Iterator[Section]:
    reader: UnitReader | None = None
    ancestors: list[Element] = []

    def pick(element: Element, path: list[Element]) -> object:
        nonlocal reader, ancestors
        if reader := find(element, path):
            ancestors = path.copy()
        return reader

    def read(element: Element) -> Section:
        assert reader
        found = [reader(element, file)] + [
            inner(node, file)
            for node in checked(_within(element, ancestors), file.context)
            if (inner := find(node, ancestors))
        ]
        return _section(element, [unit for unit in found if unit], file)

    chunks = archive.xml_chunks(name)
    return xml.rewrite(chunks, name, file.context, pick, read, allow_doctype=allow_doctype)


def _within(element: Element, path: list[Element]) -> Iterator[Element]:
    """`path` is kept as the ancestors of the element that was last given."""
    path.append(element)
    for node in element.walk():
        if isinstance(node, Element):
            while path[-1].end <= node.start:
                path.pop()
            yield node
            path.append(node)


def _section(element: Element, units: list[Unit], file: File) -> Section:
    def write(translations: list[list[Part]]) -> str:
        remaining = list(translations)
        # A text box or a note is written before the paragraph that holds it.
        for unit in checked(reversed(units), file.context):
            unit.write([remaining.pop() for _ in unit.passages][::-1])
        return element.source

    passages = [passage for unit in units for passage in unit.passages]
    return Section(passages, write, element.end - element.start)


def attribute(element: Element, name: str) -> str:
    """One in the element's own namespace, or in none."""
    return element.attributes.get(f"{element.namespace} {name}") or element.attributes.get(name, "")


def set_attribute(element: Element, key: str, value: str) -> None:
    """Replaces the value of one of `element.attributes`."""
    found = list(_ATTRIBUTE.finditer(element.opening))[list(element.attributes).index(key)]
    start, end = element.opening.index(found[0][-1], found.start()) + 1, found.end() - 1
    value = xml.escape(value).translate(_IN_ATTRIBUTE)
    element.opening = element.opening[:start] + value + element.opening[end:]


def set_text(element: Element, text: str) -> None:
    element.replacement = element.opening + xml.escape(text) + element.closing


@dataclass
class Edit:
    """A change that needs no translation of its own."""

    apply: Callable[[], object]
    passages: list[Passage] = field(default_factory=list)

    def write(self, translations: list[list[Part]]) -> None:
        self.apply()


class PlainText:
    """An element whose text has no formatting."""

    def __init__(self, element: Element, file: File) -> None:
        self._element = element
        self.passages = [Passage([element.text()], lines.breaks(file.join_lines))]

    def write(self, translations: list[list[Part]]) -> None:
        if translations[0] is not self.passages[0].parts:
            set_text(self._element, joined(translations[0]))


class _Attributes:
    def __init__(self, element: Element, file: File, longest: Mapping[str, int | None]) -> None:
        self._element, self._file, self._longest = element, file, longest
        self.passages = [
            Passage([element.attributes[key]], lines.breaks(file.join_lines)) for key in longest
        ]

    def write(self, translations: list[list[Part]]) -> None:
        for (key, longest), parts in zip(self._longest.items(), translations, strict=True):
            if (value := joined(parts)) == self._element.attributes[key]:
                continue
            if longest and len(value) > longest:
                self._file.warn(TOO_LONG)
            else:
                set_attribute(self._element, key, value)


def attributes_of(element: Element, longest: Mapping[str, int | None]) -> UnitReader | None:
    """A reader for those of these attributes that it has, each with its greatest length."""
    present = {key: most for key, most in longest.items() if element.attributes.get(key)}
    return (lambda _, file: _Attributes(element, file, present)) if present else None

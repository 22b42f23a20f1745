"""The kinds of text in a workbook: cells and comments, headers, and the names of table columns."""

import re
from collections.abc import Callable, Iterable, Iterator

from ct2serve.text.formats.base import lines, xml
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.parts import TOO_LONG, set_text
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office.formulas import Formulas
from ct2serve.text.formats.office.paragraph import Paragraph
from ct2serve.text.formats.office.runs import Atom, Item, Run, script_at, text_element
from ct2serve.text.markup.passages import Mark, Part, Passage, Role, Section, joined

# Excel calls a file with more characters damaged.
_LONGEST_CELL = 32_767
_LONGEST_NAME = _LONGEST_HEADER = 255
_MEMORY_PER_NAME = 2000
_ESCAPE = re.compile(r"_x(?![dD][89a-fA-F])([0-9a-fA-F]{4})_")
_NEEDS_ESCAPE = re.compile(r"_(?=x[0-9a-fA-F]{4}_)|[\x00-\x08\x0b-\x1f]")
# In a header: a value such as the page number, an ampersand, or a section, font, size or colour.
_VALUE_CODE = re.compile(r"(&(?:P[+-]\d++|[PNDTFAZG&]))")
_LAYOUT_CODE = re.compile(r'&&|(&(?:"[^"]*+"|\d++|K[\w+-]{6}|[^PNDTFAZG]))')


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)


def escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda sign: f"_x{ord(sign[0]):04X}_", text)


class RichText:
    """Text alone or in runs. Its phonetic readings belong to the old wording."""

    def __init__(self, element: Element, file: File, formulas: Formulas | None = None) -> None:
        self._file, self._formulas = file, formulas
        children = element.elements()
        self._atoms = [atom for child in checked(children, file.context) for atom in _atoms(child)]
        self.text = "".join(atom.text for atom in self._atoms)
        self._element = element
        self._tail = "".join(c.source for c in children if c.name == "phoneticPr") + element.closing
        items, breaks = [Item([atom]) for atom in self._atoms], lines.breaks(file.join_lines)
        self._paragraph = Paragraph(element, file, items, element.opening, self._tail, breaks)
        self.passages = self._paragraph.passages

    def write(self, translations: list[list[Part]]) -> None:
        text = "".join(map(joined, translations))
        if len(text) > max(_LONGEST_CELL, len(self.text)):
            self._file.warn(TOO_LONG)
            return
        if self._formulas:
            self._formulas.check_translation(self.text, text)
        self._paragraph.write(translations)

    def replace(self, text: str) -> None:
        """All in the look of its first run."""
        if text != self.text and (run := self._atoms[0].run):
            written = run.opening + run.spell(text, run) + run.closing
            self._element.replacement = self._element.opening + written + self._tail


def _atoms(element: Element) -> Iterator[Atom]:
    if element.name in ("t", "v") and element.text():
        yield Atom(Run("", "", _spell, text_tag=element.opening), unescaped(element.text()))
    elif element.name == "r":
        properties = [child for child in element.elements() if child.name == "rPr"]
        values = {one.name: one.attributes for each in properties for one in each.elements()}
        run = Run(
            element.opening + "".join(each.source for each in properties),
            element.closing,
            _spell,
            tuple((name, *sorted(value.items())) for name, value in values.items()),
            script_at(values.get("vertAlign", {}).get("val", "")),
        )
        for child in element.elements():
            if child.name == "t" and child.text():
                run.text_tag = child.opening
                yield Atom(run, unescaped(child.text()))


def _spell(text: str, run: Run) -> str:
    return text_element(xml.escape(escaped(text)), run.text_tag)


def page_header(element: Element, file: File) -> "_PageHeader | None":
    if len(element.text()) > _LONGEST_CELL:
        file.warn(TOO_LONG)
        return None
    return _PageHeader(element, file)


class _PageHeader:
    """Such as `&L&"Arial,Bold"Draft&RPage &P of &N`. No sentence crosses a change of layout."""

    def __init__(self, element: Element, file: File) -> None:
        self._element, self._file, self._source = element, file, unescaped(element.text())
        codes = [code for code in _LAYOUT_CODE.finditer(self._source) if code[1]]
        self._codes = ["", *(code[0] for code in codes)]
        edges = [0, *(edge for code in codes for edge in code.span()), len(self._source)]
        self.passages = [
            Passage(list(_header_parts(self._source[start:end])), lines.breaks(file.join_lines))
            for start, end in checked(zip(edges[::2], edges[1::2], strict=True), file.context)
        ]

    def write(self, translations: list[list[Part]]) -> None:
        pieces = []
        for code, parts in zip(self._codes, translations, strict=True):
            text = joined(parts, lambda words: words.replace("&", "&&"))
            runs_on = code[1:].isdigit() and text[:1].isdigit()  # It would join the font's size.
            pieces += [code, " " * runs_on, text]
        if len(written := "".join(pieces)) > max(_LONGEST_HEADER, len(self._source)):
            self._file.warn(TOO_LONG)
        elif any(a is not b.parts for a, b in zip(translations, self.passages, strict=True)):
            set_text(self._element, escaped(written))


def _header_parts(text: str) -> Iterator[Part]:
    for number, piece in enumerate(_VALUE_CODE.split(text)):
        if piece:
            yield "&" if piece == "&&" else Mark(Role.WORD, piece) if number % 2 else piece


class ColumnNames:
    """A table's column must have its heading's exact text, and no two may have the same one.

    So each name is translated once, before anything else, and used in both places.
    """

    def __init__(self, names: Iterable[str], file: File, formulas: Formulas) -> None:
        self._file, self._formulas = file, formulas
        self.translations: dict[str, str] = {}
        for name in checked(names, file.context):
            if name and name not in self.translations:
                file.reserve(_MEMORY_PER_NAME + 16 * len(name))
                self.translations[name] = name
        self._taken = {name.casefold() for name in self.translations}

    def sections(self) -> Iterator[Section]:
        for name in self.translations:
            if not self._formulas.keeps(name):
                yield Section([Passage([name], lines.breaks(False))], self._noting(name))

    def _noting(self, name: str) -> Callable[[list[list[Part]]], str]:
        def note(translations: list[list[Part]]) -> str:
            text = xml.valid_characters(joined(translations[0]))
            if len(text) > max(_LONGEST_NAME, len(name)):
                self._file.warn(TOO_LONG)
            elif text.casefold() in self._taken and text.casefold() != name.casefold():
                self._file.warn("A table's heading was left untranslated, to keep it distinct.")
            else:
                self._formulas.check_translation(name, text)
                self._taken.add(text.casefold())
                self.translations[name] = text
            return ""

        return note

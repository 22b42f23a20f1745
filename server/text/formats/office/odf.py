"""OpenDocument texts, presentations and spreadsheets, with the charts in them."""

import re
from collections.abc import Iterator
from html import unescape
from pathlib import PurePath

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.parts import (
    PlainText,
    Unit,
    UnitReader,
    attribute,
    attributes_of,
    read_part,
)
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office.formulas import COMPUTED_TEXT, PIVOT_TABLES, Formulas
from ct2serve.text.formats.office.odf_content import TEXT, Paragraphs, namespace
from ct2serve.text.markup.passages import Part, Section, joined

_TEXT_PARTS = re.compile(r"(?:.*/)?(?:content|styles)\.xml")
_ENCRYPTED = re.compile(r":encryption-data\b")
_NAMED = re.compile(
    r"""\s(?:table:(?P<name>formula|condition|source-field-name)|calcext:value)="([^"]*+)\""""
)
_VALUE_TYPE = f"{namespace('office')} value-type"
# Where a cell has it, programs show it in place of the cell's paragraphs.
_STRING_VALUE = f"{namespace('office')} string-value"
_PLACEHOLDER = f"{namespace('presentation')} class"
_CELLS = ("table-cell", "covered-table-cell")
_PLAIN = {
    *((namespace("svg-compatible"), name) for name in ("title", "desc")),
    *((namespace("presentation"), name) for name in ("header-decl", "footer-decl")),
    (TEXT, "index-title-template"),
}
_ATTRIBUTES: dict[str, dict[str, int | None]] = {
    **{name: {f"{namespace('table')} title": None} for name in ("help-message", "error-message")},
    **{
        name: {f"{namespace('form')} label": None}
        for name in ("button", "checkbox", "radio", "fixed-text", "frame")
    },
}


def read_file(file: File) -> Iterator[Section]:
    kind = PurePath(file.name).suffix.lower()
    archive, manifest = Archive(file, kind), "META-INF/manifest.xml"
    if manifest in archive.names and any(archive.search(manifest, _ENCRYPTED)):
        raise InvalidRequest("The file is protected by a password.", param="file")
    if "content.xml" not in archive.names:
        raise InvalidRequest("The file is a zip archive but no OpenDocument file.", param="file")
    formulas = Formulas(file)
    sections = archive.rewrite(
        _TEXT_PARTS.fullmatch,
        lambda name: read_part(archive, name, file, _Part(file, formulas).find, allow_doctype=True),
    )
    for found in archive.search("content.xml", _NAMED) if kind == ".ods" else ():
        if found["name"] == "source-field-name":
            file.warn(PIVOT_TABLES)
            formulas.need([unescape(found[2])])
        else:
            formulas.read(unescape(found[2]))
    return sections


class _Part:
    def __init__(self, file: File, formulas: Formulas) -> None:
        self._file, self._formulas, self._paragraphs = file, formulas, Paragraphs(file)

    def find(self, element: Element, path: list[Element]) -> UnitReader | None:
        name = element.name
        if name in ("p", "h") and element.namespace == TEXT and path:
            if path[-1].name in _CELLS:
                return self._in_cell(path)
            return None if _is_unseen(path) else self._paragraphs.read
        if name in _CELLS:
            text = element.attributes.get(_STRING_VALUE)
            is_free = text and not attribute(element, "formula") and not self._formulas.keeps(text)
            return attributes_of(element, {_STRING_VALUE: None}) if is_free else None
        if name == "style" and attribute(element, "family") == "text":
            return self._paragraphs.read_style
        if (element.namespace, name) in _PLAIN:
            return PlainText
        if name in _ATTRIBUTES:
            return attributes_of(element, _ATTRIBUTES[name])
        if name == "table" and path and path[-1].name == "spreadsheet":
            self._formulas.check_sheet_name(attribute(element, "name"))
        elif name == "object-ole":
            self._file.warn("Files that other programs embedded were not translated.")
        return None

    def _in_cell(self, path: list[Element]) -> UnitReader | None:
        """A number, a date or a formula's result is shown as a paragraph too."""
        if path[-1].attributes.get(_VALUE_TYPE, "string") != "string" or _is_unseen(path):
            return None
        if attribute(path[-1], "formula"):
            self._file.warn(COMPUTED_TEXT)
            return None
        in_sheet = any(parent.name == "spreadsheet" for parent in path[:3])
        return self._cell if in_sheet else self._paragraphs.read

    def _cell(self, element: Element, file: File) -> Unit | None:
        if self._formulas.keeps(text := element.text()):
            return None
        return _Cell(text, self._paragraphs.read(element, file), self._formulas)


class _Cell:
    def __init__(self, text: str, paragraph: Unit, formulas: Formulas) -> None:
        self._text, self._paragraph, self._formulas = text, paragraph, formulas
        self.passages = paragraph.passages

    def write(self, translations: list[list[Part]]) -> None:
        self._formulas.check_translation(self._text, "".join(map(joined, translations)))
        self._paragraph.write(translations)


def _is_unseen(path: list[Element]) -> bool:
    """Deleted text, and an editor's prompt on a master slide, such as "Click to add a title"."""
    is_master = len(path) > 1 and path[1].name == "master-styles"
    return any(
        parent.name == "tracked-changes"
        or (is_master and parent.attributes.get(_PLACEHOLDER, "header") not in ("header", "footer"))
        for parent in path
    )

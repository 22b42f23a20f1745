"""Excel workbooks. Only the text of cells changes, never a cell's type, a number or a formula."""

import re
from collections.abc import Iterator
from html import unescape

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.parts import (
    Edit,
    PlainText,
    Unit,
    UnitReader,
    attributes_of,
    read_part,
    set_attribute,
)
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office import drawing
from ct2serve.text.formats.office.excel_text import (
    ColumnNames,
    RichText,
    escaped,
    page_header,
    unescaped,
)
from ct2serve.text.formats.office.formulas import COMPUTED_TEXT, PIVOT_TABLES, Formulas
from ct2serve.text.markup.passages import Section

_OWN_PARTS = r"(?:.*/)?(?:workbook|sheet|table|sharedStrings|(?:threaded)?comment)\w*"
_TEXT_PARTS = re.compile(
    rf"xl/(?:{_OWN_PARTS}|worksheets/[^/]*|{drawing.PARTS})\.xml", re.IGNORECASE
)
_PIVOT_PARTS = re.compile(r"(?:.*/)?pivotCacheDefinition\d*\.xml")
_NAMED = re.compile(
    r"<(?:\w++:)?(?:(?P<kind>f|formula[12]?|\w+Formula|definedName)\b[^<>]*+>(?P<formula>[^<]++)"
    r"|(?P<field>tableColumn|cacheField)\s(?P<attributes>[^<]++))"
)
_NAME = re.compile(r"""(?<!\S)(?:name|totalsRowLabel)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""")
# In `Sales[Price]` or `[@[Unit price]]`. An apostrophe escapes the next character.
_COLUMN = re.compile(r"(?<!')\[@?((?:[^\[\]']|'.){1,600}+)\]")
_HEADERS = {page + kind for page in ("odd", "even", "first") for kind in ("Header", "Footer")}
_ATTRIBUTES: dict[str, dict[str, int | None]] = {
    "dataValidation": {"promptTitle": 32, "prompt": 255, "errorTitle": 32, "error": 255},
    "hyperlink": {"tooltip": 255},
    "filter": {"val": None},
}


def read_file(file: File) -> Iterator[Section]:
    archive = Archive(file, ".xlsx")
    if "xl/workbook.xml" not in archive.names:
        raise InvalidRequest("The file is a zip archive but no Excel workbook.", param="file")
    drawing.warn_of_embedded(archive, file)
    if any("/ctrlProps/" in name for name in archive.names):
        file.warn("The labels of buttons and other form controls were not translated.")
    sections = archive.rewrite(
        _TEXT_PARTS.fullmatch, lambda name: read_part(archive, name, file, workbook.find)
    )
    workbook = _Workbook(archive, file)
    yield from workbook.columns.sections()
    yield from sections


class _Workbook:
    def __init__(self, archive: Archive, file: File) -> None:
        self._file, self._formulas = file, Formulas(file)
        self.columns = ColumnNames(self._search(archive), file, self._formulas)

    def _search(self, archive: Archive) -> Iterator[str]:
        """Notes what formulas and pivot tables need, and gives the names of table columns."""
        parts = [n for n in archive.names if _TEXT_PARTS.fullmatch(n) or _PIVOT_PARTS.fullmatch(n)]
        for found in (found for part in parts for found in archive.search(part, _NAMED)):
            if found["formula"]:
                texts = self._formulas.read(formula := unescape(found["formula"]))
                self._formulas.need(re.sub("'(.)", r"\1", n) for n in _COLUMN.findall(formula))
                if found["kind"] == "formula1":  # The choices of a drop-down list.
                    self._formulas.need(one.strip() for text in texts for one in text.split(","))
                continue
            names = [unescaped(unescape(a + b)) for a, b in _NAME.findall(found["attributes"])]
            if found["field"] == "tableColumn":
                yield from names
            else:
                self._file.warn(PIVOT_TABLES)
                self._formulas.need(names)

    def find(self, element: Element, path: list[Element]) -> UnitReader | None:
        name, parent = element.name, path[-1].name if path else ""
        if name == "c":
            return self._value if element.attributes.get("t") == "str" else None
        if name in ("si", "is"):
            return self._cell
        if name == "text" and parent == "comment":
            return RichText
        if name == "threadedComment":
            return _reply
        if name == "tableColumn":
            return self._column
        if name in _HEADERS and parent == "headerFooter":
            return page_header
        if name in _ATTRIBUTES:
            return attributes_of(element, _ATTRIBUTES[name])
        if name == "sheet":
            self._formulas.check_sheet_name(element.attributes.get("name", ""))
        return drawing.find(element, path)

    def _cell(self, element: Element, file: File) -> Unit | None:
        cell, names = RichText(element, file, self._formulas), self.columns.translations
        if cell.text in names:
            return Edit(lambda: cell.replace(names[cell.text]))
        return None if self._formulas.keeps(cell.text) else cell

    def _value(self, element: Element, file: File) -> Unit | None:
        """Meant for a formula's result, but some libraries store all text so."""
        if not any(child.name == "f" for child in element.elements()):
            return self._cell(element, file)
        if any(child.name == "v" and child.text() for child in element.elements()):
            file.warn(COMPUTED_TEXT)
        return None

    def _column(self, element: Element, file: File) -> Unit:
        def rename() -> None:
            for key in ("name", "totalsRowLabel"):
                name = unescaped(element.attributes.get(key, ""))
                if (new := self.columns.translations.get(name, name)) != name:
                    set_attribute(element, key, escaped(new).replace("\n", "_x000a_"))

        return Edit(rename)


def _reply(element: Element, file: File) -> Unit | None:
    children = {child.name: child for child in element.elements()}
    if "mentions" in children:  # They are stored as positions in the text.
        file.warn("Comments that mention someone were not translated.")
        return None
    return PlainText(children["text"], file) if "text" in children else None

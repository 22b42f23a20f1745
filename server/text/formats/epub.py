"""EPUB 2 and 3: the chapters, the table of contents, and the title and description."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from html import unescape
from urllib.parse import unquote

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats import html
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import MAX_TEXT_BYTES, MEMORY_PER_TEXT_BYTE, File
from ct2serve.text.formats.base.parts import (
    Edit,
    PlainText,
    Unit,
    UnitReader,
    attributes_of,
    read_part,
    set_text,
)
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.markup.passages import Part, Section

_CONTAINER, _ENCRYPTION = "META-INF/container.xml", "META-INF/encryption.xml"
_PACKAGE, _CONTENTS = "application/oebps-package+xml", "application/x-dtbncx+xml"
_CHAPTERS = ("application/xhtml+xml", "text/html")
_DUBLIN_CORE = "http://purl.org/dc/elements/1.1/"
_LONGEST_DESCRIPTION = 2**15
_TAG = re.compile(r"</?[a-zA-Z]")


def read_file(file: File) -> Iterator[Section]:
    archive = Archive(file, ".epub")
    if _CONTAINER not in archive.names:
        raise InvalidRequest("The file is a zip archive but no EPUB.", param="file")
    names = {name.casefold(): name for name in archive.names} | {n: n for n in archive.names}
    listed = partial(_listed, archive, file, names)
    types = dict(listed(_CONTAINER, "rootfile", "full-path"))
    if not (packages := [name for name, kind in types.items() if kind == _PACKAGE]):
        raise InvalidRequest(f"{_CONTAINER} names no book that is in the file.", param="file")
    for package in packages:
        types |= listed(package, "item", "href")
    texts = {name for name, kind in types.items() if kind in (_PACKAGE, _CONTENTS, *_CHAPTERS)}
    if _ENCRYPTION in archive.names:  # Books that anyone may read have it too, for their fonts.
        encrypted = listed(_ENCRYPTION, "CipherReference", "URI")
        if any(name in texts for name, _ in encrypted):
            raise InvalidRequest("The book is protected by DRM.", param="file")
    largest = max((archive.size(name) for name in texts if types[name] in _CHAPTERS), default=0)
    if largest > MAX_TEXT_BYTES:
        raise TooLarge(f"A book's chapter may have {MAX_TEXT_BYTES >> 20} MiB.", param="file")
    file.context.reserve(MEMORY_PER_TEXT_BYTE * largest)

    def read(name: str) -> Iterator[Section]:
        if types[name] in _CHAPTERS:
            return _chapter(archive, name, file)
        return read_part(archive, name, file, partial(_find, file, []), allow_doctype=True)

    return archive.rewrite(texts.__contains__, read)


def _listed(
    archive: Archive, file: File, names: dict[str, str], part: str, tag: str, key: str
) -> Iterator[tuple[str, str]]:
    """The name and media type of each of the archive's parts that such an element points to."""
    folder = "" if part.startswith("META-INF/") else posixpath.dirname(part)
    chunks, dialect = archive.xml_chunks(part), xml.Dialect(allow_doctype=True)
    for found in xml.parse(chunks, part, file.context, lambda each, _: each.name == tag, dialect):
        if isinstance(found, Element):
            kind, address = found.attributes.get("media-type", ""), found.attributes.get(key, "")
            addresses = unquote(address), address
            paths = [posixpath.normpath(posixpath.join(folder, each)) for each in addresses]
            spellings = [*paths, *map(str.casefold, paths)]
            if name := next(filter(None, map(names.get, spellings)), None):
                yield name, kind.strip().lower()
            elif kind in _CHAPTERS:
                file.warn("The book lists chapters that are not in the file.")


def _chapter(archive: Archive, name: str, file: File) -> Iterator[Section]:
    """Read as HTML, since books are often not the strict XHTML that they should be."""
    content = b"".join(archive.xml_chunks(name))
    try:
        page = content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidRequest(
            f"Cannot read {name}: line {line} is not UTF-8.", param="file"
        ) from None
    attributes = html.Attributes(file.source, file.target)
    return html.read_text(page, file.context, file.join_lines, attributes, is_xml=True)


def _find(
    file: File, languages: list[Element], element: Element, path: list[Element]
) -> UnitReader | None:
    name = element.name
    if element.namespace == _DUBLIN_CORE:
        if name == "language" and not languages:  # The first is the book's main one.
            languages.append(element)
            return _language
        return PlainText if name == "title" else _Description if name == "description" else None
    if name == "text" and any(parent.name in ("docTitle", "navMap", "navList") for parent in path):
        return PlainText
    return attributes_of(element, {"title": None}) if name == "reference" else None


def _language(element: Element, file: File) -> Unit | None:
    target = file.target if file.target != file.source and element.closing else None
    return Edit(partial(set_text, element, target)) if target else None


class _Description:
    """Shops and library programs store it as HTML."""

    def __init__(self, element: Element, file: File) -> None:
        self._element = element
        text = element.text()
        if len(text) > _LONGEST_DESCRIPTION:
            raise TooLarge(
                f"A book's description may have {_LONGEST_DESCRIPTION} characters.", param="file"
            )
        self._sections = list(html.read_text(text, file.context, file.join_lines))
        self.passages = [passage for section in self._sections for passage in section.passages]

    def write(self, translations: list[list[Part]]) -> None:
        remaining = iter(translations)
        text = "".join(s.write([next(remaining) for _ in s.passages]) for s in self._sections)
        if text != (source := self._element.text()):
            set_text(self._element, text if _TAG.search(source) else unescape(text))

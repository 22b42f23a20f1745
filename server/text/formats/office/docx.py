"""Word documents. Each paragraph is written anew, and every other byte stays."""

import re
from collections.abc import Iterator
from functools import partial

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.parts import UnitReader, attributes_of, read_part
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office import drawing
from ct2serve.text.formats.office.paragraph import Paragraph
from ct2serve.text.formats.office.word_content import Content, Field, split_container, word_name
from ct2serve.text.markup.passages import Section

_TEXT_PARTS = re.compile(
    rf"word/(?:(?:document|header|footer|footnotes|endnotes|comments)\d*|{drawing.PARTS})\.xml"
)


def read_file(file: File) -> Iterator[Section]:
    archive = Archive(file, ".docx")
    if not any(name.startswith("word/document") for name in archive.names):
        raise InvalidRequest("The file is a zip archive but no Word document.", param="file")
    drawing.warn_of_embedded(archive, file)
    return archive.rewrite(
        _TEXT_PARTS.fullmatch, lambda name: read_part(archive, name, file, partial(_find, file, []))
    )


def _find(
    file: File, fields: list[Field], element: Element, path: list[Element]
) -> UnitReader | None:
    """`fields` are those that are open. One may span paragraphs, but not into a text box."""
    name = word_name(element)
    if name == "p":
        is_boxed = any(word_name(parent) == "p" for parent in path)
        return partial(_paragraph, [] if is_boxed else fields)
    if name == "altChunk":
        file.warn(drawing.EMBEDDED)
    if element.name == "textpath":  # A watermark.
        return attributes_of(element, {"string": None})
    return drawing.find(element, path)


def _paragraph(fields: list[Field], element: Element, file: File) -> Paragraph:
    head, nodes, tail = split_container(element)
    content = Content(fields, file.context, file.join_lines)
    content.read(nodes)
    return Paragraph(element, file, content.items, head, tail)

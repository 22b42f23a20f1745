"""Word documents. Each paragraph is written anew, and every other byte stays."""

import re
from collections.abc import Iterator

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office.word_content import Field, word_name
from ct2serve.text.formats.office.word_paragraph import Paragraph
from ct2serve.text.markup.passages import Part, Section

_TEXT_PARTS = re.compile(r"word/(document|header|footer|footnotes|endnotes|comments)\d*\.xml")


def read_file(file: File) -> Iterator[Section]:
    archive = Archive(file, ".docx")
    if not any(name.startswith("word/document") for name in archive.names):
        raise InvalidRequest("The file is a zip archive but no Word document.", param="file")

    def read_part(name: str) -> Iterator[Section]:
        fields: list[Field] = []  # Those that are open. One may span paragraphs.
        return xml.rewrite(
            archive.chunks(name),
            name,
            file.context,
            lambda element, _: word_name(element) == "p",
            lambda element: _section(element, fields, file),
        )

    return archive.rewrite(_TEXT_PARTS.fullmatch, read_part)


def _section(element: Element, fields: list[Field], file: File) -> Section:
    """A paragraph, and those in its text boxes."""
    paragraphs = [Paragraph(element, fields, file)] + [
        Paragraph(node, [], file)
        for node in checked(element.walk(), file.context)
        if isinstance(node, Element) and word_name(node) == "p"
    ]

    def write(translations: list[list[Part]]) -> str:
        remaining = list(translations)
        # A text box is written before the paragraph that holds it.
        for paragraph in checked(reversed(paragraphs), file.context):
            paragraph.write([remaining.pop() for _ in paragraph.passages][::-1])
        return element.source

    passages = [passage for paragraph in paragraphs for passage in paragraph.passages]
    return Section(passages, write, element.end - element.start)

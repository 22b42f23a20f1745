"""Plain text."""

import re

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.markup.passages import LINE_BREAKS, Document, Passage, Written, joined

MAX_FILE_BYTES = 16 * 2**20

# A line end before a blank line, a list item, a heading, a quotation or a table row.
_PARAGRAPH_BREAKS = re.compile(
    r"(?:\n|\r(?!\n))(?=[ \t]*+(?:[\r\n#>|]|(?:[-*•]|\d{1,3}[.)]) ))\s*+"
)


def read_file(data: bytes) -> Document[bytes]:
    return read_text(decoded(data)).encoded()


def read_text(text: str) -> Document[str]:
    return Document([Passage([text], LINE_BREAKS)], lambda parts: joined(parts[0]))


def with_joined_lines(document: Document[Written]) -> Document[Written]:
    """Lets sentences run on over the ends of hard-wrapped lines."""
    for passage in document.passages:
        if passage.breaks is LINE_BREAKS:
            passage.breaks = _PARAGRAPH_BREAKS
    return document


def decoded(data: bytes, first_line: int = 1) -> str:
    """A byte order mark stays in the text, and so is written back."""
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"A text file may have {MAX_FILE_BYTES >> 20} MiB.", param="file")
    if b"\0" in data:
        raise InvalidRequest("The file is UTF-16 or not text; save it as UTF-8.", param="file")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + first_line
        raise InvalidRequest(
            f"Line {line} of the file is not UTF-8; save it as UTF-8.", param="file"
        ) from None

"""Plain text."""

import re

from ct2serve.text.formats.base.file import File
from ct2serve.text.markup.passages import LINE_BREAKS, Passage, Section, joined

# A line end before a blank line, a list item, a heading, a quotation or a table row.
_PARAGRAPH_BREAKS = re.compile(
    r"(?:\n|\r(?!\n))(?=[ \t]*+(?:[\r\n#>|]|(?:[-*•]|\d{1,3}[.)]) ))\s*+"
)


def read_file(file: File) -> list[Section]:
    return read_text(file.text(), file.join_lines)


def read_text(text: str, join_lines: bool = False) -> list[Section]:
    return [Section([Passage([text], breaks(join_lines))], lambda parts: joined(parts[0]))]


def breaks(join_lines: bool) -> re.Pattern[str]:
    """Where sentences end in text whose line ends count, or in hard-wrapped text."""
    return _PARAGRAPH_BREAKS if join_lines else LINE_BREAKS

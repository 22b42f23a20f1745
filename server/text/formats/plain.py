"""Plain text."""

import re
from collections.abc import Iterable

from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.lines import breaks
from ct2serve.text.markup.passages import Passage, Section, joined
from ct2serve.text.markup.protection import FENCED_CODE

# With its end. A fenced block of code counts as one.
LINE = re.compile(rf"(?!\Z)(?:{FENCED_CODE})?[^\r\n]*+(?:\r\n|\r|\n|\Z)")
_PARAGRAPH = re.compile(rf"(?!\Z)(?:(?:{FENCED_CODE})?[^\n]*+(?:\n(?![ \t\r]*+\n)|\Z))*+[^\n]*+\n?")


def read_file(file: File) -> Iterable[Section]:
    texts: Iterable[str] = [file.text()]
    if file.small_sections:
        texts = (own[0] for own in (_PARAGRAPH if file.join_lines else LINE).finditer(file.text()))
    return (section for text in texts for section in read_text(text, file.join_lines))


def read_text(text: str, join_lines: bool = False) -> list[Section]:
    return [Section([Passage([text], breaks(join_lines))], lambda parts: joined(parts[0]))]

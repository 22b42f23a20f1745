"""File formats. Each is a function that finds a file's passages and can write it again."""

import pkgutil
from collections.abc import Callable
from pathlib import PurePath

from ct2serve.errors import InvalidRequest
from ct2serve.text.markup.passages import Document

Reader = Callable[[bytes], Document[bytes]]

FORMATS = {
    ".txt": "plain:read_file",
    ".html": "html:read_file",
    ".htm": "html:read_file",
    ".srt": "subtitles:read_file",
    ".vtt": "subtitles:read_vtt",
    ".docx": "docx:read_file",
}


def reader_for(name: str) -> Reader:
    extension = PurePath(name).suffix.lower()
    if extension not in FORMATS:
        raise InvalidRequest(
            f"Cannot translate '{extension[:20]}' files; the types are {', '.join(FORMATS)}.",
            param="file",
        )
    reader: Reader = pkgutil.resolve_name(f"{__name__}.{FORMATS[extension]}")
    return reader

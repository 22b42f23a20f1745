"""File formats. Each is a function that finds a file's passages and can write it again."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats import docx, html, plain, subtitles
from ct2serve.text.passages import Document

FORMATS: dict[str, Callable[[bytes], Document[bytes]]] = {
    ".txt": plain.read_file,
    ".html": html.read_file,
    ".htm": html.read_file,
    ".srt": subtitles.read_file,
    ".vtt": partial(subtitles.read_file, is_vtt=True),
    ".docx": docx.read_file,
}


def read_file(name: str, data: bytes) -> Document[bytes]:
    extension = PurePath(name).suffix.lower()
    if extension not in FORMATS:
        raise InvalidRequest(
            f"Cannot translate '{extension[:20]}' files; the types are {', '.join(FORMATS)}.",
            param="file",
        )
    return FORMATS[extension](data)

"""A file named .xml, whose root tells what it is. Other XML is as often a program's settings."""

import re
from collections.abc import Iterator

from ct2serve.text.formats.base.entries import Group
from ct2serve.text.formats.base.file import File, UnsupportedType
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.formats.base.xml_content import text_of
from ct2serve.text.formats.catalogs.xml import android, xliff
from ct2serve.text.markup.passages import Section

_START_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<([\w:.-]++)", re.DOTALL)
_SNIFFED_CHARACTERS = 2**18


def read_file(file: File) -> Iterator[Section]:
    if not (text := text_of(file)).strip():
        return iter([verbatim(text)])
    if not (kind := _kind(text)):
        raise UnsupportedType(
            "Cannot translate XML that is neither Android's strings nor XLIFF; "
            "if the format is xml, the text of every element is translated.",
            param="file",
        )
    return android.read_file(file) if kind == "android" else xliff.read_file(file)


def read_entries(file: File) -> Group | None:
    if not (kind := _kind(text_of(file))):
        return None
    return android.read_entries(file) if kind == "android" else xliff.read_entries(file)


def is_catalogue(text: str) -> bool:
    return _kind(text) is not None


def _kind(text: str) -> str | None:
    names = (found[1] for found in _START_TAG.finditer(text, 0, _SNIFFED_CHARACTERS) if found[1])
    root, first = next(names, ""), next(names, "string")
    if root == "resources" and first in android.RESOURCES:
        return "android"
    return "xliff" if root.rpartition(":")[2] == "xliff" else None

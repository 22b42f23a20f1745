"""The types of file. Each format is a function that yields the sections of a `File`."""

import pkgutil
import sys
from collections.abc import Callable, Iterable
from pathlib import PurePath

from ct2serve.text.formats.base.entries import Group
from ct2serve.text.formats.base.file import File, UnsupportedType
from ct2serve.text.markup.passages import Section

Reader = Callable[[File], Iterable[Section]]

FORMATS = {
    ".txt": "plain:read_file",
    ".html": "html:read_file",
    ".htm": "html:read_file",
    ".md": "markdown.page:read_file",
    ".markdown": "markdown.page:read_file",
    ".srt": "subtitles.files:read_srt",
    ".vtt": "subtitles.files:read_vtt",
    ".po": "catalogs.po:read_file",
    ".pot": "catalogs.po:read_file",
    ".json": "catalogs.nested.json:read_file",
    ".arb": "catalogs.nested.json:read_file",
    ".yml": "catalogs.nested.yaml:read_file",
    ".yaml": "catalogs.nested.yaml:read_file",
    ".xlf": "catalogs.xml.xliff:read_file",
    ".xliff": "catalogs.xml.xliff:read_file",
    ".xml": "catalogs.xml.by_root:read_file",
    ".docx": "office.docx:read_file",
    ".pptx": "office.pptx:read_file",
    ".xlsx": "office.xlsx:read_file",
    ".odt": "office.odf:read_file",
    ".odp": "office.odf:read_file",
    ".ods": "office.odf:read_file",
    ".epub": "epub:read_file",
}

# Types that translating them as plain text would ruin. A line in FORMATS overrides this.
# Suffixes that are also two-letter language codes (cs, pl, ts) are left out: corpora use them.
_STRUCTURED = """
    cfg conf csv ftl ini ipynb json5 jsonl lock ndjson plist properties resw resx strings
    stringsdict tbx tmx toml tsv xcstrings
    ass dfxp sbv smi ssa sub ttml
    adoc bib dita eml ics mdx mht rst rtf svg tex vcf xhtml
    asp aspx bash bat c cc cjs clj cmake cmd cpp css cxx dart erb ex exs go gradle groovy h hpp java
    js jsp jsx kt kts less lua m mjs mm php pm proto ps1 py pyi r rb rs sass scala scss sh sql
    svelte swift tsx vb vue xaml xsd xsl zsh
    doc docm dotx mobi odg pages pdf ppt pptm xls xlsm
    7z bin bz2 db dll exe gz jar mo parquet pyc rar sqlite tar tgz xz zip zst
    avi bmp flac gif ico jpeg jpg m4a mkv mov mp3 mp4 ogg opus png tif tiff wav webm webp
"""
_REFUSED = frozenset(f".{suffix}" for suffix in _STRUCTURED.split())
# The same, for a file whose suffix tells nothing.
_SIGNATURES = (b"<?xml", b"#!/", b"%PDF-", b"PK\x03\x04", b"{\\rtf")


def reader_for(name: str) -> Reader:
    suffix = PurePath(name).suffix.lower()
    if suffix not in FORMATS:
        raise _unsupported(f"'{suffix[:20]}' files" if suffix else "a file with no suffix")
    reader: Reader = pkgutil.resolve_name(f"{__name__}.{FORMATS[suffix]}")
    return reader


def entries_of(file: File) -> Group | None:
    """None for a format whose strings have no keys."""
    module = sys.modules[reader_for(file.name).__module__]
    entries: Group | None = module.read_entries(file) if hasattr(module, "read_entries") else None
    return entries


def type_of(name: str, start: bytes = b"") -> str:
    """A key of FORMATS, for a file on disk that begins with `start`. Most names mean plain text."""
    suffix = PurePath(name).suffix.lower()
    if suffix in FORMATS:
        return suffix
    if suffix in _REFUSED:
        raise _unsupported(f"'{suffix}' files")
    if start.removeprefix(b"\xef\xbb\xbf").startswith(_SIGNATURES):
        raise _unsupported("a file that is not plain text")
    return ".txt"


def _unsupported(what: str) -> UnsupportedType:
    return UnsupportedType(
        f"Cannot translate {what}; the types are {', '.join(FORMATS)}.", param="file"
    )

"""One file on its way through a format: what a reader is given."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import IO, TypeVar

from ct2serve.batching.context import RequestContext
from ct2serve.config.encodings import Decoded, codec_name, decode
from ct2serve.errors import InvalidRequest, TooLarge

MAX_TEXT_BYTES = 16 * 2**20
EMPTY = "The file is empty."
# The bytes, their text and the translation, each of up to four bytes a character, and copies.
MEMORY_PER_TEXT_BYTE = 16
_DECLARATION_BYTES = 2**16
_MEMORY_STEP = 2**18

Item = TypeVar("Item")


class UnsupportedType(InvalidRequest):
    """The file may be sound, but no format reads it. A folder's translation skips it."""


@dataclass
class File:
    """A reader may run twice: to detect the language it is read in part, and nothing is written."""

    name: str
    # Seekable. A format that is text asks for `text()` instead.
    stream: IO[bytes]
    # Seekable. What the sections return goes here, through `write`.
    output: IO[bytes]
    context: RequestContext
    # The caller's, in place of the detected one.
    encoding: str | None = None
    # Whether a sentence runs on over a single line break.
    join_lines: bool = False
    html_attributes: bool = False
    # Canonical codes. None while they are being detected, or if the model does not name them.
    source: str | None = None
    target: str | None = None
    # The target as the caller spelled it, such as zh-CN, for a file that names its own locale.
    locale: str | None = None
    # Whether each line or cue is worth a section of its own, so that it can be updated alone.
    small_sections: bool = False
    warnings: list[str] = field(default_factory=list)
    # Closed after the last section is written, or when the work fails.
    resources: ExitStack = field(default_factory=ExitStack)
    # `text()` sets it to one that holds any translation. What another lacks is written as &#N;.
    output_encoding: str = "utf-8"
    keeps_bom: bool = True
    _decoded: Decoded | None = None
    _spare_bytes: int = 0

    @property
    def size(self) -> int:
        return self.stream.seek(0, io.SEEK_END)

    def target_name(self, separator: str = "-") -> str:
        """How the file should name its new language. Empty if that is unknown."""
        return re.sub("[-_]", separator, self.locale or self.target or "")

    def declared_encoding(self, declaration: re.Pattern[bytes]) -> str | None:
        """The character set that the pattern's group names near the start, if it is no Unicode."""
        self.stream.seek(0)
        if found := declaration.search(self.stream.read(_DECLARATION_BYTES)):
            with suppress(InvalidRequest):
                name = codec_name(found[1].decode())
                return None if name.startswith("utf-") else name
        return None

    def decoded(self, declared: str | None = None) -> Decoded:
        """`declared` is the file's own word for its encoding."""
        if self._decoded is None:
            self._decoded = decoded = read_text(self.stream, self.encoding, self.context, declared)
            self.output_encoding = decoded.unicode_encoding
            for warning in decoded.warnings if decoded.text.strip() else [EMPTY]:
                self.warn(warning)
        return self._decoded

    def text(self) -> str:
        """All of it, without the byte order mark, which `write` puts back."""
        return self.decoded().text

    def reserve(self, size: int) -> None:
        """For many small things. They share a reservation, since each one measures the process."""
        if size > self._spare_bytes:
            self.context.reserve(size + _MEMORY_STEP)
            self._spare_bytes += size + _MEMORY_STEP
        self._spare_bytes -= size

    def warn(self, warning: str) -> None:
        """The same warning is given only once."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    def write(self, text: str) -> None:
        if self._decoded and self.keeps_bom and not self.output.tell():
            text = self._decoded.bom + text
        self.output.write(text.encode(self.output_encoding, "xmlcharrefreplace"))


def read_text(
    stream: IO[bytes], encoding: str | None, context: RequestContext, declared: str | None = None
) -> Decoded:
    size = stream.seek(0, io.SEEK_END)
    if size > MAX_TEXT_BYTES:
        raise TooLarge(f"A text file may have {MAX_TEXT_BYTES >> 20} MiB.", param="file")
    context.reserve(MEMORY_PER_TEXT_BYTE * size)
    stream.seek(0)
    data = stream.read()
    if declared and not encoding:
        # Editors save UTF-8 and leave the declaration as it was, and some declarations are wrong.
        for candidate in ("utf-8", declared):
            with suppress(InvalidRequest):
                return decode(data, candidate)
    return decode(data, encoding)


def line_end_of(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def checked(items: Iterable[Item], context: RequestContext) -> Iterator[Item]:
    """For a long loop over cheap items, which must stop when the caller has left."""
    for number, item in enumerate(items, 1):
        if number % 256 == 0:
            context.check()
        yield item

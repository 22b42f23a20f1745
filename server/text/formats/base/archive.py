"""Zip archives, such as office documents. No part is ever in memory whole."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ct2serve.config.encodings import codec_name
from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats.base.file import File
from ct2serve.text.markup.passages import Part, Section

MAX_UNPACKED_BYTES = 200 * 2**20
MAX_XML_BYTES = 50 * 2**20
MAX_ENTRIES = 10_000

_CHUNK_BYTES = 2**16
# zipfile reads the whole directory at once, so its size is limited before its entries are.
_MAX_DIRECTORY_BYTES = 2**22
_MEMORY_PER_ENTRY = 2000
# A tag with its text that is longer is not searched. No program writes such a formula.
_LONGEST_SEARCHED = 2**17
_DECLARED = re.compile(rb"""<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w-]{1,40})""")


class Archive:
    """Refuses, when it is made, an archive that is too large or that cannot be read."""

    def __init__(self, file: File, kind: str) -> None:
        """`kind` names the type in messages, as in ".docx"."""
        self._file, self._kind = file, kind
        if file.encoding:
            raise InvalidRequest(f"A {kind} file takes no encoding.", param="encoding")
        _limit(_directory_bytes(file), _MAX_DIRECTORY_BYTES, f"{MAX_ENTRIES} parts")
        with self._reading():
            self._zip = ZipFile(file.stream)
            self._entries = entries = self._zip.infolist()
            self.names = [entry.filename for entry in entries]
            _limit(len(entries), MAX_ENTRIES, f"{MAX_ENTRIES} parts")
            unpacked = sum(entry.file_size for entry in entries)
            _limit(unpacked, MAX_UNPACKED_BYTES, f"{MAX_UNPACKED_BYTES >> 20} MiB")
            if len(set(self.names)) < len(entries) or not all(map(_is_readable, entries)):
                raise BadZipFile
        file.context.reserve(_MEMORY_PER_ENTRY * len(entries))
        self._output: ZipFile | None = None
        self._part: IO[bytes] | None = None
        self._part_encoding = "utf-8"

    def size(self, name: str) -> int:
        return self._zip.getinfo(name).file_size

    def chunks(self, name: str) -> Iterator[bytes]:
        """A part's content. It stops when the caller has left."""
        with self._reading(), self._zip.open(name) as part:
            while chunk := part.read(_CHUNK_BYTES):
                self._file.context.check()
                yield chunk

    def xml_chunks(self, name: str) -> Iterator[bytes]:
        """In UTF-8, whatever the part declares."""
        if (encoding := self._encoding(name)) == "utf-8":
            yield from self.chunks(name)
            return
        try:
            yield from (text.encode() for text in codecs.iterdecode(self.chunks(name), encoding))
        except UnicodeError:
            raise InvalidRequest(f"Cannot read {name} as {encoding}.", param="file") from None

    def search(self, name: str, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """A look ahead with no parsing. A match lies within one tag and the text after it."""
        rest = ""
        for text in codecs.iterdecode(self.xml_chunks(name), "utf-8", "replace"):
            whole, bracket, rest = (rest[:_LONGEST_SEARCHED] + text).rpartition("<")
            rest = bracket + rest
            yield from pattern.finditer(whole)

    def _encoding(self, name: str) -> str:
        with self._reading(), self._zip.open(name) as part:
            start = part.read(200)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16-le" if start.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
        if declared := _DECLARED.match(start):
            with suppress(InvalidRequest):
                # Its declaration was readable, so it is in no wider form of Unicode.
                if not (encoding := codec_name(declared[1].decode())).startswith("utf-"):
                    return encoding
        return "utf-8"

    def rewrite(
        self,
        is_text: Callable[[str], object],
        read: Callable[[str], Iterable[Section]],
    ) -> Iterator[Section]:
        """The archive again, part by part in its own order.

        A part whose name `is_text` becomes its sections, in its own encoding. Others are copied.
        """
        text_bytes = sum(entry.file_size for entry in self._entries if is_text(entry.filename))
        _limit(text_bytes, MAX_XML_BYTES, f"{MAX_XML_BYTES >> 20} MiB of text and its markup")
        return self._sections(is_text, read)

    def _sections(
        self, is_text: Callable[[str], object], read: Callable[[str], Iterable[Section]]
    ) -> Iterator[Section]:
        for entry in self._entries:
            if is_text(entry.filename):
                yield Section((), partial(self._begin, entry, self._encoding(entry.filename)))
                for section in read(entry.filename):
                    yield Section(section.passages, partial(self._write, section), section.size)
            else:
                yield Section((), partial(self._copy, entry))

    def _begin(self, entry: ZipInfo, encoding: str = "", _: object = None) -> str:
        if self._output is None:
            self._output = self._file.resources.enter_context(ZipFile(self._file.output, "w"))
            self._file.resources.callback(self._end)
        self._end()
        copy = ZipInfo(entry.filename)
        copy.compress_type, copy.external_attr = entry.compress_type, entry.external_attr
        self._part, self._part_encoding = self._output.open(copy, "w"), encoding
        return ""

    def _write(self, section: Section, translations: list[list[Part]]) -> str:
        assert self._part
        text = section.write(translations)
        self._part.write(text.encode(self._part_encoding, "xmlcharrefreplace"))
        return ""

    def _copy(self, entry: ZipInfo, _: object) -> str:
        self._begin(entry)
        assert self._part
        for chunk in self.chunks(entry.filename):
            self._part.write(chunk)
        return ""

    def _end(self) -> None:
        if self._part:
            self._part.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError):
            raise InvalidRequest(
                f"The file is damaged, protected by a password, or not a {self._kind}.",
                param="file",
            ) from None


def _is_readable(entry: ZipInfo) -> bool:
    is_encrypted = entry.flag_bits & 1
    known = entry.compress_type in (ZIP_STORED, ZIP_DEFLATED)
    return known and not is_encrypted and entry.header_offset >= 0 and bool(entry.filename)


def _directory_bytes(file: File) -> int:
    """As the records at the archive's end give it: the classic one, and ZIP64's if there is one."""
    file.stream.seek(max(0, file.size - 2**16 - 100))
    tail = file.stream.read()
    end = tail.rfind(b"PK\x05\x06")
    if end >= 76 and tail.startswith(b"PK\x06\x06", end - 76):
        return int.from_bytes(tail[end - 36 : end - 28], "little")
    return int.from_bytes(tail[end + 12 : end + 16], "little") if end >= 0 else 0


def _limit(amount: int, limit: int, excess: str) -> None:
    if amount > limit:
        raise TooLarge(f"The document unpacks to more than {excess}.", param="file")

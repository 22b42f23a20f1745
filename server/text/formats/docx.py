"""Word documents. The text elements get new text, and every other byte of the XML stays."""

import re
import zlib
from collections import Counter
from dataclasses import dataclass, field
from io import BytesIO
from itertools import groupby
from xml.parsers import expat
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.markup.passages import Document, Mark, Part, Passage, Role, between_marks

MAX_UNPACKED_BYTES = 200 * 2**20
MAX_XML_BYTES = 50 * 2**20
MAX_ENTRIES = 10_000
MAX_DEPTH = 256

_TEXT_PARTS = re.compile(r"word/(document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_NAMESPACES = (
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
)
_BREAKS = {"br", "cr", "tab", "ptab"}
# Things in a line that are no text element.
_OBJECTS = {
    **dict.fromkeys(("footnoteReference", "endnoteReference", "drawing", "pict"), Role.POINT),
    **dict.fromkeys(("object", "sym", "oMath", "noBreakHyphen"), Role.WORD),
}
_CONTAINERS = {"hyperlink", "ins", "sdt", "fldSimple"}
# Run properties that do not show. Word splits runs over them in the middle of words.
_UNSEEN = {"lang", "noProof"}
_START_TAG = re.compile(rb"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+""")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_file(data: bytes) -> Document[bytes]:
    entries = _unpack(data)
    parts = {
        entry.filename: _Part(entry.filename, content)
        for entry, content in entries
        if _TEXT_PARTS.fullmatch(entry.filename)
    }
    if not any(name.startswith("word/document") for name in parts):
        raise InvalidRequest("The file is a zip archive but no Word document.", param="file")
    lines = [_Line(runs) for part in parts.values() for runs in part.lines]

    def write(translations: list[list[Part]]) -> bytes:
        for line, translation in zip(lines, translations, strict=True):
            line.write(translation)
        output = BytesIO()
        with ZipFile(output, "w") as archive:
            for entry, content in entries:
                part = parts.get(entry.filename)
                copy = ZipInfo(entry.filename)
                archive.writestr(copy, part.written() if part else content, entry.compress_type)
        return output.getvalue()

    return Document([line.passage for line in lines], write)


def _unpack(data: bytes) -> list[tuple[ZipInfo, bytes]]:
    try:
        with ZipFile(BytesIO(data)) as archive:
            entries = archive.infolist()
            _check(entries)
            # Asking for the declared size also bounds what is inflated at once.
            return [(entry, archive.open(entry).read(entry.file_size + 1)) for entry in entries]
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise InvalidRequest(
            "The file is damaged, protected by a password, or not a .docx.", param="file"
        ) from None


def _check(entries: list[ZipInfo]) -> None:
    xml_bytes = sum(entry.file_size for entry in entries if _TEXT_PARTS.fullmatch(entry.filename))
    for amount, limit, excess in [
        (len(entries), MAX_ENTRIES, f"{MAX_ENTRIES} parts"),
        (sum(e.file_size for e in entries), MAX_UNPACKED_BYTES, f"{MAX_UNPACKED_BYTES >> 20} MiB"),
        (xml_bytes, MAX_XML_BYTES, f"{MAX_XML_BYTES >> 20} MiB of text and its markup"),
    ]:
        if amount > limit:
            raise TooLarge(f"The document unpacks to more than {excess}.", param="file")
    names = {entry.filename for entry in entries}
    methods = {entry.compress_type for entry in entries}
    if len(names) < len(entries) or not methods <= {ZIP_STORED, ZIP_DEFLATED}:
        raise BadZipFile


@dataclass(slots=True)
class _Text:
    """A text element: where it stands in the XML, and what it looks like in Word."""

    start: int
    look: tuple[object, ...]
    end: int = 0
    pieces: list[str] = field(default_factory=list)
    translation: str | None = None


class _Part:
    """One XML file, as lines: stretches of a paragraph between breaks. A Role is an object."""

    def __init__(self, name: str, xml: bytes) -> None:
        self._xml = xml
        self.lines: list[list[_Text | Role]] = []
        self._texts: list[_Text] = []
        self._path: list[str] = []
        self._paragraphs: list[list[_Text | Role]] = [[]]
        self._properties: list[object] = []
        self._containers: list[int] = []
        self._fields = 0
        self._parser = expat.ParserCreate("utf-8", " ")
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._characters
        self._parser.StartDoctypeDeclHandler = self._doctype
        try:
            if b"\0" in xml:
                raise expat.ExpatError("it is not UTF-8")
            self._parser.Parse(xml, True)
        except expat.ExpatError as error:
            raise InvalidRequest(f"Cannot read {name}: {error}.", param="file") from None

    def written(self) -> bytes:
        pieces, position = [], 0
        for text in self._texts:
            if text.translation is None or text.translation == "".join(text.pieces):
                continue
            tag = _START_TAG.match(self._xml, text.start)
            assert tag
            # Word drops the spaces at either end unless it is told not to.
            loose = text.translation != text.translation.strip() and b"xml:space" not in tag[0]
            pieces += [
                self._xml[position : tag.end()],
                b' xml:space="preserve">' if loose else b">",
                escape(_NOT_XML.sub("", text.translation)).encode(),
            ]
            position = text.end
        return b"".join(pieces) + self._xml[position:]

    def _doctype(self, *_: object) -> None:
        raise expat.ExpatError("it has a DOCTYPE, which Word never writes")

    def _start(self, qualified: str, attributes: dict[str, str]) -> None:
        namespace, _, name = qualified.rpartition(" ")
        name = name if namespace in _NAMESPACES or name == "oMath" else ""
        parent = self._path[-2:]
        if parent[-1:] == ["t"]:
            raise expat.ExpatError("it has an element within text")
        self._path.append(name)
        if len(self._path) > MAX_DEPTH:
            raise TooLarge(f"The document nests more than {MAX_DEPTH} elements deep.", param="file")
        if name == "p":
            self._paragraphs.append([])
        elif name == "r":
            self._properties = []
        elif parent == ["r", "rPr"] and name not in _UNSEEN:
            self._properties.append((name, *sorted(attributes.items())))
        elif name == "t":
            look = (tuple(self._containers), self._fields, *self._properties)
            self._texts.append(_Text(self._parser.CurrentByteIndex, look))
        elif name in _CONTAINERS:
            self._containers.append(self._parser.CurrentByteIndex)
        elif name == "fldChar":
            self._fields += 1
        elif name in _OBJECTS:
            self._paragraphs[-1].append(_OBJECTS[name])
        elif name in _BREAKS and parent[-1:] == ["r"]:
            self._end_line()

    def _end(self, _: str) -> None:
        name = self._path.pop()
        if name == "t" and self._texts[-1].pieces:
            self._texts[-1].end = self._parser.CurrentByteIndex
            self._paragraphs[-1].append(self._texts[-1])
        elif name == "p":
            self._end_line()
            self._paragraphs.pop()
        elif name in _CONTAINERS:
            self._containers.pop()

    def _characters(self, text: str) -> None:
        if self._path[-1] == "t":
            self._texts[-1].pieces.append(text)

    def _end_line(self) -> None:
        if any(isinstance(item, _Text) for item in self._paragraphs[-1]):
            self.lines.append(self._paragraphs[-1])
        self._paragraphs[-1] = []


class _Line:
    """Text that looks like most of the line is plain, and any other is between a pair of marks."""

    def __init__(self, items: list[_Text | Role]) -> None:
        lengths: Counter[tuple[object, ...]] = Counter()
        for item in items:
            if isinstance(item, _Text):
                lengths[item.look] += sum(map(len, item.pieces))
        usual = lengths.most_common(1)[0][0]
        parts: list[Part] = []
        # For each stretch between marks, the elements that hold its text.
        self._slots: list[list[_Text]] = [[]]
        for look, group in groupby(
            items, lambda item: item.look if isinstance(item, _Text) else item
        ):
            texts = [item for item in group if isinstance(item, _Text)]
            text = "".join(piece for item in texts for piece in item.pieces)
            if isinstance(look, Role):
                parts.append(Mark(look))
                self._slots.append([])
            elif look == usual:
                parts.append(text)
                self._slots[-1] = texts
            else:
                parts += [Mark(Role.OPEN), text, Mark(Role.CLOSE)]
                self._slots += [texts, []]
        self.passage = Passage(parts, ordered=True)

    def write(self, parts: list[Part]) -> None:
        if parts is self.passage.parts:
            return
        holder = next(slot[0] for slot in self._slots if slot)
        for slot in self._slots:
            for text in slot:
                text.translation = ""
        for slot, translation in zip(self._slots, between_marks(parts), strict=True):
            holder = slot[0] if slot else holder
            holder.translation = f"{holder.translation}{translation}"

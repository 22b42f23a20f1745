"""XML as a stream. The elements that a format picks become trees, and every other byte stays."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax import saxutils

from ct2serve.batching.context import RequestContext
from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.markup.passages import Section

MAX_DEPTH = 256
MAX_NAMES = 10_000
# Of one picked element, and of any one tag, comment or text.
MAX_ELEMENT_BYTES = 16 * 2**20
# The elements and texts within one picked element.
MAX_NODES = 200_000
MAX_ENTITY_CHARACTERS = 200

_MAX_ATTRIBUTES = 100_000
_CHUNK_CHARACTERS = 2**16
# For a picked element's tree, and the marks that a format makes of it.
_MEMORY_PER_NODE = 800
_MEMORY_PER_BYTE = 8
_MEMORY_STEP = 2**22
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(slots=True)
class Text:
    source: str
    # With its references resolved. None for a comment, an instruction, an unknown entity, or the
    # brackets of a CDATA section.
    value: str | None


@dataclass(eq=False, slots=True)
class Element:
    namespace: str
    name: str
    # A key is the attribute's name, after its namespace and a space if it has one.
    attributes: dict[str, str]
    # Byte offsets in the UTF-8 source, from its start tag to after its end tag.
    start: int
    end: int = 0
    # Its tags as they are written. `<a/>` is all opening.
    opening: str = ""
    closing: str = ""
    children: "list[Element | Text]" = field(default_factory=list)
    # Set by a format: what `source` gives in place of the whole element.
    replacement: str | None = None

    def walk(self, enter: "Callable[[Element], object]" = bool) -> "Iterator[Element | Text]":
        """What is in it, in order, without the inside of elements that `enter` rejects."""
        waiting = self.children[::-1]
        while waiting:
            yield (node := waiting.pop())
            if isinstance(node, Element) and enter(node):
                waiting += reversed(node.children)

    def elements(self) -> "list[Element]":
        return [child for child in self.children if isinstance(child, Element)]

    def text(self) -> str:
        return "".join(node.value or "" for node in self.walk() if isinstance(node, Text))

    @property
    def source(self) -> str:
        pieces = []
        waiting: list[Element | Text | str] = [self]
        while waiting:
            node = waiting.pop()
            if not isinstance(node, Element):
                pieces.append(node if isinstance(node, str) else node.source)
            elif node.replacement is not None:
                pieces.append(node.replacement)
            else:
                waiting += [node.closing, *reversed(node.children), node.opening]
        return "".join(pieces)


# Given each element outside those already picked, with only its start tag read, and its
# ancestors. It may change `opening`, as for a language attribute.
Picker = Callable[[Element, list[Element]], object]


@dataclass(frozen=True)
class Dialect:
    allow_doctype: bool = False
    # Short ones that are plain text, such as a product's name. In text they stay references.
    allow_entities: bool = False
    # False: a name keeps its prefix, which need not be declared.
    namespaces: bool = True
    # Whether a reference such as `&nbsp;` needs no DOCTYPE.
    unknown_entities: bool = False


def rewrite(
    chunks: Iterable[bytes],
    name: str,
    context: RequestContext,
    pick: Picker,
    read: Callable[[Element], Section],
    *,
    allow_doctype: bool = False,
) -> Iterator[Section]:
    """The section that `read` makes of each picked element, and the source between them.

    The chunks are UTF-8. No DTD is ever loaded, and a document may not declare entities.
    """
    for found in parse(chunks, name, context, pick, Dialect(allow_doctype)):
        yield verbatim(found) if isinstance(found, str) else read(found)


def parse(
    chunks: Iterable[bytes],
    name: str,
    context: RequestContext,
    pick: Picker,
    dialect: Dialect,
    has_text: Callable[[Element], object] | None = None,
) -> Iterator[Element | str]:
    """The picked elements, and the source between them.

    `has_text` is told of each other element that holds more than whitespace and elements.
    """
    return _Parser(name, context, pick, dialect, has_text).parse(chunks)


def chunks_of(text: str) -> Iterator[bytes]:
    """For XML that is a text file, whatever its encoding was."""
    for start in range(0, len(text), _CHUNK_CHARACTERS):
        yield text[start : start + _CHUNK_CHARACTERS].encode()


def escape(text: str) -> str:
    """For an element's text. Characters that XML cannot hold are left out."""
    return saxutils.escape(valid_characters(text))


def valid_characters(text: str) -> str:
    return _NOT_XML.sub("", text)


class _Parser:
    """expat tells only where things start, so each one's source runs to the start of the next."""

    def __init__(
        self,
        name: str,
        context: RequestContext,
        pick: Picker,
        dialect: Dialect,
        has_text: Callable[[Element], object] | None,
    ) -> None:
        self._name, self._context, self._pick = name, context, pick
        self._dialect, self._has_text = dialect, has_text
        # How many times larger than its source an attribute can be, with its entities resolved.
        self._growth = 1
        # An element starts, text follows (a list of its pieces), an element ends, or else "".
        self._events: list[tuple[int, Element | list[str] | str | None]] = [(0, "")]
        # The source from the first waiting event on.
        self._buffer = bytearray()
        # How much of its end is a tag or comment that expat has not seen whole.
        self._unfinished = 0
        self._path: list[Element] = []
        self._picked: Element | None = None
        self._nodes = 0
        # Split once, so that all elements of a kind share their strings.
        self._names: dict[str, tuple[str, str, str]] = {}
        self._reserved = _MEMORY_STEP  # That much is in every request's own estimate.
        self._expat = parser = expat.ParserCreate("utf-8", " " if dialect.namespaces else None)
        parser.UseForeignDTD(dialect.unknown_entities)  # With no handler to load it, it is empty.
        parser.StartElementHandler = self._on_start
        parser.EndElementHandler = lambda _: self._events.append((parser.CurrentByteIndex, None))
        parser.CharacterDataHandler = self._on_text
        parser.DefaultHandler = lambda _: self._events.append((parser.CurrentByteIndex, ""))
        parser.EntityDeclHandler = self._on_entity
        parser.AttlistDeclHandler = lambda *_: self._refuse("it declares attributes")
        if not dialect.allow_doctype:
            parser.StartDoctypeDeclHandler = lambda *_: self._refuse("it has a DOCTYPE")

    def parse(self, chunks: Iterable[bytes]) -> Iterator[Element | str]:
        unparsed = bytearray()
        for chunk in chunks:
            if b"\0" in chunk:
                self._refuse("it is not UTF-8")
            unparsed += chunk
            # expat scans an unfinished tag again at every call, so calls grow with a long one.
            if len(unparsed) >= self._unfinished // 4:
                yield from self._feed(unparsed, final=False)
                unparsed.clear()
        yield from self._feed(unparsed, final=True)

    def _feed(self, data: bytearray, *, final: bool) -> Iterator[Element | str]:
        self._context.check()
        self._buffer += data
        self._account(self._events[0][0] + len(self._buffer))
        try:
            self._expat.Parse(data, final)
        except expat.ExpatError as error:
            self._refuse(str(error))
        events, base = self._events, self._events[0][0]
        self._unfinished = base + len(self._buffer) - max(base, self._expat.CurrentByteIndex)
        if self._buffer.count(b"=", len(self._buffer) - self._unfinished) > _MAX_ATTRIBUTES:
            self._refuse(f"it has a tag with over {_MAX_ATTRIBUTES} attributes")
        if final:
            events.append((base + len(self._buffer), ""))
        outside: list[str] = []
        for (start, event), (end, _) in zip(events, events[1:], strict=False):  # noqa: RUF007
            source = self._buffer[start - base : end - base].decode()
            if isinstance(event, Element):
                event.opening = source
                self._open(event)
                source = event.opening
            elif event is None:
                element = self._path.pop()
                element.closing, element.end = source, end
                if element is self._picked:
                    self._picked, self._nodes = None, 0
                    if outside:
                        yield "".join(outside)
                        outside.clear()
                    yield element
                    continue
            else:
                self._add_text(Text(source, "".join(event) if event else None))
            if not self._picked:
                outside.append(source)
        del self._buffer[: events[-1][0] - base], events[:-1]
        if outside:
            yield "".join(outside)

    def _open(self, element: Element) -> None:
        if len(self._path) >= MAX_DEPTH:
            raise TooLarge(f"The document nests more than {MAX_DEPTH} elements deep.", param="file")
        if self._picked:
            self._path[-1].children.append(element)
            self._nodes += 1
        elif self._pick(element, self._path):
            self._picked = element
        self._path.append(element)

    def _add_text(self, text: Text) -> None:
        if self._picked:
            self._path[-1].children.append(text)
            self._nodes += 1
        elif self._has_text and text.value and not text.value.isspace():
            self._has_text(self._path[-1])

    def _account(self, position: int) -> None:
        """Limits what is held at once, and reserves memory when that reaches a new height."""
        held = position - self._picked.start if self._picked else len(self._buffer)
        held *= self._growth
        if held > MAX_ELEMENT_BYTES or self._nodes > MAX_NODES:
            raise TooLarge(
                f"A paragraph or tag in {self._name} has over {MAX_ELEMENT_BYTES >> 20} MiB "
                f"or {MAX_NODES} elements.",
                param="file",
            )
        needed = _MEMORY_PER_BYTE * held + _MEMORY_PER_NODE * self._nodes
        if needed > self._reserved:
            self._context.reserve(needed + _MEMORY_STEP - self._reserved)
            self._reserved = needed + _MEMORY_STEP

    def _on_start(self, qualified: str, attributes: dict[str, str]) -> None:
        if qualified not in self._names:
            self._names[qualified] = qualified.rpartition(" ")
            if len(self._names) > MAX_NAMES:
                self._refuse(f"it has over {MAX_NAMES} kinds of element")
        namespace, _, name = self._names[qualified]
        start = self._expat.CurrentByteIndex
        self._events.append((start, Element(namespace, name, attributes, start)))

    def _on_text(self, text: str) -> None:
        if isinstance(last := self._events[-1][1], list):
            last.append(text)
        else:
            self._events.append((self._expat.CurrentByteIndex, [text]))

    def _on_entity(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if not self._dialect.allow_entities:
            self._refuse("it declares an entity")
        elif value is None or is_parameter or "&" in value or len(value) > MAX_ENTITY_CHARACTERS:
            self._refuse(
                f"the entity in line {self._expat.CurrentLineNumber} is not plain text of up to "
                f"{MAX_ENTITY_CHARACTERS} characters"
            )
        else:
            self._growth = max(self._growth, len(value) // len(f"&{name};"))

    def _refuse(self, problem: str) -> None:
        raise InvalidRequest(f"Cannot read {self._name}: {problem}.", param="file") from None

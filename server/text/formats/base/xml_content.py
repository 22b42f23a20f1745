"""The text and inline elements of an XML element as parts, and such parts as XML again."""

import re
from collections.abc import Callable, Iterable, Iterator
from html import unescape

from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.xml import Element, Text
from ct2serve.text.markup.passages import Mark, Part, Role, merged

_DECLARED = re.compile(rb"""\A<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w-]{1,40})""")
_REFERENCE = re.compile(r"&(?:#\w++|quot|apos);")
_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"

# OPEN: its tags go around their words. WORD, POINT, SPACE: it is copied whole, as such a mark.
# None: no sentence crosses its tags.
RoleOf = Callable[[Element, Element], Role | None]


def text_of(file: File) -> str:
    """A file that declares its encoding keeps it. References fill the gaps."""
    decoded = file.decoded(declared := file.declared_encoding(_DECLARED))
    if declared and not decoded.is_unicode:
        file.output_encoding = decoded.encoding
    elif declared and decoded.text.isascii():
        file.output_encoding = "ascii"
    return decoded.text


def with_attribute(tag: str, name: str, value: str) -> str:
    """The start tag with that value, in place of its old one or at the end."""
    end = 0
    for found in re.finditer(r"""\s([^\s=]++)\s*+=\s*+("[^"]*+"|'[^']*+')""", tag):
        if found[1] == name:
            return tag[: found.start(2) + 1] + value + tag[found.end() - 1 :]
        end = found.end()
    quote = tag[end - 1] if end else '"'
    end = end or len(tag.rstrip("/> \t\r\n"))
    return f"{tag[:end]} {name}={quote}{value}{quote}{tag[end:]}"


def local_name(element: Element) -> str:
    return element.name.rpartition(":")[2]


def inner_source(element: Element) -> str:
    return "".join(child.source for child in element.children)


class Content:
    """`runs` are the stretches that no sentence reaches beyond. `role_of` gets child and parent."""

    def __init__(
        self,
        element: Element,
        role_of: RoleOf,
        check: Callable[[], object],
        encoding: str = "utf-8",
    ) -> None:
        self._role_of, self._check, self._encoding = role_of, check, encoding
        self._runs: list[list[Text | Mark]] = [[]]
        # The markup after each run.
        self._between: list[str] = []
        # Each character is written as the source spells it.
        self._spellings: dict[int, str] = {}
        self._read(element)
        self._between.append("")
        # What is around each run that is one CDATA section, as HTML in XML often is.
        self._cdata: dict[int, tuple[str, str]] = {}
        self.runs = [self._parts(index) for index in range(len(self._runs))]

    def written(self, runs: Iterable[list[Part]]) -> str:
        """A run that is one of `runs` itself keeps its source."""
        pieces = []
        for index, (parts, after) in enumerate(zip(runs, self._between, strict=True)):
            self._check()
            if parts is self.runs[index]:
                pieces += [n.markup if isinstance(n, Mark) else n.source for n in self._runs[index]]
            elif index in self._cdata:
                before, behind = self._cdata[index]
                pieces += [before, self._in_cdata("".join(map(str, parts))), behind]
            else:
                pieces += [self._escaped(p) if isinstance(p, str) else p.markup for p in parts]
            pieces.append(after)
        return "".join(pieces)

    def _read(self, parent: Element) -> None:
        for number, node in enumerate(parent.children):
            if number % 256 == 255:
                self._check()
            if isinstance(node, Text):
                self._runs[-1].append(node)
            elif (role := self._role_of(node, parent)) not in (None, Role.OPEN):
                assert role
                self._runs[-1].append(Mark(role, node.source))
            else:
                self._enclose(node, is_inline=role is Role.OPEN)

    def _enclose(self, element: Element, *, is_inline: bool) -> None:
        first = Mark(Role.OPEN, element.opening)
        if is_inline:
            self._runs[-1].append(first)
        else:
            self._end_run(element.opening)
        runs = len(self._runs)
        self._read(element)
        if not is_inline:
            self._end_run(element.closing)
        elif runs == len(self._runs):
            self._runs[-1].append(Mark(Role.CLOSE, element.closing))
        else:  # It holds an element that ends sentences, and so its own tags cannot move.
            self._end_run(element.closing)
            index = self._runs[runs - 1].index(first)
            before, after = self._runs[runs - 1][:index], self._runs[runs - 1][index + 1 :]
            self._runs[runs - 1 : runs] = [before, after]
            self._between.insert(runs - 1, element.opening)

    def _end_run(self, markup: str) -> None:
        self._between.append(markup)
        self._runs.append([])

    def _parts(self, index: int) -> list[Part]:
        self._check()
        nodes = self._runs[index]
        visible = [n for n in nodes if not isinstance(n, Text) or n.source.strip()]
        if len(visible) == 3 and all(isinstance(node, Text) for node in visible):
            start, inside, end = (n for n in visible if isinstance(n, Text))
            if (start.source, end.source) == (_CDATA_START, _CDATA_END) and inside.value:
                sources = [node.source for node in nodes if isinstance(node, Text)]
                place = sources.index(_CDATA_START) + 1
                self._cdata[index] = "".join(sources[:place]), "".join(sources[place + 1 :])
                return [inside.source]
        return merged(part for node in nodes for part in self._part(node))

    def _part(self, node: Text | Mark) -> Iterator[Part]:
        if isinstance(node, Mark):
            yield node
        elif node.value is not None:
            for reference in set(_REFERENCE.findall(node.source)):
                if len(sign := unescape(reference)) == 1 and not (
                    sign.isascii() and sign.isalnum()
                ):
                    self._spellings.setdefault(ord(sign), reference)
            if "\r\n" in node.source:
                self._spellings[ord("\n")] = "\r\n"
            yield node.value
        elif node.source not in (_CDATA_START, _CDATA_END):
            is_entity = node.source.startswith("&")
            yield Mark(Role.WORD if is_entity else Role.POINT, node.source)

    def _escaped(self, text: str) -> str:
        # These three are escaped already, and other spellings must not touch their references.
        pieces = re.split("(&(?:amp|lt|gt);)", xml.escape(text))
        pieces[::2] = (piece.translate(self._spellings) for piece in pieces[::2])
        return "".join(pieces)

    def _in_cdata(self, text: str) -> str:
        """It can hold neither its own end nor a reference, so it pauses for those."""
        text = xml.valid_characters(text).replace(_CDATA_END, f"]]{_CDATA_END}{_CDATA_START}>")
        for sign in {sign for sign in set(text) if not sign.encode(self._encoding, "ignore")}:
            text = text.replace(sign, f"{_CDATA_END}&#{ord(sign)};{_CDATA_START}")
        return text

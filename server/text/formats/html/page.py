"""A page's blocks of text. Everything else is copied from the source."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import unescape
from itertools import groupby

from ct2serve.batching.context import RequestContext
from ct2serve.errors import TooLarge
from ct2serve.text.formats.base import lines, xml
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.scripts import Script, is_prose, with_scripts_attached
from ct2serve.text.formats.base.spans import section, verbatim
from ct2serve.text.formats.html.attributes import Attributes, Tag, is_translated, with_tags
from ct2serve.text.formats.html.scanning import RAW_ENDS, scan
from ct2serve.text.markup.passages import Mark, Part, Passage, Role, Section, joined
from ct2serve.text.markup.writing import has_letters

MAX_DEPTH = 256

# What has been read is handed on at the end of a block once it weighs this much, and in the
# middle of one at ten times as much. Text weighs its length, and each tag 10.
_SECTION_WEIGHT = 20_000


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE = _names(
    "a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd label mark math nobr q "
    "rp rt ruby s samp small span strike strong sub sup svg time tt u var"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_INLINE_VOID = {"img": Role.SYMBOL, "input": Role.WORD, "wbr": Role.POINT}
# The open elements that a start tag closes although their end tags are left out.
_ENDED_BY = {
    **dict.fromkeys(_names("p div ul ol dl table pre blockquote h1 h2 h3 h4 h5 h6"), _names("p")),
    **dict.fromkeys(("dt", "dd"), _names("p dt dd")),
    **dict.fromkeys(("td", "th"), _names("p td th")),
    "tr": _names("p td th tr"),
    "li": _names("p li"),
    "option": _names("option"),
}

_NEXT_IS_BREAK = re.compile(r"\s*+<br\b", re.IGNORECASE)
_ENTITY = re.compile(r"(&(?:[a-zA-Z][a-zA-Z0-9]{1,31}+|#\d{1,8}+|#[xX][0-9a-fA-F]{1,8}+);?)")
_LETTER = re.compile(r"[^\W\d_]")
_OTHER_CHARSET = re.compile(r"""<meta[^<>]{0,200}charset\s*+=[\s"']*+(?!utf-?8)""", re.IGNORECASE)


def read_file(file: File) -> Iterator[Section]:
    """A page keeps an encoding that is not Unicode, as it may name it. Entities fill the gaps."""
    decoded = file.decoded()
    if not decoded.is_unicode:
        file.output_encoding = decoded.encoding
    elif file.output_encoding == "utf-8" and not decoded.bom and decoded.text.isascii():
        file.output_encoding = "ascii" if _OTHER_CHARSET.search(decoded.text[: 2**16]) else "utf-8"
    attributes = Attributes(file.source, file.target) if file.html_attributes else None
    return read_text(decoded.text, file.context, file.join_lines, attributes)


def read_text(
    page: str,
    context: RequestContext,
    join_lines: bool = False,
    attributes: Attributes | None = None,
    *,
    is_xml: bool = False,
) -> Iterator[Section]:
    for tokens in _Reader(join_lines, attributes, is_xml).read(page, context):
        for run, has_text in _runs(tokens):
            if has_text:
                own = _Block(run, join_lines, is_xml).section()
            else:
                own = verbatim("".join(token.source for token in run))
            tags = [tag for token in run for tag in token.tags]
            yield with_tags(own, tags, is_xml) if tags else own


@dataclass(slots=True)
class _Token:
    """Text, a mark, or, with neither, markup that no sentence crosses."""

    source: str
    is_text: bool = False
    role: Role | None = None
    name: str = ""
    preformatted: bool = False
    script: Script | None = None
    # Those in it whose attributes change.
    tags: tuple[Tag, ...] = ()


@dataclass(slots=True)
class _Element:
    name: str
    translated: bool
    # None once its start tag has been handed on.
    first_token: int | None
    texts_before: int


class _Reader:
    def __init__(self, join_lines: bool, attributes: Attributes | None, is_xml: bool) -> None:
        self._join_lines, self._attributes, self._is_xml = join_lines, attributes, is_xml
        self._tokens: list[_Token] = []
        self._weight = 0
        self._open = [_Element("", True, None, 0)]
        self._open_names: Counter[str] = Counter()
        # How many texts with letters have been read.
        self._texts = 0

    def read(self, page: str, context: RequestContext) -> Iterator[list[_Token]]:
        for match, start, end in checked(scan(page, self._is_xml), context):
            tag = self._attributes and match and self._attributes.read(match, self._translates)
            if not match:
                self._text(page[start:end])
            elif not match["name"] or (not match["end"] and match["name"].lower() in RAW_ENDS):
                self._tokens.append(_Token(page[start:end], role=Role.POINT))
            elif match["end"]:
                self._end(match["name"].lower(), match[0])
            else:
                self._start(match["name"].lower(), match["attributes"], match[0])
                if self._join_lines and self._tokens[-1].name == "br":
                    self._join_line(_NEXT_IS_BREAK.match(page, end) is not None)
            self._weight += 10 if match else end - start
            last = self._tokens[-1]
            if tag:
                last.tags = (tag,)
                self._weight += len(tag.source)
            ends_block = not (last.is_text or last.role) and self._translates
            if self._weight > _SECTION_WEIGHT * (1 if ends_block else 10):
                context.check()
                yield self._tokens
                self._tokens, self._weight = [], 0
                for element in self._open:
                    element.first_token = None
        yield self._tokens

    @property
    def _translates(self) -> bool:
        return self._open[-1].translated

    def _join_line(self, another_follows: bool) -> None:
        """The last of several `<br>` may be a space too: the others have ended the sentence."""
        if not another_follows:
            self._tokens[-1].role = Role.SPACE

    def _text(self, source: str) -> None:
        if self._translates:
            self._tokens.append(_Token(source, True, preformatted=self._open_names["pre"] > 0))
            self._texts += bool(_LETTER.search(_ENTITY.sub("", source)))
        else:
            self._tokens.append(_Token(source, role=Role.WORD))

    def _start(self, name: str, attributes: str, source: str) -> None:
        while self._open[-1].name in _ENDED_BY.get(name, ()):
            self._pop()
        inline = name in _INLINE or "-" in name
        if name in _VOID or attributes.endswith(("'/", '"/', " /")) or attributes == "/":
            role = _INLINE_VOID.get(name, _point_if(inline))
            self._tokens.append(_Token(source, role=role, name=name * (name == "br")))
            return
        if len(self._open) > MAX_DEPTH:
            raise TooLarge(f"The HTML nests more than {MAX_DEPTH} elements deep.")
        translated = is_translated(name, attributes, self._translates)
        self._open.append(_Element(name, translated, len(self._tokens), self._texts))
        self._open_names[name] += 1
        # An inline start tag becomes OPEN when its end tag is found.
        self._tokens.append(_Token(source, role=_point_if(inline), name=name))

    def _end(self, name: str, source: str) -> None:
        token = _Token(source, role=_point_if(name in _INLINE or "-" in name), name=name)
        self._tokens.append(token)
        if not self._open_names[name]:
            return
        while (element := self._pop()).name != name:
            pass
        if token.role is None or (first := element.first_token) is None:
            return
        self._tokens[first].role, token.role = Role.OPEN, Role.CLOSE
        script: Script | None = "sub" if name == "sub" else "sup" if name == "sup" else None
        if script:
            whole = not is_prose("".join(t.source for t in self._tokens[first:] if t.is_text))
        else:
            whole = not element.translated and self._texts == element.texts_before
        if whole and self._translates:
            source = "".join(token.source for token in self._tokens[first:])
            role = Role.POINT if script or name in ("rp", "rt") else Role.WORD
            tags = tuple(tag for token in self._tokens[first:] for tag in token.tags)
            self._tokens[first:] = [_Token(source, role=role, script=script, tags=tags)]

    def _pop(self) -> _Element:
        element = self._open.pop()
        self._open_names[element.name] -= 1
        return element


def _point_if(inline: bool) -> Role | None:
    return Role.POINT if inline else None


class _Block:
    def __init__(self, tokens: list[_Token], join_lines: bool, is_xml: bool) -> None:
        self._escape = xml.valid_characters if is_xml else str
        # Each character is written as the source spells it.
        self._spellings = {ord("&"): "&amp;", ord("<"): "&lt;"}
        if is_xml:
            self._spellings[ord(">")] = "&gt;"
        self._scripts: dict[Mark, Script] = {}
        parts = [part for token in tokens for part in self._parts(token)]
        if self._scripts:
            parts = with_scripts_attached(
                parts, self._scripts, lambda word: Mark(Role.WORD, self._written([word]))
            )
        preformatted = any(token.preformatted for token in tokens)
        self._passage = Passage(parts, lines.breaks(join_lines) if preformatted else None)
        self._source = "".join(token.source for token in tokens)

    def section(self) -> Section:
        return section(self._source, [self._passage], self._written)

    def _written(self, translations: list[list[Part]]) -> str:
        return joined(translations[0], lambda text: self._escape(text).translate(self._spellings))

    def _parts(self, token: _Token) -> Iterator[Part]:
        if token.role:
            yield (mark := Mark(token.role, token.source))
            if token.script:
                self._scripts[mark] = token.script
            return
        for index, source in enumerate(_ENTITY.split(token.source)):
            text = unescape(source) if index % 2 else source
            if text == source and index % 2 and source.endswith(";"):
                yield Mark(Role.WORD, source)  # An entity of the page's own.
            elif text != source and not text.strip():
                yield Mark(Role.SPACE, source)
            elif text:
                if len(text) == 1 and text != source and not (text.isascii() and text.isalnum()):
                    self._spellings[ord(text)] = source.removesuffix(";") + ";"
                yield text


def _runs(tokens: list[_Token]) -> Iterator[tuple[list[_Token], bool]]:
    """Stretches that no sentence leaves, and whether each has text."""
    for inline, group in groupby(tokens, lambda token: token.is_text or token.role is not None):
        run = list(group)
        if inline and any(token.is_text and token.source.strip() for token in run):
            for own in (own for part in _links_apart(run) for own in _labels_apart(part)):
                yield own, True
        else:
            yield run, False


def _labels_apart(tokens: list[_Token]) -> Iterator[list[_Token]]:
    """In `<span>Home</span><span>About</span>`, only a style sheet keeps the two apart."""
    start, last = 0, ""
    seam: int | None = None
    for index, token in enumerate(tokens):
        if token.is_text:
            if seam and last.islower() and token.source[0].isupper():
                yield tokens[start:seam]
                start = seam
            last, seam = token.source[-1], None
        elif token.role is Role.OPEN and tokens[index - 1].role is Role.CLOSE:
            seam = index
    yield tokens[start:]


def _links_apart(tokens: list[_Token]) -> list[list[_Token]]:
    """Links with no words between them are a menu, not a sentence."""
    groups: list[list[_Token]] = [[]]
    in_link = False
    for token in tokens:
        if token.is_text and not in_link and has_letters(unescape(token.source)):
            return [tokens]
        if token.name == "a":
            in_link = token.role is Role.OPEN
            if in_link:
                groups.append([])
        groups[-1].append(token)
        if token.name == "a" and not in_link:
            groups.append([])
    return [group for group in groups if group]

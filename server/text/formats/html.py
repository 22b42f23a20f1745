"""HTML, as a fragment or a whole page. Everything but the text is copied from the source."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import unescape
from itertools import groupby

from ct2serve.errors import TooLarge
from ct2serve.text.formats.plain import decoded
from ct2serve.text.markup.passages import (
    LINE_BREAKS,
    Document,
    Mark,
    Part,
    Passage,
    Role,
    joined,
)
from ct2serve.text.markup.writing import has_letters

MAX_DEPTH = 256


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE = _names(
    "a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd label mark math nobr q "
    "rp rt ruby s samp small span strike strong sub sup svg time tt u var"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_INLINE_VOID = {"img": Role.SYMBOL, "input": Role.WORD, "wbr": Role.POINT}
_UNTRANSLATED = _names(
    "address applet audio canvas code kbd math object rp rt samp svg time var video"
)
# The open elements that a start tag closes although their end tags are left out.
_ENDED_BY = {
    **dict.fromkeys(_names("p div ul ol dl table pre blockquote h1 h2 h3 h4 h5 h6"), _names("p")),
    **dict.fromkeys(("dt", "dd"), _names("p dt dd")),
    **dict.fromkeys(("td", "th"), _names("p td th")),
    "tr": _names("p td th tr"),
    "li": _names("p li"),
    "option": _names("option"),
}

# html.parser does not give back what it read. What is never closed runs to the end, as in a
# browser, which also keeps the search linear.
_ATTRIBUTES = r"""(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*+"""
_MARKUP = re.compile(
    rf"""(?P<aside><!--(?:-?>|.*?(?:--!?>|\Z))|<!\[CDATA\[.*?(?:]]>|\Z)|<[!?][^>]*+>?
        |<(?P<raw>script|style|textarea)(?=[\s/>]){_ATTRIBUTES}.*?(?:</(?P=raw)\s*+>|\Z))
    |<(?P<end>/)?(?P<name>[a-z][^\s/>]*+)(?P<attributes>{_ATTRIBUTES})(?P<closed>>)?""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_ENTITY = re.compile(r"(&(?:[a-zA-Z][a-zA-Z0-9]{1,31}+|#\d{1,8}+|#[xX][0-9a-fA-F]{1,8}+);?)")
_LETTER = re.compile(r"[^\W\d_]")
_OTHER_CHARSET = re.compile(r"""<meta[^<>]{0,200}charset\s*+=[\s"']*+(?!utf-?8)""", re.IGNORECASE)


def read_file(data: bytes) -> Document[bytes]:
    page = decoded(data)
    # A page that declares another encoding is read right if all that is new is an entity.
    return read_text(page).encoded(
        "ascii" if page.isascii() and _OTHER_CHARSET.search(page) else "utf-8"
    )


def read_text(page: str) -> Document[str]:
    blocks = list(_blocks(_Reader().read(page)))

    def write(translations: list[list[Part]]) -> str:
        remaining = iter(translations)
        return "".join(
            block.written(next(remaining)) if isinstance(block, _Block) else block
            for block in blocks
        )

    return Document([block.passage for block in blocks if isinstance(block, _Block)], write)


@dataclass(slots=True)
class _Token:
    """Text, a mark, or, with neither, markup that no sentence crosses."""

    source: str
    is_text: bool = False
    role: Role | None = None
    name: str = ""
    preformatted: bool = False


@dataclass(slots=True)
class _Element:
    name: str
    translated: bool
    first_token: int
    letters_before: int


class _Reader:
    def __init__(self) -> None:
        self._tokens: list[_Token] = []
        self._open = [_Element("", True, 0, 0)]
        self._open_names: Counter[str] = Counter()
        self._letters = 0

    def read(self, page: str) -> list[_Token]:
        position = 0
        for match in _MARKUP.finditer(page):
            if not match["aside"] and not match["closed"]:
                break  # "a <b" is more likely careless text than a tag.
            self._text(page[position : match.start()])
            position = match.end()
            if match["aside"]:
                self._tokens.append(_Token(match[0], role=Role.POINT))
            elif match["end"]:
                self._end(match["name"].lower(), match[0])
            else:
                self._start(match["name"].lower(), match["attributes"], match[0])
        self._text(page[position:])
        return self._tokens

    def _text(self, source: str) -> None:
        if not source:
            return
        if self._open[-1].translated:
            self._tokens.append(_Token(source, True, preformatted=self._open_names["pre"] > 0))
            self._letters += len(_LETTER.findall(_ENTITY.sub("", source)))
        else:
            self._tokens.append(_Token(source, role=Role.WORD))

    def _start(self, name: str, attributes: str, source: str) -> None:
        while self._open[-1].name in _ENDED_BY.get(name, ()):
            self._pop()
        inline = name in _INLINE or "-" in name
        if name in _VOID or attributes.endswith(("'/", '"/', " /")) or attributes == "/":
            self._tokens.append(_Token(source, role=_INLINE_VOID.get(name, _point_if(inline))))
            return
        if len(self._open) > MAX_DEPTH:
            raise TooLarge(f"The HTML nests more than {MAX_DEPTH} elements deep.")
        translated = _is_translated(name, attributes, self._open[-1].translated)
        self._open.append(_Element(name, translated, len(self._tokens), self._letters))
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
        if token.role is None:
            return
        self._tokens[element.first_token].role, token.role = Role.OPEN, Role.CLOSE
        letters = self._letters - element.letters_before
        # An index, a footnote's sign or an ordinal's ending is no word.
        whole = letters <= 2 if name in ("sub", "sup") else not (element.translated or letters)
        if whole and self._open[-1].translated:
            source = "".join(token.source for token in self._tokens[element.first_token :])
            role = Role.POINT if name in ("sup", "rp", "rt") else Role.WORD
            self._tokens[element.first_token :] = [_Token(source, role=role)]

    def _pop(self) -> _Element:
        element = self._open.pop()
        self._open_names[element.name] -= 1
        return element


def _point_if(inline: bool) -> Role | None:
    return Role.POINT if inline else None


def _is_translated(name: str, source: str, inherited: bool) -> bool:
    attributes = {
        key.lower(): "".join(value).strip().lower() for key, *value in _ATTRIBUTE.findall(source)
    }
    if attributes.get("translate") in ("yes", "no", ""):
        return attributes["translate"] != "no"
    opted_out = name in _UNTRANSLATED or "notranslate" in attributes.get("class", "").split()
    return inherited and not opted_out


class _Block:
    def __init__(self, tokens: list[_Token]) -> None:
        self._source = "".join(token.source for token in tokens)
        # Each character is written as the source spells it.
        self._spellings = {ord("&"): "&amp;", ord("<"): "&lt;"}
        parts = [part for token in tokens for part in self._parts(token)]
        preformatted = any(token.preformatted for token in tokens)
        self.passage = Passage(parts, LINE_BREAKS if preformatted else None)

    def written(self, parts: list[Part]) -> str:
        if parts is self.passage.parts:
            return self._source
        return joined(parts, lambda text: text.translate(self._spellings))

    def _parts(self, token: _Token) -> Iterator[Part]:
        if token.role:
            yield Mark(token.role, token.source)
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


def _blocks(tokens: list[_Token]) -> Iterator[_Block | str]:
    for inline, group in groupby(tokens, lambda token: token.is_text or token.role is not None):
        run = list(group)
        if inline and any(token.is_text and token.source.strip() for token in run):
            yield from (_Block(own) for part in _links_apart(run) for own in _labels_apart(part))
        else:
            yield "".join(token.source for token in run)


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

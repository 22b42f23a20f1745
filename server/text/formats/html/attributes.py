"""A tag's attributes: those that turn translation off, those that hold text, and its language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from html import escape, unescape
from itertools import islice

from ct2serve.languages import language_of, normalize
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.spans import Span, replace_spans
from ct2serve.text.formats.html.scanning import MAX_TAG_ATTRIBUTES, scan
from ct2serve.text.markup.passages import Part, Passage, Section, joined

_UNTRANSLATED = "address applet audio canvas code kbd math object rp rt samp svg time var video"
_UNTRANSLATED_NAMES = frozenset(_UNTRANSLATED.split())
# A book's page numbers, which may be Roman.
_PAGE_NUMBERS = frozenset({"pagebreak", "page-list"})
_TEXTS = frozenset({"alt", "title", "placeholder", "aria-label"})
_LANGUAGES = frozenset({"lang", "xml:lang"})
# Their `title` is a name that programs match.
_UNSEEN = frozenset({"link", "style", "script"})
_SUMMARY = re.compile(r"description|(?:og|twitter):(?:title|description)")
_MAY_OPT_OUT = re.compile("translate|epub:type", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([^\s=/]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\S*+))?""")
# In an attribute, a browser reads `?a=1&copy=2` as it stands.
_ENTITY = re.compile(r"&#?\w{1,31};")


@dataclass(slots=True)
class Tag:
    source: str
    spans: list[Span]


@dataclass(frozen=True)
class Attributes:
    """Finds what to change in each start tag. The languages are canonical codes, if known."""

    source: str | None
    target: str | None

    def read(self, tag: re.Match[str], is_in_translated: bool) -> Tag | None:
        if tag["end"] or "=" not in (tag["attributes"] or ""):
            return None
        name, values = tag["name"].lower(), _values(tag["attributes"])
        if name in _UNSEEN or not _wants_translation(values, is_in_translated):
            return None
        is_summary = name == "meta" and any(
            _SUMMARY.fullmatch(values.get(key, "")) for key in ("name", "property")
        )
        spans, offset = [], tag.start("attributes") - tag.start()
        for found in _attributes(tag["attributes"]):
            key, value = found[1].lower(), _unquoted(found[2])
            start, end = offset + found.start(2), offset + found.end(2)
            if key in _LANGUAGES and self._is_replaced(name, value):
                spans.append(Span(start, end, (), partial(_language, found[2], self.target or "")))
            elif value.strip() and (key in _TEXTS or (is_summary and key == "content")):
                text = _ENTITY.sub(lambda entity: unescape(entity[0]), value)
                spans.append(Span(start, end, [Passage([text])], partial(_text, found[2])))
        return Tag(tag[0], spans) if spans else None

    def _is_replaced(self, name: str, language: str) -> bool:
        """A quotation in a third language keeps its own."""
        if not (self.target and language) or self.target == self.source:
            return False
        is_source = language_of(normalize(language)) == language_of(self.source or "")
        return name == "html" or (is_source and name not in _UNTRANSLATED_NAMES)


def is_translated(name: str, attributes: str, inherited: bool) -> bool:
    """Whether the element's content is."""
    values = _values(attributes) if _MAY_OPT_OUT.search(attributes) else {}
    return _wants_translation(values, inherited and name not in _UNTRANSLATED_NAMES)


def with_tags(section: Section, tags: list[Tag], is_xml: bool) -> Section:
    """The tags may have moved with their words, so they are looked for in what it writes."""
    edits = {tag.source: list(replace_spans(tag.source, tag.spans)) for tag in tags}
    sections = [section, *(piece for pieces in edits.values() for piece in pieces)]

    def write(translations: list[list[Part]]) -> str:
        remaining = iter(translations)

        def written(own: Section) -> str:
            return own.write([next(remaining) for _ in own.passages])

        text = written(section)
        new = {source: "".join(map(written, pieces)) for source, pieces in edits.items()}
        return "".join(
            new.get(tag[0], tag[0]) + text[tag.end() : end] if tag else text[start:end]
            for tag, start, end in scan(text, is_xml)
        )

    return Section([passage for own in sections for passage in own.passages], write, section.size)


def _wants_translation(values: dict[str, str], inherited: bool) -> bool:
    if values.get("translate") in ("yes", "no", ""):
        return values["translate"] != "no"
    opted_out = "notranslate" in values.get("class", "").split()
    is_page_number = not _PAGE_NUMBERS.isdisjoint(values.get("epub:type", "").split())
    return inherited and not opted_out and not is_page_number


def _attributes(source: str) -> Iterator[re.Match[str]]:
    return islice(_ATTRIBUTE.finditer(source), MAX_TAG_ATTRIBUTES)


def _values(source: str) -> dict[str, str]:
    return {found[1].lower(): _unquoted(found[2]).strip().lower() for found in _attributes(source)}


def _unquoted(value: str | None) -> str:
    return value[1:-1] if value and value[0] in "\"'" else value or ""


def _text(source: str, translations: list[list[Part]]) -> str:
    quote = "'" if source[0] == "'" else '"'
    return quote + xml.escape(joined(translations[0])).replace(quote, escape(quote)) + quote


def _language(source: str, target: str, _: object) -> str:
    return _text(source, [[target]])

"""Android's string resources: strings, arrays and plurals."""

import re
from collections.abc import Iterator

from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.entries import Entry, Group
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.formats.base.xml import Element, Text
from ct2serve.text.formats.base.xml_content import (
    Content,
    inner_source,
    text_of,
    with_attribute,
)
from ct2serve.text.formats.catalogs.messages import Message
from ct2serve.text.formats.catalogs.plurals import (
    Form,
    form_for,
    missing_before,
    numbers_by_category,
)
from ct2serve.text.formats.catalogs.xml.outline import DIALECT, outline
from ct2serve.text.markup.icu import CATEGORIES
from ct2serve.text.markup.passages import Part, Role, Section, joined, merged

_TEXTS = ("string", "string-array", "plurals")
# What `<resources>` may begin with.
RESOURCES = (
    *_TEXTS,
    *("array", "attr", "bool", "color", "declare-styleable", "dimen", "drawable", "eat-comment"),
    *("fraction", "integer", "integer-array", "item", "public", "skip", "style"),
)

_UNTRANSLATABLE = re.compile(r"""<[^>]*?\stranslatable\s*=\s*["'](?i:false)""")
_SPECIAL = re.compile(r'\\u[0-9a-fA-F]{4}|\\.|"|[ \t\r\n]++', re.DOTALL)
_SURROGATES = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_NEEDS_ESCAPE = re.compile(r"""[\\"'\x00-\x1f\ud800-\udfff]|(?<= ) """)
_NEEDS_ESCAPE_IN_QUOTES = re.compile(r'[\\"\x00-\x1f\ud800-\udfff]')
_SPACE = " \t\r\n"


def read_file(file: File) -> Iterator[Section]:
    def pick(element: Element, ancestors: list[Element]) -> bool:
        if not ancestors and "tools:locale" in element.attributes and file.target:
            element.opening = with_attribute(element.opening, "tools:locale", file.target_name())
        return len(ancestors) == 1 and _is_translatable(element) and _is_translatable(ancestors[0])

    for found in xml.parse(xml.chunks_of(text_of(file)), "the file", file.context, pick, DIALECT):
        if isinstance(found, str):
            yield verbatim(found)
        elif found.name == "string":
            yield _section(file, found.attributes.get("name", ""), found)
        elif found.name in _TEXTS:
            yield from _items(file, found)
        else:
            yield verbatim(found.source)


def read_entries(file: File) -> Group:
    def key(element: Element, position: int) -> str:
        if quantity := element.attributes.get("quantity"):
            return quantity
        names = [element.attributes[n] for n in ("name", "product") if n in element.attributes]
        return "/".join([element.name, *names]) if names else str(position)

    def entry(element: Element, start: int, end: int) -> Entry:
        return Entry("", start, end, inner_source(element))

    text, root = text_of(file), outline(file, ("resources", "string-array", "plurals"), key, entry)
    for index, child in enumerate(root.children):
        if child.key.partition("/")[0] not in _TEXTS or _UNTRANSLATABLE.match(text, child.start):
            source = text[child.start : child.end]
            root.children[index] = Entry(child.key, child.start, child.end, source, is_shared=True)
    return root


def _is_translatable(element: Element) -> bool:
    return element.attributes.get("translatable", "").lower() != "false"


def _items(file: File, parent: Element) -> Iterator[Section]:
    name = parent.attributes.get("name", "")
    items = [item for item in parent.elements() if item.name == "item"]
    forms = {item.attributes.get("quantity", ""): item for item in items}
    forms = {c: forms[c] for c in CATEGORIES if c in forms} if "other" in forms else {}
    texts = {category: joined(_String(file, item).parts) for category, item in forms.items()}
    needed = numbers_by_category(file.target) if forms else {}
    yield verbatim(parent.opening)
    indent = ""
    for child in checked(parent.children, file.context):
        if isinstance(child, Text) or child.name != "item" or not _is_translatable(child):
            yield verbatim(child.source)
            indent = child.source if child.source.isspace() else ""
            continue
        own = child.attributes.get("quantity", "")
        if forms.get(own) is not child:
            yield _section(file, name, child)
            continue
        for category in missing_before(own, forms, needed):
            form = form_for(category, needed[category], texts)
            opening = with_attribute(child.opening, "quantity", category)
            yield _section(file, name, forms[form.origin], form, opening)
            yield verbatim(indent)
        form = form_for(own, needed.get(own, []), texts)
        yield _section(file, name, forms[form.origin], form, child.opening)
    yield verbatim(parent.closing)


def _section(
    file: File, name: str, element: Element, form: Form | None = None, opening: str = ""
) -> Section:
    string = _String(file, element)
    # A form's text differs from its origin's only by the number, which needs no markup.
    is_plain = all(isinstance(part, str) for part in string.parts)
    parts: list[Part] = [form.text] if form and is_plain and form.text else string.parts
    message = Message(file, name, parts, form, numbered=True)
    passages = [] if string.is_reference else message.passages
    if not element.closing:
        opening = opening.removesuffix(">").removesuffix("/") + "/>" if opening else ""
    elif opening.endswith("/>"):
        opening = opening.removesuffix("/>") + ">"

    def write(translations: list[list[Part]]) -> str:
        inside = string.written(message.translated(translations))
        return (opening or element.opening) + inside + element.closing

    return Section(passages, write, element.end - element.start)


def _role_of(element: Element, _: Element) -> Role:
    """`<xliff:g>` marks what must not be translated."""
    if element.name.endswith(":g"):
        return Role.WORD
    return Role.OPEN if element.children else Role.SPACE if element.name == "br" else Role.POINT


class _String:
    """After XML, Android has escapes of its own, and collapses whitespace outside of quotes."""

    def __init__(self, file: File, element: Element) -> None:
        self._content = Content(element, _role_of, file.context.check, file.output_encoding)
        parts = list(self._content.runs[0])
        self._before = self._after = ""
        if parts and isinstance(first := parts[0], str):
            parts[0] = first.lstrip(_SPACE)
            self._before = first[: len(first) - len(first.lstrip(_SPACE))]
        if parts and isinstance(last := parts[-1], str):
            parts[-1] = last.rstrip(_SPACE)
            self._after = last[len(last.rstrip(_SPACE)) :]
        source = joined(parts)
        self.is_reference = source.startswith(("@", "?"))
        self._is_quoted = source.startswith('"') and source.endswith('"')
        self._in_quotes = False
        self.parts = [self._unescaped(p) if isinstance(p, str) else p for p in parts if p]

    def written(self, parts: list[Part]) -> str:
        if parts == self.parts:
            return self._content.written(self._content.runs)
        special = _NEEDS_ESCAPE_IN_QUOTES if self._is_quoted else _NEEDS_ESCAPE
        own = [special.sub(_escaped, p) if isinstance(p, str) else p for p in merged(parts)]
        if not self._is_quoted and own:
            if isinstance(own[0], str):
                own[0] = re.sub(r"\A[ @?]", _escaped, own[0])
            if isinstance(own[-1], str):
                own[-1] = re.sub(r" \Z", _escaped, own[-1])
        quote = '"' * self._is_quoted
        return self._content.written([[self._before + quote, *own, quote + self._after]])

    def _unescaped(self, text: str) -> str:
        def meaning(found: re.Match[str]) -> str:
            source = found[0]
            if source == '"':
                self._in_quotes = not self._in_quotes
                return ""
            if source[0] != "\\":
                return source if self._in_quotes else " "
            if len(source) > 2:
                return chr(int(source[2:], 16)).strip("\0")
            return {"n": "\n", "t": "\t"}.get(source[1], source[1])

        return _SURROGATES.sub(
            lambda pair: pair[0].encode("utf-16", "surrogatepass").decode("utf-16"),
            _SPECIAL.sub(meaning, text),
        )


def _escaped(found: re.Match[str]) -> str:
    sign = found[0]
    letter = {"\n": "n", "\t": "t"}.get(sign, sign if sign in "\\\"'@?" else f"u{ord(sign):04X}")
    return f"\\{letter}"

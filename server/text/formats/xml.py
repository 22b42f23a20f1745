"""Any XML, as a fragment or a file. Only the text of its elements changes."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ct2serve.batching.context import RequestContext
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.formats.base.values import is_prose
from ct2serve.text.formats.base.xml import Element, Text
from ct2serve.text.formats.base.xml_content import Content, local_name, text_of
from ct2serve.text.formats.catalogs.xml import by_root
from ct2serve.text.markup.passages import Part, Passage, Role, Section

_PROLOG = re.compile(r"\ufeff?\s*+<(?:\?xml\s|!DOCTYPE)")
_DIALECT = xml.Dialect(
    allow_doctype=True, allow_entities=True, namespaces=False, unknown_entities=True
)
_ROOT, _ROOT_END = "<_>", "</_>"
_MEMORY_PER_ELEMENT = 100
_TRANSLATE = ("translate", "its:translate", "translatable")


@dataclass(frozen=True)
class Rules:
    """Elements by name, with or without their prefix."""

    ignored: frozenset[str] = frozenset()
    splitting: frozenset[str] = frozenset()
    non_splitting: frozenset[str] = frozenset()
    # Whether the other elements end sentences where their parent has no text of its own.
    detects_outline: bool = True

    def ignores(self, element: Element) -> bool:
        values = (element.attributes.get(name) for name in _TRANSLATE)
        return _is_among(element, self.ignored) or any(v in ("no", "false") for v in values)


def read_file(file: File, rules: Rules) -> Iterator[Section]:
    """Without rules of the caller's, a catalogue is read as what it is."""
    text = text_of(file)
    if not text.strip() or (rules == Rules() and by_root.is_catalogue(text)):
        return by_root.read_file(file)
    return _Reader(rules, file.context, None, file.output_encoding).sections(text, "the file")


def read_text(
    text: str, context: RequestContext, rules: Rules, breaks: re.Pattern[str]
) -> Iterator[Section]:
    """It needs no single root, and may use prefixes that it does not declare."""
    reader = _Reader(rules, context, breaks)
    if _PROLOG.match(text):
        return reader.sections(text, "the XML")
    return _without_root(reader.sections(f"{_ROOT}{text}{_ROOT_END}", "the XML"))


def _without_root(sections: Iterator[Section]) -> Iterator[Section]:
    def trimmed(section: Section, start: int, end: int | None) -> Section:
        return replace(section, write=lambda parts: section.write(parts)[start:end])

    waiting = trimmed(next(sections), len(_ROOT), None)
    for section in sections:
        yield waiting
        waiting = section
    yield trimmed(waiting, 0, -len(_ROOT_END))


def _is_among(element: Element, names: frozenset[str]) -> bool:
    return element.name in names or local_name(element) in names


@dataclass
class _Reader:
    rules: Rules
    context: RequestContext
    breaks: re.Pattern[str] | None
    encoding: str = "utf-8"

    def sections(self, text: str, name: str) -> Iterator[Section]:
        """The first pass finds the elements that hold sentences. Only they become trees."""
        self.context.reserve(_MEMORY_PER_ELEMENT * text.count("<") // 2)
        holders: set[int] = set()

        def note(element: Element, ancestors: list[Element]) -> None:
            if ancestors and _is_among(element, self.rules.non_splitting):
                holders.add(ancestors[-1].start)

        def pick(element: Element, _: object) -> bool:
            is_holder = element.start in holders or not self.rules.detects_outline
            return is_holder or self.rules.ignores(element)

        def parse(
            picker: xml.Picker, has_text: Callable[[Element], object] | None = None
        ) -> Iterator[Element | str]:
            return xml.parse(xml.chunks_of(text), name, self.context, picker, _DIALECT, has_text)

        deque(parse(note, lambda element: holders.add(element.start)), maxlen=0)
        for found in filter(None, parse(pick)):
            if isinstance(found, str):
                yield verbatim(found)
            else:
                yield verbatim(found.source) if self.rules.ignores(found) else self._section(found)

    def _section(self, element: Element) -> Section:
        blocks: dict[Element, bool] = {}

        def role_of(child: Element, parent: Element) -> Role | None:
            if self.rules.ignores(child):
                return Role.WORD
            if not _is_among(child, self.rules.non_splitting):
                if parent not in blocks:
                    blocks[parent] = self.rules.detects_outline and _holds_blocks(parent)
                is_break = child.name == "br" and self.rules.detects_outline
                if blocks[parent] or is_break or _is_among(child, self.rules.splitting):
                    return None
            return Role.OPEN if child.children else Role.WORD

        content = Content(element, role_of, self.context.check, self.encoding)
        # In a text, as in plain text, every word is meant. A file may hold data.
        passages = {
            index: Passage(run, self.breaks)
            for index, run in enumerate(content.runs)
            if self.breaks or is_prose(" ".join(part for part in run if isinstance(part, str)))
        }

        def write(translations: list[list[Part]]) -> str:
            translated = dict(zip(passages, translations, strict=True))
            runs = (translated.get(index, run) for index, run in enumerate(content.runs))
            return element.opening + content.written(runs) + element.closing

        return Section(list(passages.values()), write, element.end - element.start)


def _holds_blocks(parent: Element) -> bool:
    """Several elements with no text between them. One alone may be `<b><i>emphasis</i></b>`."""
    texts = (child.value or "" for child in parent.children if isinstance(child, Text))
    return len(parent.elements()) > 1 and not any(map(str.strip, texts))

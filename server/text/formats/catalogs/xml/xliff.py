"""XLIFF 1.2 and 2.0: segments without a translation get a target, and a state that says so."""

import re
from collections.abc import Iterator
from functools import partial

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.entries import Entry, Group
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.spans import verbatim
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.base.xml_content import (
    Content,
    inner_source,
    local_name,
    text_of,
    with_attribute,
)
from ct2serve.text.formats.catalogs.messages import Message, holds_source, same_language
from ct2serve.text.formats.catalogs.xml.outline import DIALECT, outline
from ct2serve.text.formats.catalogs.xml.xliff_inline import paired, role_of
from ct2serve.text.markup.passages import Part, Section

_UNITS = ("trans-unit", "unit")
_UNTRANSLATED = ("new", "needs-translation")
_UNINDENTED_LINE = re.compile(r"\n\S")
_TAG_NAME = re.compile(r"<([^\s/>]++)")


def read_file(file: File) -> Iterator[Section]:
    text = text_of(file)
    if not text.strip():
        yield verbatim(text)
        return
    # The target language that the file named, and what holds for the current unit.
    language: str | None = None
    is_wanted, keeps_space = True, False

    def pick(element: Element, ancestors: list[Element]) -> bool:
        nonlocal language, is_wanted, keeps_space
        name, root = local_name(element), (ancestors or [element])[0]
        if local_name(root) != "xliff":
            raise InvalidRequest("The file is XML, but its root is not <xliff>.", param="file")
        is_version_2 = root.attributes.get("version", "").startswith("2")
        if name == ("xliff" if is_version_2 else "file"):
            attribute = "trgLang" if is_version_2 else "target-language"
            language = element.attributes.get(attribute)
            if file.target and not same_language(language, file.target):
                element.opening = with_attribute(element.opening, attribute, file.target_name())
        if name in _UNITS:
            is_wanted = _inherited("translate", [*ancestors, element]) != "no"
            keeps_space = _inherited("xml:space", [*ancestors, element]) == "preserve"
        return name in _UNITS

    for found in xml.parse(xml.chunks_of(text), "the file", file.context, pick, DIALECT):
        if isinstance(found, str):
            yield verbatim(found)
        else:
            yield _unit(file, found, language, keeps_space) if is_wanted else verbatim(found.source)


def read_entries(file: File) -> Group:
    def key(element: Element, position: int) -> str:
        names = (element.attributes.get(name) for name in ("original", "id", "resname"))
        name = local_name(element)
        return next(filter(None, names), name if name in ("xliff", "body") else str(position))

    def entry(unit: Element, start: int, end: int) -> Entry | None:
        if local_name(unit) not in _UNITS:
            return None
        segments = [_Segment(holder) for holder in _holders(unit)]
        source = "\0".join(inner_source(own.source) for own in segments if own.source)
        targets = [inner_source(own.target) for own in segments if own.target and own.is_translated]
        notes = [
            n.text() for n in unit.walk() if isinstance(n, Element) and local_name(n) == "note"
        ]
        return Entry("", start, end, "\0".join(targets) or None, source, "\n".join(notes))

    return outline(file, ("file", "body", "group"), key, entry)


def _inherited(attribute: str, path: list[Element]) -> str | None:
    return next(filter(None, (element.attributes.get(attribute) for element in path[::-1])), None)


def _holders(unit: Element) -> list[Element]:
    """The elements that have a source and a target."""
    if local_name(unit) == "trans-unit":
        return [unit]
    return [child for child in unit.elements() if local_name(child) == "segment"]


def _unit(file: File, unit: Element, language: str | None, keeps_space: bool) -> Section:
    name = unit.attributes.get("resname") or unit.attributes.get("id", "")
    waiting: list[tuple[_Segment, Content, list[Message]]] = []
    unfinished: set[str] = set()  # The ids of 2.0's markers that still protect the text.
    for segment in map(_Segment, checked(_holders(unit), file.context)):
        if not (origin := segment.source):
            continue
        if segment.is_translated and holds_source(file, language, has_translations=True):
            origin = segment.target or origin
        is_open = origin is not segment.source or not segment.is_translated
        content = Content(origin, role_of, file.context.check, file.output_encoding)
        runs = [paired(run, unfinished) for run in content.runs]
        if is_open:
            is_exact = keeps_space or origin.attributes.get("xml:space") == "preserve"
            message = partial(
                Message,
                numbered=True,
                repeats_marks=local_name(unit) == "trans-unit",  # 2.0's ids are unique.
                wrapped=not is_exact and not _UNINDENTED_LINE.search(inner_source(origin)),
            )
            waiting.append((segment, content, [message(file, name, run) for run in runs]))

    def write(translations: list[list[Part]]) -> str:
        remaining = iter(translations)
        for segment, content, messages in waiting:
            runs = [own.translated([next(remaining) for _ in own.passages]) for own in messages]
            runs = [old if new == old else new for new, old in zip(runs, content.runs, strict=True)]
            segment.fill(content.written(runs), file.target_name())
        return unit.source

    passages = [p for _, _, messages in waiting for message in messages for p in message.passages]
    return Section(passages, write, unit.end - unit.start)


class _Segment:
    def __init__(self, holder: Element) -> None:
        self._holder = holder
        children = {local_name(child): child for child in holder.elements()}
        # 1.2 repeats a segmented source, and the target follows that one.
        self.source = children.get("seg-source") or children.get("source")
        self.target = children.get("target")

    @property
    def is_translated(self) -> bool:
        """Tools often fill a new target with a copy of the source, and say so in its state."""
        if not self.source or not self.target or not inner_source(self.target).strip():
            return False
        if self.target.attributes.get("state") in _UNTRANSLATED:
            return False
        is_copy = inner_source(self.target) == inner_source(self.source)
        return not (is_copy and self._holder.attributes.get("state") == "initial")

    def fill(self, translation: str, language: str | None) -> None:
        holder, source, target = self._holder, self.source, self.target
        assert source
        name = _TAG_NAME.findall(source.opening)[0].removesuffix(local_name(source)) + "target"
        opening = re.sub(r"\s*/>\Z", ">", target.opening) if target else f"<{name}>"
        if source.attributes.get("xml:space") == "preserve":
            opening = with_attribute(opening, "xml:space", "preserve")
        if language and target and "xml:lang" in target.attributes:
            opening = with_attribute(opening, "xml:lang", language)
        if local_name(holder) == "segment":
            holder.opening = with_attribute(holder.opening, "state", "translated")
        else:
            opening = with_attribute(opening, "state", "needs-review-translation")
            if holder.attributes.get("approved") == "yes":
                holder.opening = with_attribute(holder.opening, "approved", "no")
        written = f"{opening}{translation}</{name}>"
        if target:
            target.replacement = written
            return
        index = holder.children.index(source)
        before = holder.children[index - 1].source if index else ""
        source.replacement = source.source + before * before.isspace() + written

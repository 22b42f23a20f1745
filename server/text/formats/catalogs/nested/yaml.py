"""YAML, as Rails and others keep strings. It is read as events, so no alias is ever expanded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import yaml
from babel import localedata

from ct2serve.text.formats.base.entries import Budget, Entry, Group
from ct2serve.text.formats.base.file import File, checked, line_end_of
from ct2serve.text.formats.base.spans import Span, replace_spans
from ct2serve.text.formats.catalogs.messages import malformed, same_language
from ct2serve.text.formats.catalogs.nested import yaml_scalars
from ct2serve.text.formats.catalogs.nested.tree import String, spans_of
from ct2serve.text.markup.passages import Section

_ANCHOR_AND_TAG = re.compile(r"(?:[&!]\S*+(?:\s++#.*+)*+\s*+)*+")
_COLON = re.compile(r"[ \t]*+:?(?:[ \t]++[&!]\S*+)*+")
_COMMENT = re.compile(r"(?:[ \t]++#[^\r\n]*+)?")
_LOCALE = re.compile(r"([a-z]{2,3})(?:[-_][A-Za-z0-9]{2,8})*")


@dataclass(slots=True, kw_only=True)
class _Collection(Group):
    is_list: bool
    # In brackets or braces.
    is_flow: bool


def read_file(file: File) -> Iterator[Section]:
    text = file.text()
    syntax = _Syntax(text)
    documents = _Parser(file).documents()
    spans = (_spans(file, root, syntax) for root in checked(documents, file.context))
    return replace_spans(text, chain.from_iterable(spans))


def read_entries(file: File) -> Group:
    """Below Rails' root key, which differs between languages."""
    text, documents = file.text(), _Parser(file).documents()
    if len(documents) > 1:
        problem = "a catalogue that is kept up to date holds one document"
        raise malformed(text, documents[1].start, "YAML", problem)
    root = documents[0] if documents else Group("", 0, len(text), len(text))
    locale = _LOCALE.fullmatch(root.children[0].key) if len(root.children) == 1 else None
    if locale and localedata.exists(locale[1]):
        (only,) = root.children
        if isinstance(only, _Collection) and not only.is_list:
            root = only
        elif isinstance(only, Entry) and only.value is None:
            root = Group("", only.start, only.end, only.end)
    return replace(root, key="", children=[_outline(text, child) for child in root.children])


def _outline(text: str, node: Entry | Group) -> Entry | Group:
    """Only a block mapping can take another entry by a line of its own."""
    if not isinstance(node, _Collection):
        return node
    if node.is_list or node.is_flow:
        lines = map(str.strip, text[node.inside : node.end].strip().splitlines())
        return Entry(node.key, node.start, node.end, "\n".join(lines) if node.children else None)
    return replace(node, children=[_outline(text, child) for child in node.children])


def _spans(file: File, root: Group, syntax: "_Syntax") -> Iterator[Span]:
    """Rails' root key names the language."""
    only = root.children[0] if len(root.children) == 1 else None
    names_language = False
    if isinstance(only, Group) and _LOCALE.fullmatch(only.key):
        names_language = same_language(only.key, file.source or only.key)
        start = file.text().find(only.key, only.start, only.inside)
        if names_language and file.target and start >= 0:
            # Bare, Norwegian's code would be false.
            is_bare = file.text()[start - 1 : start] not in ("'", '"')
            name = '"no"' if file.target_name() == "no" and is_bare else file.target_name()
            yield Span(start, start + len(only.key), (), lambda _: name)
    yield from spans_of(file, root, syntax, names_language=names_language)


class _Parser:
    def __init__(self, file: File) -> None:
        self._text, self._budget = file.text(), Budget(file)
        self._events: Iterator[yaml.Event] = yaml.parse(self._text, yaml_scalars.LOADER)
        self._anchors: set[str] = set()

    def documents(self) -> list[Group]:
        roots = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    first = next(self._events)
                    roots.append(self._node(first, "", _start(first), _start(first), 0))
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            if mark and mark.index >= len(self._text.rstrip()):  # Something is never closed.
                mark = error.context_mark or mark
            position = mark.index if mark else 0
            raise malformed(self._text, position, "YAML", str(error.problem)) from None
        except yaml.reader.ReaderError:
            found = yaml.reader.Reader.NON_PRINTABLE.search(self._text)
            position = found.start() if found else 0
            raise malformed(self._text, position, "YAML", "it has a control character") from None
        for root in roots:
            if isinstance(root, String):
                raise malformed(self._text, root.start, "YAML", "a catalogue has keys or is a list")
        return [root for root in roots if isinstance(root, Group)]

    def _node(
        self, event: yaml.Event, key: str, start: int, inside: int, depth: int
    ) -> Entry | Group:
        """The member that begins at `start`, and whose value begins with `event`."""
        self._budget.add(depth)
        if isinstance(event, yaml.NodeEvent) and event.anchor:
            if isinstance(event, yaml.AliasEvent) and event.anchor not in self._anchors:
                raise malformed(self._text, _start(event), "YAML", "an alias has no anchor")
            self._anchors.add(event.anchor)
        if isinstance(event, yaml.CollectionStartEvent):
            is_list, is_flow = isinstance(event, yaml.SequenceStartEvent), bool(event.flow_style)
            group = _Collection(key, start, inside, inside, is_list=is_list, is_flow=is_flow)
            self._fill(group, depth)
            return group
        begin, end = _start(event), _end(event)
        if begin == end:
            return Entry(key, start, inside, None)
        end = begin + len(self._text[begin:end].rstrip(" \t\r\n"))
        line_end = self._skip(_COMMENT, end)
        if not isinstance(event, yaml.ScalarEvent) or not yaml_scalars.is_string(event):
            source = self._text[begin:end]
            return Entry(key, start, line_end, None if source in ("~", "null") else source)
        begin = min(end, self._skip(_ANCHOR_AND_TAG, begin))
        return String(key, start, line_end, value=event.value, value_start=begin, value_end=end)

    def _fill(self, group: _Collection, depth: int) -> None:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            key, start, inside = str(len(group.children)), _start(event), _start(event)
            if not group.is_list:
                own = self._node(event, "", start, start, depth + 1)
                key = event.value if isinstance(event, yaml.ScalarEvent) else self._source(own)
                inside = self._skip(_COLON, own.end)
                event = next(self._events)
            group.children.append(child := self._node(event, key, start, inside, depth + 1))
            group.end = child.end
        if group.is_flow:
            group.end = self._skip(_COMMENT, _end(event))

    def _source(self, node: Entry | Group) -> str:
        return self._text[node.start : node.end]

    def _skip(self, pattern: re.Pattern[str], position: int) -> int:
        found = pattern.match(self._text, position)
        return found.end() if found else position


def _start(event: yaml.Event) -> int:
    return event.start_mark.index if event.start_mark else 0


def _end(event: yaml.Event) -> int:
    return event.end_mark.index if event.end_mark else 0


class _Syntax:
    def __init__(self, text: str) -> None:
        self._text, self._newline = text, line_end_of(text)

    def literal(self, group: Group, like: String, value: str) -> str:
        old = self._text[like.value_start : like.value_end].replace("\r\n", "\n")
        column, is_flow = self._column(like.value_start), _is_flow(group)
        written = yaml_scalars.written(value, old, like.value, column, is_flow=is_flow)
        return written.replace("\n", self._newline)

    def member(self, group: Group, like: String, key: str, literal: str) -> str:
        head = self._text[like.start : like.value_start]
        # An anchor may be defined only once.
        head = re.sub(r"&\S++\s*+", "", head).replace(like.key, key, 1)
        separator = ", " if _is_flow(group) else self._newline + " " * self._column(like.start)
        return head + literal + separator

    def _column(self, position: int) -> int:
        start = max(0, position - 1000)
        return position - max(start, self._text.rfind("\n", start, position) + 1)


def _is_flow(group: Group) -> bool:
    return isinstance(group, _Collection) and group.is_flow

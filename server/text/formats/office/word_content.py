"""What a Word paragraph holds, as a flat list of text and of marks for everything else."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ct2serve.batching.context import RequestContext
from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.file import checked
from ct2serve.text.formats.base.xml import Element, Text
from ct2serve.text.formats.office.runs import (
    NON_BREAKING_HYPHEN,
    Atom,
    Item,
    Run,
    script_at,
    text_element,
)
from ct2serve.text.markup.passages import Role

_NAMESPACES = (
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
)
_CONTAINERS = {"hyperlink", "ins", "moveTo", "sdt", "smartTag", "customXml", "dir", "bdo"}
_WORDS = {"object", "sym", "oMath", "fldSimple", "pgNum"}
_BREAKS = {"br", "cr", "tab", "ptab"}
# These belong to the source's wording, and have no place in its translation.
_STALE = {"proofErr", "lastRenderedPageBreak", "softHyphen"}
# Run properties that do not show. Word splits runs over them in the middle of words.
_UNSEEN = {"lang", "noProof"}
# The fields whose result is text that a person wrote. Any other holds a value.
_PROSE_FIELDS = ("HYPERLINK", "TOC")
_PREFIX = re.compile(r"<([^\s:>]++:)?")


def word_name(element: Element) -> str:
    return element.name if element.namespace in _NAMESPACES or element.name == "oMath" else ""


def _attribute(element: Element, name: str) -> str:
    return element.attributes.get(f"{element.namespace} {name}", "")


def _run(element: Element) -> Run:
    properties = [child for child in element.elements() if word_name(child) == "rPr"][:1]
    shown = [one for each in properties for one in each.elements() if one.name not in _UNSEEN]
    values = {one.name: _attribute(one, "val") for one in shown}
    return Run(
        element.opening + "".join(each.source for each in properties),
        element.closing,
        _spell,
        tuple((one.name, *sorted(one.attributes.items())) for one in shown),
        script_at(values.get("vertAlign", "")),
        is_underlined=values.get("u", "none") != "none",
    )


def _spell(text: str, run: Run) -> str:
    match = _PREFIX.match(run.opening)
    prefix = (match and match[1]) or ""
    return f"<{prefix}noBreakHyphen/>".join(
        piece and text_element(xml.escape(piece), run.text_tag or f"<{prefix}t>")
        for piece in text.split(NON_BREAKING_HYPHEN)
    )


@dataclass(slots=True)
class Field:
    instruction: str = ""
    # Whether its result has begun, and is prose.
    is_prose: bool = False


@dataclass
class Content:
    fields: list[Field]
    context: RequestContext
    join_lines: bool
    items: list[Item] = field(default_factory=list)
    # The field that is being read.
    _held: Item | None = None

    def read(self, nodes: list[Element | Text]) -> None:
        for node in checked(nodes, self.context):
            if isinstance(node, Text):
                continue
            name = word_name(node)
            is_link = name == "fldSimple" and _is_prose(_attribute(node, "instr"))
            if name == "r":
                self._read_run(node)
            elif (name in _CONTAINERS or is_link) and node.children:
                self._read_container(node)
            elif name not in _STALE:
                self._add(Atom(element=node), Role.WORD if name in _WORDS else Role.POINT)

    def _read_container(self, element: Element) -> None:
        head, content, tail = split_container(element)
        self._add(start := Atom(tag=head), Role.OPEN)
        self.read(content)
        self._add(Atom(tag=tail, opened_by=start), Role.CLOSE)

    def _read_run(self, element: Element) -> None:
        run = _run(element)
        for child in checked(_run_content(element), self.context):
            name, atom = word_name(child), Atom(run, element=child)
            if name == "t" and not child.elements() and (text := child.text()):
                run.text_tag = run.text_tag or child.opening
                self._add(Atom(run, text))
            elif name == "noBreakHyphen":
                self._add(Atom(run, NON_BREAKING_HYPHEN))
            elif name == "fldChar":
                self._read_field_mark(atom, _attribute(child, "fldCharType"))
            elif self.join_lines and name in ("br", "cr") and not _is_page_break(child):
                self._add(atom, Role.SPACE)
            elif name not in _STALE:
                if name == "instrText" and self.fields and len(self.fields[-1].instruction) < 40:
                    self.fields[-1].instruction += child.text().lstrip()
                role = Role.WORD if name in _WORDS else Role.POINT
                self._add(atom, role, is_break=name in _BREAKS)

    def _read_field_mark(self, atom: Atom, kind: str) -> None:
        """A value is one mark from its begin to its end. Prose stands between a pair of them."""
        if kind == "begin":
            self.fields.append(Field())
        if not self.fields:
            self._add(atom, Role.POINT)
            return
        current = self.fields[-1]
        self._add(atom, Role.CLOSE)
        if kind == "end":
            self.fields.pop()
        elif kind == "separate" and _is_prose(current.instruction):
            current.is_prose = len(self.fields) == 1 or self.fields[-2].is_prose
            if current.is_prose and self._held:
                self._held.role = Role.OPEN
        if not self._in_value():
            self._held = None

    def _in_value(self) -> bool:
        return bool(self.fields) and not self.fields[-1].is_prose

    def _add(self, atom: Atom, role: Role | None = None, *, is_break: bool = False) -> None:
        if not self._in_value():
            self.items.append(Item([atom], role, is_break))
            return
        if not self._held:
            self.items.append(held := Item([], Role.POINT))
            self._held = held
        self._held.atoms.append(atom)
        if atom.text and not (atom.run and atom.run.script):  # A raised one is a citation.
            self._held.role = Role.WORD


def split_container(element: Element) -> tuple[str, list[Element | Text], str]:
    """Its start with its properties, its content, and its end."""
    head, content, tail = element.opening, [], element.closing
    for child in element.children:
        if isinstance(child, Element) and word_name(child).endswith("Pr"):
            head += child.source
        elif isinstance(child, Element) and word_name(child) == "sdtContent":
            head, tail = head + child.opening, child.closing + tail
            content += child.children
        else:
            content.append(child)
    return head, content, tail


def _run_content(run: Element) -> Iterator[Element]:
    """Of a word with its reading above it, only the word."""
    for child in run.elements():
        if word_name(child) == "ruby":
            within = child.walk(lambda element: element.name != "rt")
            yield from (node for node in within if isinstance(node, Element) and node.name == "t")
        elif word_name(child) != "rPr":
            yield child


def _is_prose(instruction: str) -> bool:
    return instruction.lstrip().upper().startswith(_PROSE_FIELDS)


def _is_page_break(element: Element) -> bool:
    return _attribute(element, "type") in ("page", "column")

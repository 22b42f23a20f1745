"""XLIFF's inline elements. Some pairs are two empty elements, which XML does not keep in order."""

import re
from collections.abc import Iterator

from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.base.xml_content import local_name
from ct2serve.text.markup.passages import Mark, Part, Role

_ENDS = {"bpt": "ept", "bx": "ex", "sc": "ec", "sm": "em"}
_TAG = re.compile(r"<(?:[\w.-]++:)?([\w-]++)([^>]*+)")
_ATTRIBUTE = re.compile(r"""([\w:-]++)\s*+=\s*+["']([^"']*+)""")
# Angular writes the tags of HTML as <x id="START_BOLD_TEXT"/> and <x id="CLOSE_BOLD_TEXT"/>.
_ANGULAR = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")


def role_of(element: Element, _: Element) -> Role | None:
    name, attributes = local_name(element), element.attributes
    if attributes.get("mtype") == "seg":
        return None
    if attributes.get("mtype") == "protected" or attributes.get("translate") == "no":
        return Role.POINT if name == "sm" else Role.WORD
    if name in ("g", "pc", "mrk") and element.children:
        return Role.OPEN
    is_half = name in (*_ENDS, *_ENDS.values()) or _ANGULAR.fullmatch(attributes.get("id", ""))
    return Role.POINT if is_half or name in ("it", "cp", "mrk") else Role.WORD


def paired(parts: list[Part], unfinished: set[str]) -> list[Part]:
    """Halves that nest properly go around their words. Protected stretches become words.

    `unfinished` has the ids of the `<sm translate="no"/>` whose `<em/>` is still to come.
    """
    parts = list(_with_protected(parts, unfinished))
    opened: list[tuple[Mark, object]] = []
    for part in parts:
        if isinstance(part, str):
            continue
        if part.role is Role.OPEN:
            opened.append((part, None))
        elif part.role is Role.CLOSE:
            while opened and opened.pop()[1]:
                pass
        elif half := _half(part):
            is_first, identity = half
            if is_first:
                opened.append((part, identity))
            elif opened and opened[-1][1] == identity:
                opened.pop()[0].role, part.role = Role.OPEN, Role.CLOSE
    return parts


def _tag(mark: Mark) -> tuple[str, dict[str, str]]:
    found = _TAG.match(mark.markup) if mark.role is Role.POINT else None
    return (found[1], dict(_ATTRIBUTE.findall(found[2]))) if found else ("", {})


def _half(mark: Mark) -> tuple[bool, tuple[str, str]] | None:
    """Whether it is the first of a pair, and what it shares with its partner."""
    name, attributes = _tag(mark)
    if angular := _ANGULAR.fullmatch(attributes.get("id", "")):
        return angular[1] == "START", ("x", angular[2])
    if name not in (*_ENDS, *_ENDS.values()):
        return None
    identity = attributes.get("startRef") or attributes.get("rid") or attributes.get("id", "")
    return name in _ENDS, (_ENDS.get(name, name), identity)


def _with_protected(parts: list[Part], unfinished: set[str]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, str):
            yield Mark(Role.WORD, xml.escape(part)) if unfinished else part
            continue
        name, attributes = _tag(part)
        if name == "sm" and attributes.get("translate") == "no":
            unfinished.add(attributes.get("id", ""))
        elif name == "em":
            unfinished.discard(attributes.get("startRef", ""))
        yield part

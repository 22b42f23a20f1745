"""The entries of a catalogue in XML, with their places in its text."""

from collections.abc import Callable, Container
from itertools import pairwise

from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.entries import Budget, Entry, Group
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.base.xml_content import local_name, text_of

DIALECT = xml.Dialect(allow_doctype=True, allow_entities=True, namespaces=False)


def outline(
    file: File,
    groups: Container[str],
    key_of: Callable[[Element, int], str],
    entry_of: Callable[[Element, int, int], Entry | None],
) -> Group:
    """Elements named in `groups` hold entries. `key_of` is told the place among the siblings."""
    text, budget = text_of(file), Budget(file)
    # Until the end, places count bytes, as the parser does.
    nodes: list[Entry | Group] = []
    opened: dict[Element, Group] = {}
    parent = top = Group("", 0, 0, 0)

    def pick(element: Element, ancestors: list[Element]) -> bool:
        nonlocal parent
        budget.add()
        parent = opened[ancestors[-1]] if ancestors else top
        if ancestors and local_name(element) not in groups:
            return True
        inside = element.start + len(element.opening.encode())
        opened[element] = Group(key_of(element, len(parent.children)), element.start, 0, inside)
        parent.children.append(opened[element])
        nodes.append(opened[element])
        return False

    for found in xml.parse(xml.chunks_of(text), "the file", file.context, pick, DIALECT):
        if isinstance(found, Element) and (entry := entry_of(found, found.start, found.end)):
            entry.key = key_of(found, len(parent.children))
            parent.children.append(entry)
            nodes.append(entry)
    for element, group in opened.items():
        group.end = element.end
    if not text.isascii():
        _count_characters(file, text.encode(), nodes)
    return opened[next(iter(opened))]


def _count_characters(file: File, data: bytes, nodes: list[Entry | Group]) -> None:
    insides = (node.inside for node in nodes if isinstance(node, Group))
    places = sorted({0, *insides, *(place for node in nodes for place in (node.start, node.end))})
    characters = {0: 0}
    for start, end in checked(pairwise(places), file.context):
        characters[end] = characters[start] + len(data[start:end].decode())
    for node in checked(nodes, file.context):
        node.start, node.end = characters[node.start], characters[node.end]
        if isinstance(node, Group):
            node.inside = characters[node.inside]

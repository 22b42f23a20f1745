"""DrawingML: the text of slides, and of shapes, charts and diagrams in any Microsoft format."""

from ct2serve.text.formats.base import xml
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.parts import PlainText, UnitReader, attributes_of
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office.paragraph import Paragraph
from ct2serve.text.formats.office.runs import Atom, Item, Run, line_break, script_at
from ct2serve.text.markup.passages import Role

# The names of the parts that hold it. Programs put them in different folders.
PARTS = r"(?:.*/)?(?:chart(?:Ex)?|data|drawing)\d*"
EMBEDDED = "Embedded files, such as a chart's own table of data, were not translated."

_NAMESPACES = (
    "http://schemas.openxmlformats.org/drawingml/2006/main",
    "http://purl.oclc.org/ooxml/drawingml/main",
)
# Run properties that do not show. PowerPoint splits runs over them in the middle of words.
_UNSEEN = {"lang", "altLang", "dirty", "err", "noProof", "smtClean", "smtId", "bmk"}
_LABELS = {"strCache", "strLit", "multiLvlStrCache", "strDim", "tx"}
_ALTERNATIVE_TEXT = {"descr": None, "title": None}


def warn_of_embedded(archive: Archive, file: File) -> None:
    if any("/embeddings/" in name and not name.endswith("/") for name in archive.names):
        file.warn(EMBEDDED)


def find(element: Element, path: list[Element]) -> UnitReader | None:
    name = element.name
    if name == "p" and element.namespace in _NAMESPACES:
        return _paragraph
    if name in ("cNvPr", "docPr"):
        return attributes_of(element, _ALTERNATIVE_TEXT)
    # A chart's copy of the cells that name its series and categories.
    is_value = name in ("v", "pt") and "chart" in element.namespace
    if is_value and any(parent.name in _LABELS for parent in path[-3:]):
        return _label
    return None


def _label(element: Element, file: File) -> PlainText | None:
    return None if element.elements() else PlainText(element, file)


def _paragraph(element: Element, file: File) -> Paragraph:
    head, items, tail = element.opening, [], ""
    for child in checked(element.elements(), file.context):
        if child.name == "pPr":
            head += child.source
        elif child.name == "endParaRPr" or tail:
            tail += child.source
        elif child.name == "br":
            items.append(line_break(Atom(element=child), file.join_lines))
        elif child.name != "r":  # A field or a formula.
            items.append(Item([Atom(element=child)], Role.WORD))
        elif texts := [each for each in child.elements() if each.name == "t" and each.text()]:
            items.append(Item([Atom(_run(child, texts[0]), "".join(t.text() for t in texts))]))
    return Paragraph(element, file, items, head, tail + element.closing)


def _run(element: Element, text: Element) -> Run:
    properties = [child for child in element.elements() if child.name == "rPr"]
    values = {k: v for each in properties for k, v in each.attributes.items() if k not in _UNSEEN}
    children = [child for each in properties for child in each.elements()]
    return Run(
        element.opening + "".join(each.source for each in properties) + text.opening,
        text.closing + element.closing,
        lambda words, _: xml.escape(words),
        (*sorted(values.items()), *(child.source for child in children)),
        script_at(values.get("baseline", "")),
        is_underlined=values.get("u", "none") != "none",
        is_link=any(child.name == "hlinkClick" for child in children),
    )

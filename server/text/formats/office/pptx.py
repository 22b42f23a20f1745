"""PowerPoint presentations: slides, notes, comments, and what their masters show on them."""

import re
from collections.abc import Iterator

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.archive import Archive
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.parts import PlainText, UnitReader, attributes_of, read_part
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office import drawing
from ct2serve.text.markup.passages import Section

_TEXT_PARTS = re.compile(
    rf"ppt/(?:presentation|(?:.*/)?(?:slide|notes|handout|(?:modern)?comment)\w*|{drawing.PARTS})"
    r"\.xml",
    re.IGNORECASE,
)
_TEMPLATES = ("sldMaster", "sldLayout", "notesMaster", "handoutMaster")


def read_file(file: File) -> Iterator[Section]:
    archive = Archive(file, ".pptx")
    if "ppt/presentation.xml" not in archive.names:
        raise InvalidRequest("The file is a zip archive but no presentation.", param="file")
    drawing.warn_of_embedded(archive, file)
    return archive.rewrite(
        _TEXT_PARTS.fullmatch, lambda name: read_part(archive, name, file, _Part().find)
    )


class _Part:
    # The last shape whose text is an editor's prompt, such as "Click to add a title".
    _prompt: Element | None = None

    def find(self, element: Element, path: list[Element]) -> UnitReader | None:
        name = element.name
        if name == "ph" and len(path) > 2 and path[0].name in _TEMPLATES:
            if element.attributes.get("type") not in ("hdr", "ftr"):
                self._prompt = path[-3]
        elif name == "text" and path and path[-1].name == "cm":
            return PlainText
        elif name == "section":
            return attributes_of(element, {"name": None})
        return None if name == "p" and self._prompt in path else drawing.find(element, path)

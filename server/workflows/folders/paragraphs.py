"""Divides a rendered file into runs of whole lines, none of which cuts a section's words."""

import re
from dataclasses import dataclass, field

from ct2serve.workflows.folders.rendering import Rendering

_LINE = re.compile(r"(?!\Z)[^\r\n]*+(?:\r\n|\r|\n|\Z)")


@dataclass
class Paragraph:
    """The same for every rendering of one source. A line with no words is one of its own."""

    # A number stands for that piece, without the whitespace around it.
    fragments: list[str | int] = field(default_factory=list)

    @property
    def pieces(self) -> list[int]:
        return [fragment for fragment in self.fragments if isinstance(fragment, int)]

    @property
    def has_words(self) -> bool:
        return bool(self.pieces)

    def lines(self, rendering: Rendering) -> list[str]:
        """Without their line ends."""
        text = "".join(
            fragment if isinstance(fragment, str) else rendering.pieces[fragment].text.strip()
            for fragment in self.fragments
        )
        return [line.rstrip("\r\n") for line in lines_of(text)]


def paragraphs_of(rendering: Rendering) -> list[Paragraph]:
    paragraphs = [Paragraph()]
    # Gathered first, as a CRLF may be divided between two pieces.
    between: list[str] = []

    def add_lines() -> None:
        for line in lines_of("".join(between)):
            paragraphs[-1].fragments.append(line)
            if line.endswith(("\r", "\n")):
                paragraphs.append(Paragraph())
        between.clear()

    for number, piece in enumerate(rendering.pieces):
        if not piece.has_words:
            between.append(piece.text)
            continue
        between.append(piece.text.removesuffix(piece.text.lstrip()))
        add_lines()
        paragraphs[-1].fragments.append(number)
        between.append(piece.text.removeprefix(piece.text.rstrip()))
    add_lines()
    return [paragraph for paragraph in paragraphs if paragraph.fragments]


def lines_of(text: str) -> list[str]:
    """With their line ends. `str.splitlines` would also cut at form feeds and the like."""
    return _LINE.findall(text)

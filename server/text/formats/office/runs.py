"""What a paragraph holds, in any office format: a flat list of text, and marks for all else."""

from collections.abc import Callable
from dataclasses import dataclass

from ct2serve.text.formats.base.scripts import Script
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.markup.passages import Role

NON_BREAKING_HYPHEN = "\u2011"


@dataclass(eq=False, slots=True)
class Run:
    # Its start tag and its properties.
    opening: str
    closing: str
    # Gives the XML of a text within the run.
    spell: "Callable[[str, Run], str]"
    # Equal for runs that a reader cannot tell apart.
    look: tuple[object, ...] = ()
    script: Script | None = None
    is_underlined: bool = False
    is_link: bool = False
    # The start tag of its first text element.
    text_tag: str = ""


@dataclass(eq=False, slots=True)
class Atom:
    """Text, an element, or one of a container's tags. With a run, it is written inside that."""

    run: Run | None = None
    text: str = ""
    element: Element | None = None
    tag: str = ""
    # For a container's end tag: its start tag.
    opened_by: "Atom | None" = None


@dataclass(eq=False, slots=True)
class Item:
    """Atoms that stay together. With no role it is text, or else a break that ends the line."""

    atoms: list[Atom]
    role: Role | None = None
    is_break: bool = False


def line_break(atom: Atom, join_lines: bool) -> Item:
    return Item([atom], Role.SPACE) if join_lines else Item([atom], Role.POINT, is_break=True)


def script_at(height: str) -> Script | None:
    """From a position above the baseline, such as "superscript", "sub", "30000" or "-33%"."""
    if height.startswith(("sub", "-")):
        return "sub"
    return "sup" if height.startswith(("super", *"123456789")) else None


def text_element(text: str, tag: str) -> str:
    """`text` is escaped. Word and Excel drop the spaces at either end unless told not to."""
    name = tag[1:-1].split()[0]
    if text != text.strip() and "preserve" not in tag:
        tag = f'<{name} xml:space="preserve">'
    return f"{tag}{text}</{name}>"

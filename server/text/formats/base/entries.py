"""Where a catalogue's strings stand, so that one can be added or replaced and the rest stay.

A format whose strings have keys has `read_entries(file) -> Group` beside its reader. It reads
sources and translations alike, and raises InvalidRequest for a damaged file.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ct2serve.errors import TooLarge
from ct2serve.text.formats.base.file import File

MAX_DEPTH = 100

_MEMORY_PER_ENTRY = 500
_ENTRIES_PER_STEP = 8192


@dataclass(slots=True)
class Entry:
    """One string, or any other value that has a key."""

    # The same in every language, and wherever the entry moves among its siblings.
    key: str
    # In `file.text()`: the key, the value and a comment on the same line or inside the entry.
    # Without the whitespace and the separator around them.
    start: int
    end: int
    # Tells any two values apart. None: it is null, or a bilingual entry with no translation yet.
    value: str | None
    # Only in a bilingual file: the text to translate, and what translators noted about it.
    source: str | None = None
    comment: str = ""
    # All languages take it from the source, so a translation should not have it.
    is_shared: bool = False


@dataclass(slots=True)
class Group:
    """The whole file, or an object, a list or an element that holds entries."""

    key: str
    start: int
    end: int
    # Where a first child would go: just after the opening bracket, colon or tag.
    inside: int
    children: "list[Entry | Group]" = field(default_factory=list)
    # What stands between two children beside whitespace, such as JSON's comma.
    separator: str = ""
    # As gettext's obsolete entries. Each one's value is the text that would put it back in use.
    retired: Sequence[Entry] = ()


class Budget:
    """Reserves memory for the entries as a parser finds them, and stops with the caller."""

    def __init__(self, file: File) -> None:
        self._context, self._entries = file.context, 0

    def add(self, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise TooLarge(f"The file nests more than {MAX_DEPTH} levels deep.", param="file")
        self._entries += 1
        if self._entries % 256 == 0:
            self._context.check()
        if self._entries % _ENTRIES_PER_STEP == 0:
            self._context.reserve(_MEMORY_PER_ENTRY * _ENTRIES_PER_STEP)

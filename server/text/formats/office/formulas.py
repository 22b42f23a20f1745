"""What a spreadsheet's formulas need. Translating a cell that one names would change its result."""

import re
from collections.abc import Iterable

from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.markup.writing import has_letters

PIVOT_TABLES = "Pivot tables and the headings that they use were not translated."
COMPUTED_TEXT = (
    "Text that formulas hold or give was not translated. Recalculate, and check those that search "
    "in cells."
)
_MEMORY_PER_NAME = 200
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_SIGNS = ("=", "+", "-", "@")
# The names that programs give to new sheets.
_UNNAMED = re.compile(r"Sheet|[^\W\d]++ ?\d++")


class Formulas:
    def __init__(self, file: File) -> None:
        self._file = file
        self._needed: set[str] = set()
        self._has_warned = False

    def need(self, texts: Iterable[str]) -> None:
        for text in checked(texts, self._file.context):
            if (key := text.casefold()) not in self._needed and has_letters(key):
                self._needed.add(key)
                self._file.reserve(_MEMORY_PER_NAME + 4 * len(key))

    def read(self, formula: str) -> list[str]:
        """Notes its texts in quotes, and gives them. One may be a condition, such as "<>Open"."""
        texts = [text.replace('""', '"') for text in _QUOTED.findall(formula)]
        self.need(text.lstrip("<>=") for text in texts)
        if any(map(has_letters, texts)):
            self._file.warn(COMPUTED_TEXT)
        return texts

    def keeps(self, cell: str) -> bool:
        if not (is_needed := cell.casefold() in self._needed) or self._has_warned:
            return is_needed
        self._has_warned = True
        self._file.warn(
            f'Cells whose text a formula, list or pivot table names, such as "{cell[:40]}", were '
            "not translated."
        )
        return True

    def check_sheet_name(self, name: str) -> None:
        if has_letters(name) and not _UNNAMED.fullmatch(name):
            self._file.warn("The sheets' names were not translated: formulas and links use them.")

    def check_translation(self, source: str, translation: str) -> None:
        """The cell's type stays text, but a CSV export has no types."""
        if translation.lstrip().startswith(_SIGNS) and not source.lstrip().startswith(_SIGNS):
            self._file.warn("A cell's translation begins like a formula. It is stored as text.")

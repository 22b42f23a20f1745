"""A paragraph as passages, and its runs written anew in the order of the translation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.scripts import Script, is_prose, with_scripts_attached
from ct2serve.text.formats.base.xml import Element
from ct2serve.text.formats.office.runs import NON_BREAKING_HYPHEN, Atom, Item, Run
from ct2serve.text.markup.passages import Mark, Part, Passage, Role

_TANGLED = "A paragraph was left untranslated, because its links and fields overlap."
_OVERGROWN = "A paragraph was left untranslated, because its formatting is too large to repeat."
# A run's properties are written again after each interruption, which could multiply a file's size.
_MOST_GROWTH = 8
# In one paragraph. Further ones are wide gaps in its text.
_MAX_BLANKS = 1000
_WIDE_GAP = re.compile(r"(?:\t|[ ]{3})\s*+")
_BLANK = re.compile(r"(\s{3,}+|\A\s{2}\Z)")
_UNBROKEN = re.compile(rf"(?<!\w)\w++(?:{NON_BREAKING_HYPHEN}\w++)++")
_HYPHENATED = re.compile(r"(?<!\w)\w++(?:-\w++)++")


class Paragraph:
    """Text that looks like most of its paragraph or link is plain. Any other is within a pair."""

    def __init__(
        self,
        element: Element,
        file: File,
        items: list[Item],
        head: str,
        tail: str,
        breaks: re.Pattern[str] = _WIDE_GAP,
    ) -> None:
        """`head` and `tail` are the element's source before and after its items."""
        self._element, self._file, self._head, self._tail = element, file, head, tail
        # What each mark is written as, and for an OPEN, the run of the text within.
        self._atoms: dict[Mark, list[Atom]] = {}
        self._runs: dict[Mark | None, Run] = {}
        self._scripts: dict[Mark, Script] = {}
        # Words that no line may break in, in lower case and with plain hyphens.
        self._unbroken: set[str] = set()
        self._blanks = 0
        # Each line, and the break after it.
        self._lines: list[tuple[list[Part], list[Atom]]] = []
        self.passages: list[Passage] = []
        if any(item.role is None for item in items):
            self._read(items)
            self.passages = [Passage(parts, breaks) for parts, _ in self._lines]

    def _read(self, items: list[Item]) -> None:
        marks = {item: self._mark(item.role, item.atoms) for item in items if item.role}
        scopes = self._find_usual_runs(items, marks)
        parts: list[Part] = []
        for look, group in checked(groupby(items, _look), self._file.context):
            same = list(group)
            if not isinstance(look, Item):
                parts = self._add_text(parts, same, self._runs[scopes[same[0]]])
            elif look.is_break:
                parts = self._end_line(parts, look.atoms)
            else:
                parts.append(marks[look])
        self._end_line(parts, [])

    def _find_usual_runs(
        self, items: list[Item], marks: dict[Item, Mark]
    ) -> dict[Item, Mark | None]:
        """Notes the commonest look of the paragraph and of each link. Gives each text's link."""
        scopes: dict[Item, Mark | None] = {}
        unclosed: list[Mark | None] = [None]
        lengths: defaultdict[Mark | None, Counter[object]] = defaultdict(Counter)
        first: dict[tuple[Mark | None, object], Run] = {}
        for item in checked(items, self._file.context):
            if item.role is Role.OPEN:
                unclosed.append(marks[item])
            elif item.role is Role.CLOSE and unclosed[-1]:
                unclosed.pop()
            elif item.role is None and (run := item.atoms[0].run):
                scopes[item] = scope = unclosed[-1]
                is_special = run.script or run.is_link
                lengths[scope][run.look] += 0 if is_special else len(item.atoms[0].text.strip())
                first.setdefault((scope, run.look), run)
        for scope, counts in lengths.items():
            self._runs[scope] = first[scope, counts.most_common(1)[0][0]]
        self._runs.setdefault(None, next(iter(first.values())))
        return scopes

    def _add_text(self, parts: list[Part], same: list[Item], usual: Run) -> list[Part]:
        """Adds a stretch of one look. Gives the parts of the line that is then being read."""
        run, text = same[0].atoms[0].run, "".join(item.atoms[0].text for item in same)
        assert run
        if run.script and text.strip() and not is_prose(text):
            start = text.index(core := text.strip())
            self._scripts[mark := self._mark(Role.POINT, [Atom(run, core)])] = run.script
            parts += filter(None, (text[:start], mark, text[start + len(core) :]))
            return parts
        has_blanks = run.is_underlined and self._blanks < _MAX_BLANKS
        pieces = _BLANK.split(text, _MAX_BLANKS) if has_blanks else [text]
        self._blanks += len(pieces) // 2
        for number, piece in enumerate(checked(pieces, self._file.context)):
            if number % 2 and _ends_with_colon(parts):  # "Name: ____ Date: ____"
                parts = self._end_line(parts, [Atom(run, piece)])
            elif number % 2:
                parts.append(self._mark(Role.WORD, [Atom(run, piece)]))
            elif run.look != usual.look and piece.strip():
                self._runs[opening := self._mark(Role.OPEN, [])] = run
                parts += [opening, self._with_plain_hyphens(piece), self._mark(Role.CLOSE, [])]
            elif piece:
                parts.append(self._with_plain_hyphens(piece))
        return parts

    def _end_line(self, parts: list[Part], ending: list[Atom]) -> list[Part]:
        if self._scripts:
            parts = with_scripts_attached(parts, self._scripts, self._merged)
        self._lines.append((parts, ending))
        return []

    def _merged(self, word: list[Part]) -> Mark:
        """Its text has no run of its own, and takes that of its place."""
        atoms = [
            Atom(text=part) if isinstance(part, str) else self._atoms[part][0] for part in word
        ]
        # The markup is never written, but tells that 10⁶ reads as a number.
        return self._mark(Role.WORD, atoms, "".join(atom.text for atom in atoms))

    def _mark(self, role: Role, atoms: list[Atom], shown: str = "") -> Mark:
        self._atoms[mark := Mark(role, shown)] = atoms
        return mark

    def _with_plain_hyphens(self, text: str) -> str:
        if NON_BREAKING_HYPHEN not in text:
            return text
        words = _UNBROKEN.findall(text.casefold())
        self._unbroken.update(word.replace(NON_BREAKING_HYPHEN, "-") for word in words)
        return text.replace(NON_BREAKING_HYPHEN, "-")

    def write(self, translations: list[list[Part]]) -> None:
        """Sets the element's replacement."""
        self._element.replacement = None
        rows = zip(translations, self.passages, strict=True)
        if all(parts is passage.parts for parts, passage in rows):
            return
        atoms = list(checked(self._translated_atoms(translations), self._file.context))
        if not _is_well_nested(atoms):
            self._file.warn(_TANGLED)
            return
        pieces = [self._head]
        room = _MOST_GROWTH * (self._element.end - self._element.start)
        for run, group in checked(groupby(atoms, lambda atom: atom.run), self._file.context):
            if run and (room := room - len(run.opening)) < 0:
                self._file.warn(_OVERGROWN)
                return
            content = "".join(self._written(group, run))
            pieces.append(run.opening + content + run.closing if run else content)
        self._element.replacement = "".join(pieces) + self._tail

    def _translated_atoms(self, translations: list[list[Part]]) -> Iterator[Atom]:
        runs = [self._runs[None]]
        for parts, (_, ending) in zip(translations, self._lines, strict=True):
            for part in parts:
                if isinstance(part, str):
                    yield Atom(runs[-1], part)
                    continue
                for atom in self._atoms[part]:
                    yield Atom(runs[-1], atom.text) if atom.text and not atom.run else atom
                if part.role is Role.OPEN:
                    runs.append(self._runs.get(part, runs[-1]))
                elif part.role is Role.CLOSE and len(runs) > 1:
                    runs.pop()
            yield from ending

    def _written(self, atoms: Iterable[Atom], run: Run | None) -> Iterator[str]:
        for is_text, group in groupby(atoms, lambda atom: not (atom.element or atom.tag)):
            if not is_text:
                yield from (atom.element.source if atom.element else atom.tag for atom in group)
            elif run:
                text = "".join(atom.text for atom in group)
                yield run.spell(
                    _HYPHENATED.sub(self._unbroken_again, text) if self._unbroken else text, run
                )

    def _unbroken_again(self, word: re.Match[str]) -> str:
        is_unbroken = word[0].casefold() in self._unbroken
        return word[0].replace("-", NON_BREAKING_HYPHEN) if is_unbroken else word[0]


def _look(item: Item) -> object:
    """Equal for neighbours that are text of one look."""
    run = item.atoms[0].run
    return run.look if run and item.role is None else item


def _ends_with_colon(parts: list[Part]) -> bool:
    return "".join(p for p in parts[-3:] if isinstance(p, str)).rstrip().endswith((":", "："))


def _is_well_nested(atoms: list[Atom]) -> bool:
    """A field that begins outside a link and ends in it may carry the link's start tag away."""
    unclosed: list[Atom] = []
    for atom in atoms:
        if atom.opened_by:
            if not unclosed or unclosed.pop() is not atom.opened_by:
                return False
        elif atom.tag:
            unclosed.append(atom)
    return not unclosed

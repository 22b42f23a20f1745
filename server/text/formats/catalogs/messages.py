"""One string of a catalogue, whose translation must still work as a format string."""

import re
from collections import Counter
from collections.abc import Iterator

from ct2serve.errors import InvalidRequest, TooLarge
from ct2serve.languages import language_of, normalize
from ct2serve.text.formats.base import lines
from ct2serve.text.formats.base.file import File
from ct2serve.text.formats.base.values import is_prose
from ct2serve.text.formats.catalogs.plurals import Form, with_categories
from ct2serve.text.markup.choices import Count
from ct2serve.text.markup.icu import CHOICE_START
from ct2serve.text.markup.passages import Mark, Part, Passage, Role, has_role, joined, partners
from ct2serve.text.markup.protection import protect

MAX_STRING_CHARACTERS = 200_000
MAX_WARNINGS = 100

# A longer string is a text rather than a format string.
_LONGEST_FORMAT = 8000
_CHOICE = re.compile(CHOICE_START)
_FORMAT = r"[-+#0_^']?\d{0,9}+(?:\.\d{1,9}+)?[hlLqjzt]{0,2}[a-zA-Z@]"
# printf's and strftime's. After a digit, a percent sign is a percent sign.
_DIRECTIVE = re.compile(rf"((?<!\d)%(?:%|(?:\(\w{{1,60}}+\)|\d{{1,3}}+\$)?{_FORMAT}))")
# These take their arguments in the order in which they stand.
_UNNUMBERED = re.compile(
    r"%[-+#0']?\d*+(?:\.\d++)?[hlLqjzt]{0,2}[sdiufFeEgGxXocpr@]|\{(?:[:!][^{}]*+)?\}"
)
_DATE = re.compile(r"%[-_0^]?[aAbBHIMyY]")
# vue-i18n and Laravel put a bar between plural forms.
_AROUND_BARS = r"|(?<=\|)|(?=\|)"


class _Argument(Mark):
    """An unnumbered placeholder. It keeps its identity, so that a change of order shows."""


class _CountArgument(_Argument, Count):
    pass


class Message:
    """`name` tells the user which string is meant. `numbered`: the syntax has `%2$s`.

    `wrapped`: its line ends are only the file's layout.
    """

    def __init__(
        self,
        file: File,
        name: str,
        parts: list[Part],
        form: Form | None = None,
        *,
        numbered: bool = False,
        repeats_marks: bool = True,
        wrapped: bool = False,
    ) -> None:
        self._file, self._name, self._numbered = file, name, numbered
        text = "".join(part for part in parts if isinstance(part, str))
        if len(text) > MAX_STRING_CHARACTERS:
            raise TooLarge(
                f"{self._title} has over {MAX_STRING_CHARACTERS} characters.", param="file"
            )
        self._has_choices = _CHOICE.search(text) is not None
        # The source, with the plural branches that the target needs.
        self.parts = parts
        if self._has_choices:
            if (adapted := with_categories(parts, file.target)) is None:
                self._warn("is too large to gain plural categories")
            elif _marks(adapted) == _marks(parts) or (repeats_marks and _nests(adapted, parts)):
                self.parts = adapted
            else:
                self._warn("needs other plural categories, but its elements may not be repeated")
        self._arguments: list[Mark] = []
        shown = self.parts
        is_format = form or "%" in text or "{}" in text or "{:" in text
        if is_format and not self._has_choices and len(text) <= _LONGEST_FORMAT:
            shown = self._with_placeholders(text, form)
        breaks = lines.breaks(file.join_lines or wrapped)
        if "|" in text:
            breaks = re.compile(breaks.pattern + _AROUND_BARS)
        self.passages = [Passage(shown, breaks)] * is_prose(text)

    def translated(self, translations: list[list[Part]]) -> list[Part]:
        """From the translations of `passages`. It is `parts` itself if nothing changes."""
        if not translations or translations[0] is self.passages[0].parts:
            return self.parts
        if _syntax(self.parts, self._has_choices) != _syntax(translations[0], self._has_choices):
            self._warn("is left as it was, since its translation would break its placeholders")
            return self.parts
        found = [part for part in translations[0] if isinstance(part, _Argument)]
        written = [argument.markup for argument in self._arguments]
        if found != self._arguments:
            if self._numbered and all(markup[0] == "%" for markup in written):
                written = [f"%{self._arguments.index(a) + 1}${a.markup[1:]}" for a in found]
            else:
                self._warn("needs another order of its placeholders, but they have no numbers")
        markups = iter(written)
        return [next(markups) if isinstance(p, _Argument) else p for p in translations[0]]

    def text(self, translations: list[list[Part]]) -> str:
        return joined(self.translated(translations))

    def _with_placeholders(self, text: str, form: Form | None) -> list[Part]:
        parts = list(_with_directives(protect(Passage(self.parts))))
        words = {
            index: joined(part.content or [part])
            for index, part in enumerate(parts)
            if isinstance(part, Mark) and part.role is Role.WORD
        }
        unnumbered = [index for index, word in words.items() if _UNNUMBERED.fullmatch(word)]
        is_ordered = len(unnumbered) > 1 and not _DATE.search(text)
        count = form.count if form else None
        for index, word in words.items():
            mark = parts[index]
            assert isinstance(mark, Mark)
            if form and count and count in word:
                mark, count = Count(mark.role, mark.markup, mark.content, form.selector), None
            if is_ordered and mark.content and _UNNUMBERED.fullmatch(word):
                if isinstance(mark, Count):
                    mark = _CountArgument(Role.WORD, word, selector=mark.selector)
                else:
                    mark = _Argument(Role.WORD, word)
                self._arguments.append(mark)
            parts[index] = mark
        return parts

    @property
    def _title(self) -> str:
        return f'The string "{self._name[:60]}"'

    def _warn(self, problem: str) -> None:
        is_listed = len(self._file.warnings) < MAX_WARNINGS
        self._file.warn(f"{self._title} {problem}." if is_listed else "More strings have warnings.")


def same_language(code: str | None, other: str | None) -> bool:
    if not code or not other:
        return False
    return language_of(normalize(code)) == language_of(normalize(other))


def holds_source(file: File, declared: str | None, *, has_translations: bool) -> bool:
    """Whether a bilingual file's "translations" are the source text, as where ids are keys.

    Refuses one that is translated into a third language.
    """
    if not declared or not file.target or same_language(declared, file.target):
        return False
    if same_language(declared, file.source):
        return True
    if has_translations:
        raise InvalidRequest(
            f"The file has translations into '{declared[:20]}', not '{file.target}'; "
            "give its template instead.",
            param="file",
        )
    return False


def malformed(text: str, position: int, kind: str, problem: str) -> InvalidRequest:
    line = 1 + text.count("\n", 0, position)
    return InvalidRequest(f"Line {line} of the file is not valid {kind}: {problem}.", param="file")


def _marks(parts: list[Part]) -> Counter[str]:
    return Counter(part.markup for part in parts if isinstance(part, Mark))


def _nests(adapted: list[Part], parts: list[Part]) -> bool:
    """False if an element that reaches across branches has lost its other tag."""
    pairs = partners(adapted)
    known = {(first.markup, second.markup) for first, second in partners(parts).items()}
    tags = sum(has_role(part, Role.OPEN) or has_role(part, Role.CLOSE) for part in adapted)
    return tags == 2 * len(pairs) and all((a.markup, b.markup) in known for a, b in pairs.items())


def _with_directives(parts: list[Part]) -> Iterator[Part]:
    """In a catalogue, any letter after a percent sign is a placeholder, such as a date's `%B`."""
    for part in parts:
        if isinstance(part, Mark):
            yield part
            continue
        for index, piece in enumerate(_DIRECTIVE.split(part)):
            if piece:
                yield Mark(Role.WORD, content=[piece]) if index % 2 else piece


def _syntax(parts: list[Part], has_choices: bool) -> object:
    """What a program that formats the string will look for in it."""
    text = "".join(
        part if isinstance(part, str) else part.markup * isinstance(part, _Argument) or " "
        for part in parts
    )
    directives = Counter(_DIRECTIVE.findall(text))
    if has_choices:  # The words around a choice are repeated in each of its branches.
        return set(directives), text.count("{") - text.count("}")
    return directives, bool(directives) and text.count("%"), [text.count(sign) for sign in "{}|"]

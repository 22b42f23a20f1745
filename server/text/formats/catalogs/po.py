"""gettext catalogues and templates: empty entries are filled, and marked fuzzy."""

import gettext
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from ct2serve.errors import InvalidRequest
from ct2serve.languages import language_of
from ct2serve.text.formats.base.entries import Budget, Entry, Group
from ct2serve.text.formats.base.file import File, line_end_of
from ct2serve.text.formats.base.spans import Span, replace_spans
from ct2serve.text.formats.catalogs.messages import Message, holds_source, same_language
from ct2serve.text.formats.catalogs.plurals import NUMBERS, form_for
from ct2serve.text.formats.catalogs.po_syntax import WIDTH, Field, Unit, parse, written
from ct2serve.text.markup.icu import plural_rule
from ct2serve.text.markup.passages import Part, Section

MAX_PLURAL_FORMS = 10

_CHARSET = re.compile(rb"Content-Type:[^\n]{0,60}?charset=([\w-]{1,40})")
_OBSOLETE = re.compile(r"(?m)(?:^#~(?! ?msgstr).*+\n)++(?:^#~ ?(?:msgstr|\").*+\n?)*+")
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d{1,2})\s*;\s*plural\s*=([^;]+);?\s*")
_TWO_FORMS = "nplurals=2; plural=(n != 1);"
# The languages of format strings that can number their arguments.
_NUMBERED = re.compile(r"(?:c|objc|php|perl|awk|tcl|java-printf|javascript|ruby|elisp)-format")
_NEW_HEADER = "MIME-Version: 1.0\nContent-Transfer-Encoding: 8bit\n"


def read_file(file: File) -> Iterator[Section]:
    text = file.decoded(file.declared_encoding(_CHARSET)).text
    file.output_encoding, file.keeps_bom = "utf-8", False  # gettext refuses a byte order mark.
    return replace_spans(text, _spans(file, text))


def read_entries(file: File) -> Group:
    text, budget = file.decoded(file.declared_encoding(_CHARSET)).text, Budget(file)
    root = Group("", 0, len(text), 0)
    for unit in parse(file, text):
        budget.add()
        start, end = unit.start(), unit.translations[-1].end
        if unit.is_header:
            root.inside = end
            continue
        values = {keyword: own.value for keyword, own in unit.fields.items()}
        source = "\0".join(values[k] for k in ("msgid", "msgid_plural") if k in values)
        forms = [form.value for form in unit.translations]
        notes = [c.value for c in unit.comments if not c.value.startswith(("#.", "#:", "#,", "#|"))]
        value = "\0".join(forms) if any(forms) else None
        root.children.append(Entry(_key(unit), start, end, value, source, "\n".join(notes)))
    root.retired = list(_obsolete(file, text))
    return root


def _obsolete(file: File, text: str) -> Iterator[Entry]:
    for block in _OBSOLETE.finditer(text):
        restored = re.sub(r"(?m)^#~ ?", "", re.sub(r"(?m)^#~\|", "#|", block[0]))
        with suppress(InvalidRequest):
            for unit in islice(parse(file, restored), 1):
                yield Entry(_key(unit), block.start(), block.end(), restored)


def _key(unit: Unit) -> str:
    return "\x04".join(unit.fields[own].value for own in ("msgctxt", "msgid") if own in unit.fields)


def _spans(file: File, text: str) -> Iterator[Span]:
    units = parse(file, text)
    if not (first := next(units, None)):
        return
    catalogue = _Catalogue(file, text, first if first.is_header else None)
    yield from catalogue.header_spans()
    for unit in chain([first], units):
        if not unit.is_header:
            yield from catalogue.spans(unit)


class _Catalogue:
    def __init__(self, file: File, text: str, header: Unit | None) -> None:
        self._file, self._text, self._header = file, text, header
        self._newline = line_end_of(text)
        self._fields = header.translations[0].value if header else _NEW_HEADER
        self._language = _value_of(self._fields, "Language")
        self._is_target = not file.target or same_language(self._language, file.target)
        # A rule that translators have worked with stays, unless it is another language's.
        self._rule = _value_of(self._fields, "Plural-Forms")
        forms = _forms(self._rule, file.target)
        self._has_own_rule = bool(forms) and (self._is_target or self._has_plurals())
        if not self._has_own_rule:
            self._rule = _rule_of(file)
        self._forms = _forms(self._rule, file.target)

    def _has_plurals(self) -> bool:
        """Whether a file that names no language has translations that rest on its rule."""
        return not self._language and any(
            "msgid_plural" in unit.fields and any(form.value for form in unit.translations)
            for unit in parse(self._file, self._text)
        )

    def header_spans(self) -> Iterator[Span]:
        fields, header = self._fields, self._header
        if not re.search(r"(?i)charset=utf-8", _value_of(fields, "Content-Type")):
            fields = _with_value(fields, "Content-Type", "text/plain; charset=UTF-8")
        if self._file.target and not self._is_target:
            fields = _with_value(fields, "Language", self._file.target_name("_"))
        if not self._has_own_rule:
            fields = _with_value(fields, "Plural-Forms", self._rule)
        if not header:
            lines = ['msgid ""', written("msgstr", fields, self._newline), "", ""]
            yield _edit(0, 0, self._newline.join(lines))
            return
        # A template's header is fuzzy, which makes compilers skip the whole catalogue.
        if not self._is_target and header.flags == ["fuzzy"]:
            flags = next(c for c in header.comments if c.value.startswith("#,"))
            is_crlf = self._text.startswith("\r\n", flags.end)
            yield _edit(flags.start, flags.end + 1 + is_crlf, "")
        if fields != self._fields:
            old = header.translations[0]
            new = written("msgstr", fields, self._newline, wraps=self._wraps(old))
            yield _edit(old.start, old.end, new)

    def spans(self, unit: Unit) -> Iterator[Span]:
        old, singular = unit.translations, unit.fields["msgid"]
        plural = unit.fields.get("msgid_plural")
        if any(form.value for form in old):
            if not holds_source(self._file, self._language, has_translations=True):
                return
            if all(form.value for form in old):
                singular, plural = old[0], plural and old[-1]
        numbered = any(map(_NUMBERED.fullmatch, unit.flags))
        name, messages = unit.fields["msgid"].value, {}
        if not plural:
            messages["msgstr"] = Message(self._file, name, [singular.value], numbered=numbered)
        for index, (category, numbers) in enumerate(self._forms if plural else ()):
            assert plural
            form = form_for(category, numbers, {"one": singular.value, "other": plural.value})
            message = Message(self._file, name, [form.text], form, numbered=numbered)
            messages[f"msgstr[{index}]"] = message
        wraps = "no-wrap" not in unit.flags and self._wraps(singular)

        def write(translations: list[list[Part]]) -> str:
            remaining = iter(translations)
            return self._newline.join(
                written(
                    keyword,
                    message.text(list(islice(remaining, len(message.passages)))),
                    self._newline,
                    wraps=wraps,
                )
                for keyword, message in messages.items()
            )

        if "fuzzy" not in unit.flags:
            yield self._fuzzy(unit)
        passages = [passage for message in messages.values() for passage in message.passages]
        # An insertion is written even if the translation is the same as its source.
        yield Span(old[0].start, old[0].start, passages, write)
        yield _edit(old[0].start, old[-1].end, "")

    def _fuzzy(self, unit: Unit) -> Span:
        for comment in unit.comments:
            if comment.value.startswith("#,"):
                return _edit(comment.start, comment.start + 2, "#, fuzzy" + "," * bool(unit.flags))
        previous = (comment for comment in unit.comments if comment.value.startswith("#|"))
        start = next(previous, unit.first).start
        return _edit(start, start, f"#, fuzzy{self._newline}")

    def _wraps(self, field: Field) -> bool:
        """False if it shows that the file is written without wrapping."""
        lines = self._text[field.start : field.end].splitlines()
        return not any(len(line) > WIDTH and " " in line[10:-2] for line in lines)


def _edit(start: int, end: int, text: str) -> Span:
    return Span(start, end, (), lambda _: text)


def _value_of(header: str, name: str) -> str:
    found = re.search(rf"(?im)^{name}:(.*)", header)
    return found[1].strip() if found else ""


def _with_value(header: str, name: str, value: str) -> str:
    line = f"{name}: {value}"
    changed, count = re.subn(rf"(?im)^{name}:.*", lambda _: line, header)
    return changed if count else "".join(f"{own}\n" for own in [*header.splitlines(), line])


def _rule_of(file: File) -> str:
    for code in (file.target, language_of(file.target)) if file.target else ():
        with suppress(ValueError, UnknownLocaleError):
            return get_plural(code.replace("-", "_")).plural_forms
    file.warn("The target language's plural rule is unknown; the header has that of English.")
    return _TWO_FORMS


def _forms(plural_forms: str, language: str | None) -> list[tuple[str, list[int]]]:
    """Each form's CLDR category and some of its numbers. Empty if the rule is not valid."""
    found = _PLURAL_FORMS.fullmatch(plural_forms)
    if not found or int(found[1]) > MAX_PLURAL_FORMS:
        return []
    try:
        index_of = gettext.c2py(found[2])  # Accepts only short arithmetic on n.
        indices = [index_of(number) for number in NUMBERS]
    except (ValueError, ZeroDivisionError):
        return []
    rule, forms = plural_rule(language), []
    for index in range(int(found[1])):
        numbers = [number for number, own in zip(NUMBERS, indices, strict=True) if own == index]
        categories = Counter(rule(number) if rule else "other" for number in numbers)
        category = (
            "one" if numbers == [1] else max(categories or ["other"], key=categories.__getitem__)
        )
        forms.append((category, numbers))
    return forms

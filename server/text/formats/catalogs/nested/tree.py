"""What JSON and YAML share: nested keys, with plural forms as siblings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from ct2serve.text.formats.base.entries import Entry, Group
from ct2serve.text.formats.base.file import File, checked
from ct2serve.text.formats.base.spans import Span
from ct2serve.text.formats.catalogs.messages import Message
from ct2serve.text.formats.catalogs.nested.selection import Selector, selector_for
from ct2serve.text.formats.catalogs.plurals import (
    Form,
    form_for,
    missing_before,
    numbers_by_category,
)
from ct2serve.text.markup.icu import CATEGORIES
from ct2serve.text.markup.passages import Part

# i18next's `files_one` and `place_ordinal_one`; Rails' bare `one`.
_PLURAL_KEY = re.compile(rf"(.*_|)({'|'.join(CATEGORIES)})", re.DOTALL)


@dataclass(slots=True, kw_only=True)
class String(Entry):
    value: str
    # Where its value is written, with any quotes.
    value_start: int
    value_end: int


class Syntax(Protocol):
    def literal(self, group: Group, like: String, value: str) -> str:
        """`value`, quoted and wrapped as the value of `like` is."""

    def member(self, group: Group, like: String, key: str, literal: str) -> str:
        """A sibling of `like`, and what separates it from the next one."""


def spans_of(file: File, root: Group, syntax: Syntax, *, names_language: bool) -> Iterator[Span]:
    return _spans(file, root, syntax, selector_for(file, root, names_language=names_language))


def _spans(file: File, group: Group, syntax: Syntax, is_selected: Selector) -> Iterator[Span]:
    plurals = _plurals(file, group)
    for child in checked(group.children, file.context):
        if child.key not in plurals and not is_selected(group, child):
            continue
        if isinstance(child, Group):
            yield from _spans(file, child, syntax, is_selected)
        elif isinstance(child, String) and child.key in plurals:
            yield from _plural_spans(file, group, child, plurals[child.key], syntax)
        elif isinstance(child, String):
            yield _span(file, group, child, None, syntax)


def _plurals(file: File, group: Group) -> dict[str, dict[str, String]]:
    """For the key of each plural form, all the forms of its plural, by category."""
    stems: defaultdict[str, dict[str, String]] = defaultdict(dict)
    for child in checked(group.children, file.context):
        if isinstance(child, String) and (match := _PLURAL_KEY.fullmatch(child.key)):
            stems[match[1]][match[2]] = child
    plurals: dict[str, dict[str, String]] = {}
    for stem, forms in checked(stems.items(), file.context):
        # `gender_other` is no plural, and nor is `other` among keys of all kinds.
        is_plural = "other" in forms and ("one" in forms or "count}" in forms["other"].value)
        if is_plural and (stem or len(forms) == len(group.children)):
            plurals |= {string.key: forms for string in forms.values()}
    return plurals


def _plural_spans(
    file: File, group: Group, string: String, forms: dict[str, String], syntax: Syntax
) -> Iterator[Span]:
    """The missing categories that come just before this form's, and then this form."""
    stem = forms["other"].key.removesuffix("other")
    own, is_ordinal = string.key.removeprefix(stem), stem.endswith("_ordinal_")
    needed = numbers_by_category(file.target, "selectordinal" if is_ordinal else "plural")
    texts = {category: form.value for category, form in forms.items()} | {own: string.value}
    for category in missing_before(own, forms, needed) if forms[own] is string else ():
        form = form_for(category, needed[category], texts)
        yield _added(file, group, forms[form.origin], stem + category, form, syntax, string)
    yield _span(file, group, string, form_for(own, needed.get(own, []), texts), syntax)


def _span(file: File, group: Group, string: String, form: Form | None, syntax: Syntax) -> Span:
    message = Message(file, string.key, [form.text if form else string.value], form)

    def write(translations: list[list[Part]]) -> str:
        return _literal(file, group, string, message.text(translations), syntax)

    return Span(string.value_start, string.value_end, message.passages, write)


def _added(
    file: File, group: Group, like: String, key: str, form: Form, syntax: Syntax, before: String
) -> Span:
    message = Message(file, key, [form.text], form)

    def write(translations: list[list[Part]]) -> str:
        literal = _literal(file, group, like, message.text(translations), syntax)
        return syntax.member(group, like, key, literal)

    return Span(before.start, before.start, message.passages, write)


def _literal(file: File, group: Group, like: String, value: str, syntax: Syntax) -> str:
    if value == like.value:
        return file.text()[like.value_start : like.value_end]
    return syntax.literal(group, like, value)

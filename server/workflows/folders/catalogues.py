"""Updates a file whose strings have keys, entry by entry."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

from ct2serve.errors import InvalidRequest
from ct2serve.text.formats.base.entries import Entry, Group
from ct2serve.workflows.folders.records import (
    Action,
    Policy,
    Record,
    Update,
    decide,
    digest,
    is_untouched,
    newline_of,
    still_flagged,
    with_newline,
)
from ct2serve.workflows.folders.rendering import Renderer, Rendering, encoded
from ct2serve.workflows.folders.splicing import Catalogue, KeyPath, Splice, walk

_COMMENT = re.compile(r"(?<!\S)(?:#|//)|/\*|<!--")


@dataclass
class _Changes:
    translate: set[KeyPath] = field(default_factory=set)
    # Of those, the ones that are filled where they stand, since a person may have annotated them.
    in_place: set[KeyPath] = field(default_factory=set)
    remove: set[KeyPath] = field(default_factory=set)
    # Of what stays.
    records: list[Record] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


class CatalogueUpdate:
    def __init__(self, renderer: Renderer, original: Catalogue) -> None:
        self._renderer, self._original = renderer, original
        self._is_bilingual = any(entry.source is not None for entry in original.entries.values())

    @cached_property
    def _wanted(self) -> Catalogue:
        """A monolingual file's keys depend on the target, through its plural forms."""
        return self._original if self._is_bilingual else self._drafted

    @cached_property
    def _draft(self) -> Rendering:
        return self._renderer.draft(self._original.content)

    @cached_property
    def _drafted(self) -> Catalogue:
        return self._outline(self._draft.content)

    def first(self) -> Update:
        result = self._outline(self._renderer.whole(self._original.content))
        entries = (own for own in result.root.children if isinstance(own, Entry))
        if shared := {(entry.key,) for entry in entries if entry.is_shared}:
            result = self._spliced(Splice(result, result, (), shared), set(), {})
        records = [self._record(result, path) for path in result.entries]
        return Update(result.content, _sorted(records), len(records))

    def next(self, existing: bytes, records: list[Record], policy: Policy) -> Update:
        result = theirs = self._revived(self._outline(existing))
        if not self._is_bilingual and _is_stub(theirs):
            return self.first()
        changes = self._compare(theirs, records, policy)
        if changes.translate or changes.remove:
            result = self._changed(theirs, changes)
        for path in changes.translate:
            note = theirs.entries[path].comment if path in changes.in_place else ""
            has_note = note not in ("", self._wanted.entries[path].comment)
            changes.records.append(replace(self._record(result, path), by_person=has_note))
        counts = len(changes.translate), len(changes.remove)
        return Update(result.content, _sorted(changes.records), *counts, changes.flags)

    def _revived(self, theirs: Catalogue) -> Catalogue:
        """A string that is back gets its old translation; gettext would refuse a second one."""
        missing = self._wanted.entries.keys() - theirs.entries.keys()
        returning = {own.key: own for own in theirs.root.retired if (own.key,) in missing}
        if not returning:
            return theirs
        text = theirs.edited((own.start, own.end, own.value or "") for own in returning.values())
        return self._outline(encoded(text, theirs.decoded))

    def _compare(self, theirs: Catalogue, records: list[Record], policy: Policy) -> _Changes:
        changes, present = _Changes(), theirs.entries
        # A merge of two states may leave a key with a record from each.
        known: dict[str, list[Record]] = {}
        for record in records:
            known.setdefault(record.key, []).append(record)
        for path, entry in present.items():
            own, current = known.get(_key(path), []), _written(theirs, entry)
            if path not in self._wanted.entries:
                if any(is_untouched(record, current) for record in own):
                    changes.remove.add(path)
                elif own and entry.value and (kept := still_flagged(own[0], current, policy)):
                    changes.records.append(kept)
                    changes.flags.append(f"{_name(path)} is gone from the source; yours is kept.")
                continue
            wanted = self._wanted.entries[path]
            source = self._source_digest(path)
            found = max(own, key=lambda r: (r.written == current, r.source == source), default=None)
            is_blank = entry.value is None or (not entry.value and not found and bool(wanted.value))
            if is_blank and not (found and is_untouched(found, current)):
                changes.translate.add(path)
                is_same = _same(entry.source, wanted.source)
                if self._is_bilingual and not wanted.value and (is_same or entry.comment):
                    changes.in_place.add(path)
                continue
            # A bilingual file says itself what was translated.
            was = source if _same(entry.source, wanted.source) else digest("")
            record = found or Record(_key(path), was, current, by_person=True)
            action, record = decide(record, source, current, policy)
            if action is Action.TRANSLATE:
                changes.translate.add(path)
                continue
            changes.records.append(record)
            if action is Action.FLAG:
                changes.flags.append(f"The source of {_name(path)} has changed; yours is kept.")
        self._add_missing(theirs, changes)
        return changes

    def _add_missing(self, theirs: Catalogue, changes: _Changes) -> None:
        nodes, clashes = dict(walk(theirs.root, ())), {}
        for path in self._wanted.entries:
            if isinstance(nodes.get(path), Entry):
                continue
            # A string may have become a group, or a group a string.
            above = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in nodes)
            is_in_way = above == path or isinstance(nodes[above], Entry)
            displaced = {
                own: node
                for own, node in (walk(nodes[above], above) if is_in_way else ())
                if isinstance(node, Entry)
            }
            if any(node.value and own not in changes.remove for own, node in displaced.items()):
                clashes[above] = f"{_name(above)} has another shape in the source; yours is kept."
            else:
                changes.translate.add(path)
                changes.remove.update(displaced)
        changes.flags += clashes.values()

    def _changed(self, theirs: Catalogue, changes: _Changes) -> Catalogue:
        renderer, donor = self._renderer, self._wanted
        put = changes.translate - changes.in_place
        # A template's entries are put in empty, and filled afterwards.
        if any(self._wanted.entries[path].value for path in put):
            wanted = self._pieces(put)
            translation = (
                renderer.translation(self._original.content, wanted) if wanted else self._draft
            )
            donor = self._outline(translation.content)
        kept = {
            path: _written(theirs, entry)
            for path, entry in theirs.entries.items()
            if path not in changes.translate and path not in changes.remove and entry.value
        }
        result = self._spliced(Splice(theirs, donor, put, changes.remove), put, kept)
        if self._is_bilingual and (changes.in_place or (put and donor is self._wanted)):
            # The format fills the empty entries, with the plural forms of this file's own header.
            # So few entries would not show their language, so the source's is given.
            filled = renderer.whole(result.content, encoding=None, source=self._draft.source)
            like = renderer.decoded(filled)
            content = encoded(with_newline(like.text, newline_of(theirs.text)), like)
            return self._verify(content, kept, {})
        return result

    def _spliced(
        self, splice: Splice, put: set[KeyPath], kept: dict[KeyPath, tuple[str]]
    ) -> Catalogue:
        offered = splice.donor.entries
        values = {path: offered[path].value for path in put}
        like = splice.into.decoded
        with suppress(InvalidRequest):
            return self._verify(encoded(splice.text(), like), kept, values)
        splice.reindent = False
        with suppress(InvalidRequest):
            return self._verify(encoded(splice.text(), like), kept, values)
        splice.removed = ()  # In a list, a removal would renumber a person's items.
        return self._verify(encoded(splice.text(), like), kept, values)

    def _verify(
        self, content: bytes, kept: dict[KeyPath, tuple[str]], values: dict[KeyPath, str | None]
    ) -> Catalogue:
        """Reads the result again, so that no mistake in a merge can cost a person's work."""
        with suppress(InvalidRequest, KeyError):
            result = self._outline(content)
            entries = result.entries
            if all(_written(result, entries[path]) == own for path, own in kept.items()) and all(
                _same(entries[path].value, value) for path, value in values.items()
            ):
                return result
        raise InvalidRequest("The new strings do not fit into its layout, so it is left as it was.")

    def _pieces(self, paths: Iterable[KeyPath]) -> set[int]:
        """The numbers of the draft's pieces that have these entries' words."""
        draft, entries = self._draft, self._drafted.entries
        ends = list(accumulate(len(piece.text) for piece in draft.pieces))
        return {
            number
            for entry in map(entries.__getitem__, paths)
            for number in range(bisect_right(ends, entry.start), bisect_left(ends, entry.end) + 1)
            if draft.pieces[number].has_words
        }

    def _record(self, result: Catalogue, path: KeyPath) -> Record:
        return Record(_key(path), self._source_digest(path), _written(result, result.entries[path]))

    def _source_digest(self, path: KeyPath) -> str:
        """Only a plural form that the source lacks needs the draft."""
        entry = self._original.entries.get(path) or self._wanted.entries[path]
        return digest(f"{entry.source}\0{entry.value}")

    def _outline(self, content: bytes) -> Catalogue:
        decoded, root = self._renderer.outline(content)
        if not isinstance(root, Group):
            raise InvalidRequest("It is not the same kind of file as its source.")
        return Catalogue(content, decoded, root)


def _is_stub(catalogue: Catalogue) -> bool:
    """Such as `de: {}`: it has no layout to follow, and nothing that a person wrote."""
    root = catalogue.root
    has_attributes = "=" in catalogue.text[root.start : root.inside]
    return not (root.children or has_attributes or _COMMENT.search(catalogue.text))


def _key(path: KeyPath) -> str:
    return digest("\0".join(path))


def _written(catalogue: Catalogue, entry: Entry) -> tuple[str]:
    """A comment or an approval is an edit too, but new indentation is not."""
    squeezed = "".join(catalogue.text[entry.start : entry.end].split())
    return (digest(f"{entry.value}\0{squeezed}"),)


def _same(one: str | None, other: str | None) -> bool:
    return (one and with_newline(one, "\n")) == (other and with_newline(other, "\n"))


def _sorted(records: list[Record]) -> list[Record]:
    """By digest, which scatters neighbouring changes, so that two branches seldom conflict."""
    return sorted(records, key=lambda record: record.key)


def _name(path: KeyPath) -> str:
    return repr(".".join(path).replace("\x04", "|")[:100])

"""Updates a file whose text has no keys, by a three-way merge of its paragraphs.

The records have a digest of each line that was written, which finds each paragraph again among a
person's edits. A diff of the source's digests then tells which of them are due.
"""

import re
import zlib
from dataclasses import dataclass, field
from itertools import chain

from ct2serve.config.encodings import Decoded
from ct2serve.workflows.folders.diff import gaps, matches
from ct2serve.workflows.folders.paragraphs import Paragraph, lines_of, paragraphs_of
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
)
from ct2serve.workflows.folders.rendering import Renderer, encoded

_BLANK = digest("")
_SAMPLED_WORDS = 4
# How far ahead a reworded paragraph is looked for.
_REACH = 50


@dataclass
class _Found:
    """A recorded paragraph, as the translation has it now."""

    record: Record
    lines: list[str] = field(default_factory=list)
    # What a person has put after it.
    added: list[str] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        return self.record.source == _BLANK


class DocumentUpdate:
    def __init__(self, renderer: Renderer, source: bytes) -> None:
        self._renderer, self._source = renderer, source
        self._draft = renderer.draft(source)
        self._paragraphs = paragraphs_of(self._draft)
        self._sources = list(map(self._source_digest, self._paragraphs))

    def _source_digest(self, paragraph: Paragraph) -> str:
        """The same lines may be code in one version, and text in the next."""
        context = "".join(f"\0{self._draft.pieces[n].depends_on}" for n in paragraph.pieces)
        return digest("\n".join(paragraph.lines(self._draft)).rstrip() + context)

    def first(self) -> Update:
        rendering = self._renderer.translation(self._source)
        records = [self._record(n, own.lines(rendering)) for n, own in enumerate(self._paragraphs)]
        return Update(rendering.content, records, sum(own.has_words for own in self._paragraphs))

    def adopt(self, existing: bytes) -> list[Record] | None:
        """Records for a person's translation, if it has a paragraph for each of the source's."""
        theirs = self._renderer.read(existing)
        worded = [own.lines(theirs) for own in paragraphs_of(theirs) if own.has_words]
        if len(worded) != sum(own.has_words for own in self._paragraphs):
            return None
        remaining = iter(worded)
        return [
            self._record(
                n, next(remaining) if own.has_words else own.lines(self._draft), own.has_words
            )
            for n, own in enumerate(self._paragraphs)
        ]

    def next(self, existing: bytes, records: list[Record], policy: Policy) -> Update:
        self._renderer.read(existing)
        like = self._renderer.decoded(existing)
        opening, found = _locate(records, lines_of(like.text))
        pairs = self._pair(found)
        decisions = {
            new: decide(found[old].record, self._sources[new], _digests(found[old].lines), policy)
            for new, old in pairs.items()
        }
        due = {n for n in range(len(self._paragraphs)) if n not in decisions}
        due |= {n for n, (action, _) in decisions.items() if action is Action.TRANSLATE}
        wanted = {
            p for n in due for p in self._paragraphs[n].pieces if self._draft.pieces[p].has_words
        }
        rendering = self._renderer.translation(self._source, wanted) if wanted else self._draft

        update = Update(existing, [], sum(self._paragraphs[n].has_words for n in due))
        lines, newline = _Lines(opening), newline_of(like.text)
        orphans = _orphans(found, set(pairs.values()))
        _keep(orphans.get(None, []), found, lines, update, policy)
        for new, paragraph in enumerate(self._paragraphs):
            old = pairs.get(new)
            if new in due:
                written = paragraph.lines(rendering)
                update.records.append(self._record(new, written))
                lines.add([line + newline for line in written])
            else:
                action, record = decisions[new]
                update.records.append(record)
                if action is Action.FLAG:
                    where = f"line {len(lines.lines) + 1}"
                    update.flags.append(f"The source of {where} has changed; yours is kept.")
                lines.add(found[pairs[new]].lines)
            if old is not None:
                lines.add(found[old].added)
                _keep(orphans.get(old, []), found, lines, update, policy)
        if (text := lines.text(newline, like.text)) != like.text:
            update.content = encoded(text, self._saved_as(like))
            self._renderer.read(update.content)
        return update

    def _saved_as(self, like: Decoded) -> Decoded:
        """A page in a code page, with only ASCII so far, was taken for UTF-8."""
        is_page = like.text.isascii() and not self._draft.encoding.startswith("utf-")
        return (
            Decoded("", self._draft.encoding)
            if is_page and like.encoding == "utf-8" and not like.bom
            else like
        )

    def _record(self, number: int, lines: list[str], by_person: bool = False) -> Record:
        return Record(self._sample(number), self._sources[number], _digests(lines), by_person)

    def _sample(self, number: int) -> str:
        """A few of its words' hashes, most of which a rewording keeps (a MinHash)."""
        words = re.findall(r"\w+", " ".join(self._paragraphs[number].lines(self._draft)).lower())
        least = sorted({zlib.crc32(word.encode()) for word in words})[:_SAMPLED_WORDS]
        return "".join(f"{hashed % 256:02x}" for hashed in least) or "-"

    def _pair(self, found: list[_Found]) -> dict[int, int]:
        """For each of the source's paragraphs, its earlier self: the same, moved or reworded."""
        same = matches([own.record.source for own in found], self._sources)
        changed = list(gaps(same, range(len(found)), range(len(self._sources))))
        pairs = {new: old for old, new in same.items()}
        gone: dict[str, list[int]] = {}
        for old in reversed([old for olds, _ in changed for old in olds]):
            gone.setdefault(found[old].record.source, []).append(old)
        gone.pop(_BLANK, None)
        for new in chain.from_iterable(news for _, news in changed):
            if moved := gone.get(self._sources[new]):
                pairs[new] = moved.pop()
        taken = set(pairs.values())
        for olds, news in changed:
            before = [old for old in olds if old not in taken and not found[old].is_blank]
            after = [new for new in news if new not in pairs and self._sources[new] != _BLANK]
            pairs |= self._reworded(found, before, after)
        return pairs

    def _reworded(self, found: list[_Found], olds: list[int], news: list[int]) -> dict[int, int]:
        if len(olds) == len(news):
            return dict(zip(news, olds, strict=True))
        samples = [_hashes(self._sample(new)) for new in news] if olds else []
        pairs, start = {}, 0
        for old in olds:
            own = _hashes(found[old].record.key)
            shared = [len(own & sample) for sample in samples[start : start + _REACH]]
            if shared and 2 * max(shared) >= max(1, len(own)):
                start += shared.index(max(shared)) + 1
                pairs[news[start - 1]] = old
        return pairs


class _Lines:
    """The merged file."""

    def __init__(self, opening: list[str]) -> None:
        self.lines = list(opening)
        self._wants_blank = False

    def add(self, lines: list[str]) -> None:
        if lines:
            if self._wants_blank and self.lines and self.lines[-1].strip() and lines[0].strip():
                self.lines.append("")
            self.lines += lines
            self._wants_blank = False

    def set_apart(self) -> None:
        """The next lines come after a blank one."""
        self._wants_blank = True

    def text(self, newline: str, old: str) -> str:
        """It ends with a line end only if the old text did."""
        text = "".join(
            line if line.endswith(("\r", "\n")) else line + newline for line in self.lines
        )
        return text if old.endswith(("\r", "\n")) else text.removesuffix("\n").removesuffix("\r")


def _locate(records: list[Record], lines: list[str]) -> tuple[list[str], list[_Found]]:
    """The lines before the first paragraph, and each paragraph. Every line is in one of them."""
    found = [_Found(record) for record in records]
    owners = [own for own in found for _ in own.record.written]
    same = matches([line for record in records for line in record.written], _digests(lines))
    owner_of = {new: owners[old] for old, new in same.items()}
    for olds, news in gaps(same, range(len(owners)), range(len(lines))):
        # Changed lines go in order to the paragraphs that lack some. Lines that only come between
        # two paragraphs belong to neither.
        lacking = [owners[old] for old in olds if not owners[old].is_blank]
        if (
            not lacking
            and 0 < olds.start < len(owners)
            and owners[olds.start - 1] is owners[olds.start]
        ):
            lacking = [owners[olds.start]]
        filled = [new for new in news if lines[new].strip()] if lacking else []
        for rank, new in enumerate(filled):
            owner_of[new] = lacking[min(rank, len(lacking) - 1)]
    opening: list[str] = []
    last = None
    for number, line in enumerate(lines):
        if owner := owner_of.get(number):
            owner.lines += [*owner.added, line]
            owner.added, last = [], owner
        else:
            (last.added if last else opening).append(line)
    return opening, found


def _orphans(found: list[_Found], staying: set[int]) -> dict[int | None, list[int]]:
    """The paragraphs that are gone from the source, by the last one before them that is not."""
    orphans: dict[int | None, list[int]] = {}
    previous = None
    for old in range(len(found)):
        if old in staying:
            previous = old
        else:
            orphans.setdefault(previous, []).append(old)
    return orphans


def _keep(
    orphans: list[int], found: list[_Found], lines: _Lines, update: Update, policy: Policy
) -> None:
    """Of paragraphs that are gone from the source, whatever a person wrote stays."""
    for old in orphans:
        own = found[old]
        is_theirs = not own.is_blank and not is_untouched(own.record, _digests(own.lines))
        update.removed += not is_theirs and not own.is_blank
        kept = (own.lines if is_theirs else []) + own.added
        if not any(map(str.strip, kept)):
            continue
        if own.is_blank or (old and found[old - 1].is_blank):
            lines.set_apart()
        lines.add(kept)
        if (
            is_theirs
            and own.lines
            and (record := still_flagged(own.record, _digests(own.lines), policy))
        ):
            update.records.append(record)
            where = f"line {len(lines.lines) - len(kept) + 1}"
            update.flags.append(f"The source of {where} is gone; yours is kept.")
        if old + 1 < len(found) and found[old + 1].is_blank:
            lines.set_apart()


def _digests(lines: list[str]) -> tuple[str, ...]:
    return tuple(digest(line.rstrip("\r\n") if line.strip() else "") for line in lines)


def _hashes(sample: str) -> set[str]:
    return set(re.findall("..", sample))

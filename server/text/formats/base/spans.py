"""Replaces spans of a text, and keeps every other character."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ct2serve.text.markup.passages import Part, Passage, Section


@dataclass(slots=True)
class Span:
    """With `start == end` it inserts. With no passages it is a plain edit, such as a header's."""

    start: int
    end: int
    passages: Sequence[Passage]
    # The span's new text, escaped as the format needs, from the translated parts of each passage.
    write: Callable[[list[list[Part]]], str]
    depends_on: str = ""


def replace_spans(text: str, spans: Iterable[Span]) -> Iterator[Section]:
    """The spans come in order and do not overlap."""
    position = 0
    for span in spans:
        assert position <= span.start <= span.end
        if position < span.start:
            yield verbatim(text[position : span.start])
        source = text[span.start : span.end]
        yield (
            section(source, span.passages, span.write, span.depends_on)
            if source
            else Section(span.passages, span.write)
        )
        position = span.end
    yield verbatim(text[position:])


def section(
    source: str,
    passages: Sequence[Passage],
    write: Callable[[list[list[Part]]], str],
    depends_on: str = "",
) -> Section:
    """If no passage changes, `source` stays as it is, with its own quoting and escapes."""

    def written(translations: list[list[Part]]) -> str:
        rows = zip(translations, passages, strict=True)
        unchanged = passages and all(parts is passage.parts for parts, passage in rows)
        return source if unchanged else write(translations)

    return Section(passages, written, len(source), depends_on)


def verbatim(source: str) -> Section:
    return Section((), lambda _: source, len(source))

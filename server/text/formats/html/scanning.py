"""Where a page's tags, comments and texts stand."""

import re
from collections.abc import Iterator

from ct2serve.errors import TooLarge

MAX_TAG_ATTRIBUTES = 10_000

# html.parser does not give back what it read. What is never closed runs to the end, as in a
# browser, which also keeps the search linear.
_MARKUP = re.compile(
    rf"""<!--(?!-?>)|<!\[CDATA\[|<[!?][^>]*+>?
    |<(?P<end>/)?(?P<name>[a-z][^\s/>]*+)
    (?P<attributes>(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?){{0,{2 * MAX_TAG_ATTRIBUTES}}}+)
    (?P<closed>>)?""",
    re.IGNORECASE | re.VERBOSE,
)
# The ends of what holds no markup.
RAW_ENDS = {
    "<!--": re.compile("--!?>"),
    "<![cdata[": re.compile("]]>"),
    **{name: re.compile(rf"</(?i:{name})\s*+>") for name in ("script", "style", "textarea")},
}
_MARKUP_START = re.compile(r"<(?:[!?]|/?[a-z])", re.IGNORECASE)
_TEXT_CHARACTERS = 10_000
# Up to the end of a sentence if possible, and never into an entity.
_TEXT_PIECE = re.compile(
    "|".join(
        f".{{1,{_TEXT_CHARACTERS}}}{end}" for end in (r"(?:\Z|(?<=[.!?]\s))", r"(?=[\s&])", "")
    ),
    re.DOTALL,
)


def scan(page: str, is_xml: bool) -> Iterator[tuple[re.Match[str] | None, int, int]]:
    """Each stretch of the page, with its match if it is markup. Long text comes in pieces."""
    position, has_more_markup = 0, True
    while position < len(page):
        # Looking only a little way ahead keeps each search short.
        ahead = position + _TEXT_CHARACTERS + 3
        start = _MARKUP_START.search(page, position, ahead) if has_more_markup else None
        if not start:
            text = _TEXT_PIECE.match(page, position)
            assert text
            yield None, position, (position := text.end())
            continue
        match = _MARKUP.match(page, start.start())
        assert match
        if match["name"] and not match["closed"]:
            if match.end() < len(page):
                raise TooLarge(f"An HTML tag may have {MAX_TAG_ATTRIBUTES} attributes.")
            has_more_markup = False  # "a <b" is more likely careless text than a tag.
            continue
        if position < match.start():
            yield None, position, match.start()
        position = match.end()
        kind = (match["name"] or match[0]).lower()
        if kind in RAW_ENDS and not match["end"] and not (is_xml and match[0].endswith("/>")):
            end = RAW_ENDS[kind].search(page, position)
            position = end.end() if end else len(page)
        yield match, match.start(), position

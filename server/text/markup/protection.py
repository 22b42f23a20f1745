"""Finds what must come back unchanged, and turns each piece into a mark."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

import regex

from ct2serve.errors import TooLarge
from ct2serve.text.markup.glossary import Glossary, find_terms
from ct2serve.text.markup.passages import (
    Mark,
    Part,
    Passage,
    Role,
    cut,
    flat,
    has_role,
    partners,
    with_edge_marks,
)
from ct2serve.text.markup.writing import KEPT

MAX_TAG_DEPTH = 32
# In one passage, such as a plain text.
MAX_PIECES = 250_000

# Every repeat is possessive, and is bounded or starts only at the beginning of a word, so that
# the search takes linear time.
FENCED_CODE = r"(?<![^\n\r])[ ]{0,8}+```[^`\n\r]{0,100}+[\n\r](?s:.*?)(?<=[\n\r])[ ]{0,8}+```"
_LINK_CHARACTER = r"[^\s<>\"“”«»`()\[\]\p{Extended_Pictographic}\u3000-\u303f\uff00-\uff65]"
_LINK_PUNCTUATION = r"[.,;:!?'’*…]"
_LINK_TAIL = (
    rf"(?:{_LINK_PUNCTUATION}*+(?:{_LINK_CHARACTER}{{1,2000}}(?<!{_LINK_PUNCTUATION})"
    rf"|\({_LINK_CHARACTER}{{0,200}}+\)|\[\w{{0,40}}+\])){{1,2000}}+"
)
_DOMAINS = "com|org|net|edu|gov|int|info|biz|dev|app|xyz|blog|shop|site|cloud|online|social"
_FILES = "txt|md|pdf|docx?|xlsx?|csv|json|ya?ml|toml|xml|html?|css|js|py|sh|exe|zip|png|jpe?g|log"
_WORDS = [
    # A fenced block, other code, and terminal colours
    FENCED_CODE,
    r"``[^\n]{1,500}?``|(?<![a-zA-Z])`[^`\n]{1,500}+`|\x1b\[[\d;]{0,40}+[a-zA-Z]",
    # Links, and the target of a Markdown link
    rf"(?<![a-zA-Z0-9])(?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}+://|www\.|mailto:){_LINK_TAIL}",
    r"(?<=\]\()[^\s()]{1,500}+(?=\))",
    # Addresses, mentions, hashtags and emoji short codes
    r"(?<![\w.+@-])@?[\w.+-]{1,64}+@[\w-]{1,63}+(?:\.[\w-]{1,63}+){1,8}+",
    r"(?<![a-zA-Z0-9@])@\w++(?:[.-]\w++)*+|(?<![\w&#])#\d*+\p{L}\w*+",
    r"(?<![a-zA-Z0-9:]):(?:[a-z_][\w+-]{0,60}+|[+-]1|100):(?![a-zA-Z0-9])",
    # Bare domains, file names, paths and IP addresses
    rf"(?<![\w.-])(?:[\w-]{{1,63}}+\.){{1,8}}(?:{_DOMAINS}|{_FILES}|(?<=\w\w\.)[a-z]{{2}})\b"
    rf"(?:/(?:{_LINK_TAIL})?)?",
    rf"(?<![^\s(\"'])(?:~|\.\.?)?/[\w.-]{{1,100}}+/(?:{_LINK_TAIL})?",
    rf"\b[A-Z]:\\(?:{_LINK_TAIL})?|(?<![\d.])\d{{1,3}}(?:\.\d{{1,3}}){{3}}:\d{{2,5}}\b",
    # Braces, nested as in ICU messages and templates
    r"[$#%]?(?:\{(?:[^{}\n]{1,500}+|\{(?:[^{}\n]{1,500}+|\{(?:[^{}\n]{1,500}+"
    r"|\{[^{}\n]{0,500}+\}){0,20}+\}){0,20}+\}){0,40}+\})",
    # printf and its relatives. After a digit, a percent sign is a percent sign.
    r"%[A-Z_][A-Z0-9_]{1,60}+%|%[a-z_]{2,60}+%(?![a-z])|%%|<%[^\n%]{1,200}+%>",
    r"%#@\w{1,60}+@|\$t\([^()\n]{1,200}+\)|(?<![^\s(\"']):[a-z][a-z_]{1,60}+\b(?!:)",
    r"%(?:\d++\$|\(\w{1,60}+\)|<\w{1,60}+>)[-+#0]*+\d*+(?:\.\d++)?[hlLqjzt]{0,2}[a-zA-Z@]",
    r"(?<!\d)%[-+#0]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?[hlLqjzt]{0,2}[sdiufFeEgGxXocpnrSv@]",
    r"(?<![\w%])%L?\d{1,2}+\b|(?<![\w$])\$(?:[a-zA-Z_]\w*+\$?|\([\w.]{1,60}+\))",
    # Weblate's marks, wiki links, entities, escapes, identifiers and calls
    r"\[X\d{1,9}+X\]|\[\[[^\[\]\n]{1,200}+\]\]|&(?:[a-zA-Z]\w{1,31}+|#\w{1,8}+);|\\[nrt]",
    r"(?<![\w.])(?=[a-zA-Z0-9]{0,60}+_)(?:_*+[a-zA-Z0-9]++(?:_++[a-zA-Z0-9]++)++_*+|__[a-zA-Z0-9]++__)",
    r"(?<![\w.])[a-zA-Z_][\w.]{0,100}+\(\)|(?<!\S)--[a-z][\w-]*+",
    # Hashes and encoded data, characters that are no text, and those that stand for kept words
    rf"(?<![!-~])[!-~]{{100,}}+|[{KEPT}\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]++",
]
_EMOJI = (
    r"(?:[0-9#*]\ufe0f?\u20e3|[\p{Regional_Indicator}\p{Emoji_Modifier}]"
    r"|(?![©®™‼⁉](?!\ufe0f))\p{Extended_Pictographic}"
    r"[\ufe0e\ufe0f\u200d\U000e0020-\U000e007f]*+|(?<=\p{Emoji_Modifier})[\u200d\ufe0f]++){1,1000}+"
)
_TAG = r"<(?P<closing>/)?(?P<name>[a-zA-Z0-9][\w:.-]{0,40}+)(?:\s[^<>\n]{0,500}+|/)?>"
_PIECE = regex.compile("|".join([_TAG, rf"(?P<emoji>{_EMOJI})", *_WORDS]))
# Most prose has none of these, and needs no closer look.
_SUSPECT = regex.compile(
    r"[^\p{L}\p{M}\d\s.,;:!?'\"“”‘’()–—£€。，、-]|[.:][\w+-]|--|\(\)|[\u20e3ℹ]|[!-~]{100}"
)
_VOID_TAGS = {"br", "hr", "img", "wbr"}


def protect(passage: Passage, glossaries: Sequence[Glossary] = ()) -> list[Part]:
    """Its parts, with a mark in place of each protected piece and each glossary term."""
    parts, breaks = passage.parts, passage.breaks
    # Tags in the text could cross those of a format, so they pair up only where there are none.
    pair_tags = all(isinstance(part, str) for part in parts)
    protected: list[Part] = []
    for is_word, group in groupby(parts, lambda part: has_role(part, Role.WORD)):
        run = list(group)
        protected += run if is_word else _protect_run(run, glossaries, breaks, pair_tags)
    return protected


def _protect_run(
    parts: list[Part],
    glossaries: Sequence[Glossary],
    breaks: re.Pattern[str] | None,
    pair_tags: bool,
) -> list[Part]:
    text = "".join(map(flat, parts))
    matches = list(islice(_PIECE.finditer(text), MAX_PIECES + 1)) if _SUSPECT.search(text) else []
    if len(matches) > MAX_PIECES:
        raise TooLarge(f"A text may have {MAX_PIECES} protected pieces; send it in parts.")
    roles = _roles(matches, pair_tags)
    pieces = [(*match.span(), role, "") for match, role in zip(matches, roles, strict=True)]
    if glossaries:
        taken = [match.span() for match in matches]
        taken += [match.span() for match in breaks.finditer(text)] if breaks else []
        pieces = sorted([*pieces, *_terms(glossaries, text, taken)], key=lambda piece: piece[0])
    if not pieces:
        return parts
    chunks = cut(parts, [piece[:2] for piece in pieces])
    protected = chunks[0]
    for (_, _, role, term), inside, after in zip(pieces, chunks[1::2], chunks[2::2], strict=True):
        inside = (
            with_edge_marks(protected, inside, after) if len(inside) > 1 and not term else inside
        )
        marks = [part for part in inside if isinstance(part, Mark)]
        # A piece may move, and must not take half of a pair with it.
        paired = sum(mark.role in (Role.OPEN, Role.CLOSE) for mark in marks)
        if term or 2 * len(partners(marks)) < paired:
            content: list[Part] = [term or "".join(p for p in inside if isinstance(p, str))]
            protected += [Mark(role, content=content), *marks, *after]
        else:
            protected += [Mark(role, content=inside), *after]
    return protected


def _terms(
    glossaries: Sequence[Glossary], text: str, taken: list[tuple[int, int]]
) -> Iterator[tuple[int, int, Role, str]]:
    offset = 0
    for limit, resume in [*sorted(taken), (len(text), len(text))]:
        for start, end, translation in find_terms(glossaries, text[offset:limit]):
            yield offset + start, offset + end, Role.WORD, translation
        offset = max(offset, resume)


def _roles(matches: list[regex.Match[str]], pair_tags: bool) -> list[Role]:
    """Tags that nest properly go around words. Any other, such as `<name>`, is a word itself."""
    roles = [Role.WORD] * len(matches)
    unclosed: defaultdict[str, list[int]] = defaultdict(list)
    pairs: list[tuple[int, int]] = []
    for index, match in enumerate(matches):
        name = (match["name"] or "").lower()
        if match["emoji"] or name in _VOID_TAGS:
            roles[index] = Role.SYMBOL
        elif name and pair_tags and not match["closing"]:
            unclosed[name].append(index)
        elif unclosed[name]:
            pairs.append((unclosed[name].pop(), index))
    ends: list[int] = []
    for start, end in sorted(pairs):
        while ends and ends[-1] < start:
            ends.pop()
        if (not ends or end < ends[-1]) and len(ends) < MAX_TAG_DEPTH:
            roles[start], roles[end] = Role.OPEN, Role.CLOSE
            ends.append(end)
    return roles

"""Where the syntax within a block stands. markdown-it's own tokens have no positions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from markdown_it import rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_inline import StateInline

from ct2serve.batching.context import RequestContext
from ct2serve.text.formats.markdown.blocks import Parser

# A footnote's sign, mathematics, a template's tag, and a bare address from its colon on.
_KEPT = re.compile(
    r"\[\^[^\s\[\]]{1,100}+\](?!\()|\$\$[^$]{1,5000}+\$\$|(?<!\w)\$(?!\s)[^$`\n]{1,200}+(?<!\s)\$(?!\w)"
    r"|\{\{[^{}]{1,500}+\}\}|\{%[^{}]{1,500}+\}"
    r"|(?<=[a-z])://(?:[.,;:!?'*_~]{0,20}+(?:[\w/#%&=+@$-](?<!_)|\([\w%,.-]*+\)))++",
    re.ASCII,
)
_SCHEME = re.compile(r"[a-zA-Z]{1,16}\Z")


@dataclass(eq=False, slots=True)
class Syntax:
    start: int
    end: int
    # The name of markdown-it's rule, or "kept".
    kind: str
    # For the end of a link or of emphasis: its beginning.
    opened_by: "Syntax | None" = None


class _State(StateInline):
    def __init__(self, content: str, env: dict[str, Any], context: RequestContext) -> None:
        super().__init__(content, _PARSER, env, [])
        self.context, self.steps = context, 0
        self.found: list[Syntax] = []
        # Each sign that may begin or end emphasis, by the number of its token.
        self.signs: dict[int, Syntax] = {}


def find_syntax(content: str, env: dict[str, Any], context: RequestContext) -> list[Syntax]:
    """In order. What lies between is text."""
    state = _State(content, env, context)
    _PARSER.inline.tokenize(state)
    rules_inline.link_pairs(state)
    return sorted([*state.found, *_emphasis(state)], key=lambda syntax: syntax.start)


def _emphasis(state: _State) -> Iterator[Syntax]:
    """markdown-it pairs single signs. Those of `**` are joined again."""
    for signs in [state.delimiters, *(meta["delimiters"] for meta in state.tokens_meta if meta)]:
        outer: tuple[Syntax, Syntax] | None = None
        for sign in signs:
            if sign.end < 0:
                continue
            first, last = state.signs[sign.token], state.signs[signs[sign.end].token]
            touches = outer and (outer[0].end, outer[1].start) == (first.start, last.end)
            if outer and touches and state.src[outer[0].start] == state.src[first.start]:
                outer[0].end, outer[1].start = first.end, last.start
            else:
                last.opened_by = first
                yield from (outer := (first, last))


def _kept(state: StateInline, silent: bool) -> bool:
    if isinstance(state, _State):
        state.steps += 1
        if state.steps % 1024 == 0:
            state.context.check()
    if match := _KEPT.match(state.src, state.pos, state.posMax):
        state.pos = match.end()
    return bool(match)


def _recording(kind: str, rule: RuleFuncInlineType) -> RuleFuncInlineType:
    def record(state: StateInline, silent: bool) -> bool:
        start, signs, tokens = state.pos, len(state.delimiters), len(state.tokens)
        if not rule(state, silent):
            return False
        if silent or not isinstance(state, _State):
            return True
        if kind in ("emphasis", "strikethrough"):
            width = 1 if kind == "emphasis" else 2
            for number, sign in enumerate(reversed(state.delimiters[signs:])):
                end = state.pos - number * width
                state.signs[sign.token] = Syntax(end - width, end, "emphasis")
        elif kind == "link":
            first = Syntax(start, start + 1, kind)
            state.found += [first, Syntax(parseLinkLabel(state, start), state.pos, kind, first)]
        elif kind == "kept" and state.src[start] == ":":
            reach = max(start - 16, state.found[-1].end if state.found else 0)
            scheme = _SCHEME.search(state.src, reach, start)
            state.found.append(Syntax(scheme.start() if scheme else start, state.pos, kind))
        elif kind != "backticks" or len(state.tokens) > tokens:  # A lone backtick is text.
            state.found.append(Syntax(start, state.pos, kind))
        return True

    return record


def _parser() -> Parser:
    parser = Parser()
    ruler = parser.inline.ruler
    ruler.after("text", "kept", _kept)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name != "text":
            ruler.at(name, _recording(name, rule))
    ruler.getRules("")  # Fills a cache, which threads must not do at once.
    return parser


_PARSER = _parser()
